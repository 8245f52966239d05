"""What a scorecard covers, and the flags of the command that writes one."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field, PositiveInt, field_validator

from densejudge.command import add_threads_flag, new_parser
from densejudge.data_prep.episodes.kinematics import JointSettings
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.settings import Settings

SectionName = Literal[
    "progress", "robopulse", "robopulse_plus_plus", "roboreward_bench", "eval_actions", "paraphrase"
]


class ScorecardSettings(Settings):
    sections: list[SectionName] = []
    """Only these: progress, eval_actions, paraphrase, robopulse, robopulse_plus_plus or
    roboreward_bench. By default the first four. A training run always scores what it trains."""
    robopulse: str | None = PUBLISHED_ID
    """RoboPulse, or other data in its layout, by Hub id or folder. `none` leaves it out."""
    robopulse_rows: PositiveInt | None = None
    """Score a fixed stratified subset of this many rows. `none` is all of them."""
    robopulse_plus_plus: str | None = None
    """Also score RoboPulse++, from this folder or Hub id. In --sections, it is downloaded."""
    roboreward_bench: str | None = None
    """Also score RoboReward's test split, from this folder or Hub id. The same goes for it."""
    eval_actions: str | None = None
    """Episodes with their own labels.csv for the Eval-Actions protocol, in place of the data's."""
    wordings: str | None = None
    """A table of other wordings of the instructions, in place of each folder's wordings.csv."""
    scored_frames: int = Field(32, ge=2, le=4096)
    """How many evenly spaced frames of each held-out episode are scored."""

    @field_validator("sections", mode="before")
    @classmethod
    def _split_at_commas(cls, given: object) -> object:
        if not isinstance(given, list):
            return given
        return [name.strip().lower() for item in given for name in str(item).split(",") if name]

    def has_section(self, name: str) -> bool:
        return name in (self.sections or get_args(SectionName))


def parse_flags(description: str | None, argv: Sequence[str] | None) -> argparse.Namespace:
    parser = new_parser(description)
    parser.add_argument(
        "checkpoint",
        help="A run's folder, a checkpoint-N folder, a Hub id, `general`, an untuned backbone, "
        "openai:MODEL, or a score file of LeRobot's.",
    )
    parser.add_argument(
        "--against", metavar="OTHER", help="Another of those, to compare with on the same episodes."
    )
    parser.add_argument(
        "--data", nargs="+", action="extend", metavar="PATH", help="The episodes to score."
    )
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    add_threads_flag(parser)
    ScorecardSettings.add_flags(parser)
    ReadSettings.add_flags(parser, "reading the data")
    JointSettings.add_flags(parser, "reading the joints")
    return parser.parse_args(argv)
