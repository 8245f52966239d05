"""What this version offers to programs. At a release, store it in `tests/releases/`:

python -m tests.support.interface > tests/releases/N.json
"""

import argparse
import inspect
import json
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import yaml
from transformers import TrainingArguments

import densejudge
from densejudge.cli import COMMANDS

TRAINER_FLAGS = {f"--{field.name}" for field in fields(TrainingArguments)}  # not ours to keep


def parameters_by_name():
    """Each public function, class and member. An optional parameter ends in its default."""
    found = {}
    for name in densejudge.__all__:
        found[name] = own = getattr(densejudge, name)
        if inspect.isclass(own):
            members = (key for key in dir(own) if not key.startswith("_"))
            found |= {f"{name}.{key}": getattr(own, key) for key in members}
    return {name: _parameters(own) for name, own in found.items()}


def _parameters(function):
    with suppress(TypeError, ValueError):  # a property, a constant or a built-in
        return [
            "*" * (own.kind is own.KEYWORD_ONLY)
            + own.name
            + ("" if own.default is own.empty else f"={own.default!r}")
            for own in inspect.signature(function).parameters.values()
        ]
    return []


def flags_of(command):
    """How many values each argument takes, as argparse says it, and whether it is required."""
    with (
        patch.object(argparse.ArgumentParser, "parse_known_args", autospec=True) as parse,
        suppress(SystemExit),
    ):
        parse.side_effect = SystemExit
        import_module(f"densejudge.{COMMANDS[command][0]}").main([])
    return {
        name: f"{1 if action.nargs is None else action.nargs}{' required' * action.required}"
        for action in parse.call_args.args[0]._actions
        for name in action.option_strings or [action.dest]
        if name not in TRAINER_FLAGS
    }


if __name__ == "__main__":
    folder = Path(densejudge.__file__).with_name("recipes")
    offered = {
        "python": parameters_by_name(),
        "flags": {command: flags_of(command) for command in COMMANDS},
        "recipes": {
            f"{path.parent.name}/{path.stem}": yaml.safe_load(path.read_text())
            for path in sorted(folder.glob("*/*.yaml"))
            if path.parent.name != "accelerate"
        },
    }
    print(json.dumps(offered, indent=1))
