"""What a scorecard covers, and the flags of the command that writes one."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, PositiveInt

from densejudge.command import add_threads_flag, new_parser
from densejudge.data_prep.episodes.kinematics import JointSettings
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.settings import Settings


class ScorecardSettings(Settings):
    robopulse: str | None = PUBLISHED_ID
    """RoboPulse, or other data in its layout, by Hub id or folder. `none` leaves it out."""
    robopulse_rows: PositiveInt | None = None
    """Score a fixed stratified subset of this many rows. `none` is all of them."""
    eval_actions: str | None = None
    """Episodes with their own labels.csv for the Eval-Actions protocol, in place of the data's."""
    wordings: str | None = None
    """A table of other wordings of the instructions, in place of each folder's wordings.csv."""
    scored_frames: int = Field(32, ge=2, le=4096)
    """How many evenly spaced frames of each held-out episode are scored."""


def parse_flags(description: str | None, argv: Sequence[str] | None) -> argparse.Namespace:
    parser = new_parser(description)
    parser.add_argument(
        "checkpoint",
        help="A run's folder, a checkpoint-N folder, a Hub id, `general`, an untuned backbone, or "
        "a score file of LeRobot's.",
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
