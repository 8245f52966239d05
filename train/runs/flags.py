"""A training script's command line. Nothing here imports torch, so --help answers at once."""

import argparse
import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from densejudge.command import new_parser
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.models.settings import BackboneSettings
from densejudge.settings import Settings, add_flag
from densejudge.train.runs.gpus import CARD_NAMES
from densejudge.train.runs.settings import RunSettings

RECIPES_FOLDER = Path(__file__).resolve().parents[2] / "recipes"
LAUNCH_CONFIGS = RECIPES_FOLDER / "accelerate"
_SHARED_GROUPS: dict[type[Settings], str] = {
    BackboneSettings: "the backbone",
    ReadSettings: "reading data",
    ScorecardSettings: "the scorecard",
    RunSettings: "the run and its split",
}
# The Trainer's arguments that --help lists. Listing them all would need torch.
_COMMON_TRAINER_KEYS = {
    "output_dir": "Where the run is written. By default a new folder under runs/.",
    "max_steps": "How many optimiser steps to take.",
    "seed": "Seeds the initial weights and the examples.",
    "resume_from_checkpoint": "A checkpoint-N folder, or `latest`, which starts afresh if none.",
    "bf16": "Train in bf16: by default where it is faster. A GPU's frozen weights always are.",
    "report_to": "`wandb` to track the run. Off by default.",
}


def check_flags(settings: type[RunSettings], kind: str, description: str | None) -> None:
    """End the program on --help. Unknown flags are checked later, since the Trainer has more."""
    _new_training_parser(settings, kind, description).parse_known_args()


def parse_flags(
    settings: type[RunSettings],
    kind: str,
    description: str | None,
    argv: Sequence[str] | None,
    trainer_keys: Mapping[str, Any],
) -> dict[str, Any]:
    """The flags that were given, as text. `trainer_keys` has the type of each Trainer argument."""
    parser = _new_training_parser(settings, kind, description)
    for key, annotation in trainer_keys.items():
        if key not in _COMMON_TRAINER_KEYS:
            add_flag(parser, key, annotation, argparse.SUPPRESS)
    flags, rest = parser.parse_known_args(argv)
    if rest:
        flag = rest[0].partition("=")[0]
        require_known(flag.lstrip("-"), [*settings.model_fields, *trainer_keys], flag)
        raise UserError(f"{flag} is not a flag. Write it as --{flag.lstrip('-')}.")
    return vars(flags)


def _new_training_parser(
    settings: type[RunSettings], kind: str, description: str | None
) -> argparse.ArgumentParser:
    """--help leads with the flags that most launches give, and then with this judge's."""
    parser = new_parser(description)
    parser.usage = "%(prog)s [--config RECIPE] [--data PATH ...] [--output_dir DIR] [--KEY V ...]"
    parser.epilog = (
        "Every other argument of transformers.TrainingArguments is a flag and a recipe key too:\n"
        "https://huggingface.co/docs/transformers/main_classes/trainer"
    )
    bundled = ", ".join(sorted(path.stem for path in (RECIPES_FOLDER / kind).glob("*.yaml")))
    parser.add_argument("--config", metavar="RECIPE", help=f"A YAML file, or one of: {bundled}.")
    parser.add_argument(
        "--dry_run",
        action="store_true",
        help="Train nothing: show the data, split and trainable weights, the memory and the time.",
    )
    parser.add_argument(
        "--gpus",
        metavar="8xH100",
        help=f"With --dry_run, estimate for these GPUs in place of this machine: {CARD_NAMES}.",
    )
    judge_group = parser.add_argument_group("this judge")
    groups = {owner: parser.add_argument_group(title) for owner, title in _SHARED_GROUPS.items()}
    for key, field in settings.model_fields.items():
        if key not in settings.retired_keys:
            group = next((groups[o] for o in groups if key in o.model_fields), judge_group)
            add_flag(parser if key == "data" else group, key, field.annotation, field.description)
    for key, retired in settings.retired_keys.items():
        add_flag(parser, key, type(retired.unused), argparse.SUPPRESS)
    for key, help in _COMMON_TRAINER_KEYS.items():
        add_flag(parser, key, bool if key == "bf16" else str, help)
    return parser


def require_known(key: str, known: Sequence[str], subject: str) -> None:
    if key not in known:
        close = difflib.get_close_matches(key.lower(), known, n=1)
        remedy = f"Did you mean {close[0]}?" if close else "See --help for those that are."
        raise UserError(f"{subject} is not a setting. {remedy}")
