"""A training script's command line. Nothing here imports torch, so --help answers at once."""

import argparse
import ast
import difflib
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from densejudge.command import new_parser
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.models.settings import BackboneSettings
from densejudge.settings import Settings, add_flag
from densejudge.train.runs.settings import RunSettings

RECIPES_FOLDER = Path(__file__).resolve().parents[2] / "recipes"
LAUNCH_CONFIGS = RECIPES_FOLDER / "accelerate"
_TRAINER_HELP = {
    "output_dir": "Where the run is written. By default a new folder under runs/.",
    "max_steps": "How many optimiser steps to take.",
    "seed": "Seeds the initial weights and the examples.",
    "resume_from_checkpoint": "A checkpoint-N folder, or `latest`, which starts afresh if none.",
    "bf16": "Train in bf16: by default where it is faster. A GPU's frozen weights always are.",
    "report_to": "`wandb` to track the run. Off by default.",
}


def check_flags(settings: type[RunSettings], kind: str, description: str | None) -> None:
    """End the program on --help or an unknown flag. Values are checked later, with the recipe."""
    # Importing the Trainer's arguments would import torch, so their names are read as text.
    package = find_spec("transformers")
    assert package is not None
    source = Path(str(package.origin)).with_name("training_args.py").read_text(encoding="utf-8")
    fields = (
        node.target for node in ast.walk(ast.parse(source)) if isinstance(node, ast.AnnAssign)
    )
    names = ["activation_checkpointing", *(f.id for f in fields if isinstance(f, ast.Name))]
    types = {**dict.fromkeys(names, Any), **dict.fromkeys(_TRAINER_HELP, str), "bf16": bool}
    try:
        parse_flags(settings, kind, description, None, types)
    except UserError as error:
        sys.exit(f"error: {error}")


def parse_flags(
    settings: type[RunSettings],
    kind: str,
    description: str | None,
    argv: Sequence[str] | None,
    trainer_keys: Mapping[str, Any],
) -> dict[str, Any]:
    parser = new_parser(description)
    parser.usage = "%(prog)s [--config RECIPE] [--data PATH ...] [--output_dir DIR] [--KEY V ...]"
    parser.epilog = "Every other argument of transformers.TrainingArguments is a flag too."
    bundled = ", ".join(sorted(path.stem for path in (RECIPES_FOLDER / kind).glob("*.yaml")))
    parser.add_argument("--config", metavar="RECIPE", help=f"A YAML file, or one of: {bundled}.")
    parser.add_argument(
        "--dry_run",
        action="store_true",
        help="Train nothing: show the data, split and trainable weights, the memory and the time.",
    )
    _add_flags(parser, settings, trainer_keys)
    flags, rest = parser.parse_known_args(argv)
    if rest:
        flag = rest[0].partition("=")[0]
        require_known(flag.lstrip("-"), [*settings.model_fields, *trainer_keys], flag)
        raise UserError(f"{flag} is not a flag. Write it as --{flag.lstrip('-')}.")
    return vars(flags)


def _add_flags(
    parser: argparse.ArgumentParser, settings: type[RunSettings], trainer_keys: Mapping[str, Any]
) -> None:
    """--help leads with what every launch gives, and then with what is this judge's own."""
    shared: dict[type[Settings], str] = {
        BackboneSettings: "the backbone",
        ReadSettings: "reading data",
        ScorecardSettings: "the scorecard",
        RunSettings: "the run and its split",
    }
    own = parser.add_argument_group("this judge")
    groups = {owner: parser.add_argument_group(title) for owner, title in shared.items()}
    for key, retired in settings.retired_keys.items():
        add_flag(parser, key, type(retired.unused), argparse.SUPPRESS)
    for key, field in settings.model_fields.items():
        if key in settings.retired_keys:
            continue
        group = next((groups[owner] for owner in shared if key in owner.model_fields), own)
        help = (field.description or "").replace("%", "%%")
        add_flag(parser if key == "data" else group, key, field.annotation, help)
    for key in {**_TRAINER_HELP, **trainer_keys}:
        add_flag(parser, key, trainer_keys[key], _TRAINER_HELP.get(key, argparse.SUPPRESS))


def require_known(key: str, known: Sequence[str], subject: str) -> None:
    if key not in known:
        close = difflib.get_close_matches(key.lower(), known, n=1)
        remedy = f"Did you mean {close[0]}?" if close else "See --help for those that are."
        raise UserError(f"{subject} is not a setting. {remedy}")
