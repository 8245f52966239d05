"""Put the sections of a scorecard together, and write it."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field, PositiveInt

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.readers.robopulse import PUBLISHED_ID, RoboPulse, read_robopulse
from densejudge.errors import UserError
from densejudge.eval.scorecard.progress import progress_section
from densejudge.eval.scorecard.render import model_card
from densejudge.eval.scorecard.robopulse import robopulse_section
from densejudge.eval.scorecard.section import Scorecard, Section, not_run
from densejudge.models.judge import Judge
from densejudge.settings import Settings

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SCORECARD_FILE, MODEL_CARD_FILE = "scorecard.json", "README.md"
SUBSET_ROWS = 108  # 9 sources, 3 hop sizes, 2 directions, twice over


class ScorecardSettings(Settings):
    robopulse: str | None = PUBLISHED_ID
    """RoboPulse, or other data in its layout, by Hub id or folder. `none` leaves it out."""
    robopulse_rows: PositiveInt | None = None
    """Score a fixed stratified subset of this many rows. `none` is all of them."""
    scored_frames: int = Field(32, ge=2, le=4096)
    """How many evenly spaced frames of each held-out episode are scored."""


class Scorer:
    """Holds the benchmarks, read once, for any number of checkpoints."""

    def __init__(self, settings: ScorecardSettings) -> None:
        self.settings = settings
        self.robopulse = _robopulse_or_reason(settings.robopulse)

    def progress(
        self, judge: Judge, episodes: Sequence[Episode], data: str, unread: Mapping[str, str] = {}
    ) -> Section:
        frames = self.settings.scored_frames
        return progress_section(
            judge, episodes, data=data, frames_per_episode=frames, unread=unread
        )

    def scorecard(
        self, judge: Judge, progress: Section, *, intermediate: bool = False
    ) -> Scorecard:
        rows = self.settings.robopulse_rows
        if intermediate:
            rows = min(rows or SUBSET_ROWS, SUBSET_ROWS)
        card = judge.card
        return {
            "format_version": FORMAT_VERSION,
            "judge": {
                "kind": card.kind,
                "base_model": card.settings["model"],
                "step": card.training.step,
                "calibration": card.calibration.model_dump(),
            },
            "progress": progress,
            "robopulse": not_run(self.robopulse)
            if isinstance(self.robopulse, str)
            else robopulse_section(judge, self.robopulse, rows),
            "eval_actions": not_run("this version does not apply the Eval-Actions protocol."),
            "paraphrase": not_run("this version does not measure robustness to rewording."),
        }


def write_scorecard(scorecard: Scorecard, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(scorecard, indent=1, ensure_ascii=False, allow_nan=False)
    (folder / SCORECARD_FILE).write_text(text, encoding="utf-8")
    (folder / MODEL_CARD_FILE).write_text(model_card(scorecard), encoding="utf-8")


def _robopulse_or_reason(path: str | None) -> RoboPulse | str:
    if path is None:
        return "it was turned off. Leave out --robopulse none to score it."
    try:
        return read_robopulse(path)
    except UserError as error:
        if path != PUBLISHED_ID:
            raise  # the user asked for this one by name
        cause = type(error.__cause__).__name__ if error.__cause__ else error
        reason = (
            f"{PUBLISHED_ID} could not be downloaded from Hugging Face ({cause}). Download it "
            "where there is a network, and give its folder as --robopulse."
        )
        log.warning(f"RoboPulse will not be scored: {reason}")
        return reason
