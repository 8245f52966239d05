"""What the manual offers to programs. At a release, store it in `tests/releases/`:

    python -m tests.support.interface NAME... > NEW.json

The Python names are those of the last release, and each NAME that the manual has gained since,
such as `Grade.cause`. A member that the manual does not show is internal, and is never listed.
"""

import argparse
import dataclasses
import inspect
import json
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import yaml

import densejudge
from densejudge.cli import COMMANDS

RELEASES = sorted(Path(__file__).parents[1].glob("releases/*.json"))


def parameters_of(name):
    """Such as ["path", "labels=None", "*columns=None"], where * marks a keyword-only parameter.

    An attribute has none. A name that does not exist raises AttributeError.
    """
    public, _, member = name.partition(".")
    found = getattr(densejudge, public)
    if dataclasses.is_dataclass(found) and member in found.__dataclass_fields__:
        return []
    if member:
        found = getattr(found, member)
    try:
        parameters = inspect.signature(found).parameters.values()
    except (TypeError, ValueError):  # a property, or an exception's built-in constructor
        return []
    return [_describe(parameter) for parameter in parameters if parameter.name != "self"]


def _describe(parameter):
    star = "*" if parameter.kind is parameter.KEYWORD_ONLY else ""
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return star + parameter.name + default


def flags_of(command):
    """How many values each argument takes, as argparse says it, and whether it is required."""
    with (
        patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True) as parse,
        suppress(SystemExit),
    ):
        parse.side_effect = SystemExit
        import_module(f"densejudge.{COMMANDS[command][0]}").main([])
    flags = {}
    for action in parse.call_args.args[0]._actions:
        count = 1 if action.nargs is None else action.nargs
        for name in action.option_strings or [action.dest]:
            flags[name] = f"{count} required" if action.required else f"{count}"
    return flags


def our_flags_of(command):
    """Without the Trainer's own arguments, which change with transformers."""
    from transformers import TrainingArguments

    flags, others = flags_of(command), {"-h", "--help"}
    if "--dry_run" in flags:  # it is a training command
        others |= {f"--{field.name}" for field in dataclasses.fields(TrainingArguments)}
        others -= {"--output_dir"}
    return {name: flags[name] for name in flags if name not in others}


if __name__ == "__main__":
    names = [*json.loads(RELEASES[-1].read_text())["python"], *sys.argv[1:]]
    folder = Path(densejudge.__file__).with_name("recipes")
    offered = {
        "python": {name: parameters_of(name) for name in names},
        "flags": {command: our_flags_of(command) for command in COMMANDS},
        "recipes": {
            f"{path.parent.name}/{path.stem}": yaml.safe_load(path.read_text())
            for path in sorted(folder.glob("*/*.yaml"))
            if path.parent.name != "accelerate"
        },
    }
    print(json.dumps(offered, indent=1))
