"""What a judge's own test showed of its verdicts. It is read from the checkpoint's scorecard."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from densejudge.intervals import wilson_interval
from densejudge.text import read_json

SCORECARD_FILE = "scorecard.json"
MIN_SUCCESSES_PASSED = 0.8


def fails_own_successes(share_passed: float, successes: int) -> bool:
    """Whether a judge clearly fails over a fifth of these held-out successes, by the interval."""
    # Wilson's interval is too narrow for a single episode.
    return successes > 1 and wilson_interval(share_passed, successes)[1] < MIN_SUCCESSES_PASSED


@dataclass(frozen=True)
class TrackRecord:
    fails_own_successes: bool = False
    is_good: bool = False  # on success
    unfamiliar_share: float = 0.0  # of the episodes that it was tested on
    is_simulated: bool = False  # so it says nothing of a real scene

    @classmethod
    def read(cls, checkpoint: Path) -> "TrackRecord":
        path = checkpoint / SCORECARD_FILE
        scorecard = read_json(path) if path.is_file() else None
        return cls.of(scorecard) if isinstance(scorecard, dict) else cls()

    @classmethod
    def of(cls, scorecard: Mapping[str, Any]) -> "TrackRecord":
        graded = scorecard.get("eval_actions", {})
        section = graded if graded.get("adapted") is False else scorecard.get("progress", {})
        # Scorecards before format 3 give the share of successes passed only under `passes`.
        passed = _figure(section, "success", "recall") or _figure(section, "passes", "unchanged")
        return cls(
            fails_own_successes=bool(passed) and fails_own_successes(passed["value"], passed["n"]),
            is_good=scorecard.get("verdict", {}).get("success", {}).get("level") == "good",
            unfamiliar_share=(section.get("unfamiliar") or {}).get("value") or 0.0,
            is_simulated="simulated" in section.get("data", ""),
        )


def _figure(section: Mapping[str, Any], group: str, name: str) -> Mapping[str, Any]:
    """Empty if the section has no such figure, or no value for it."""
    figure = section.get(group, {}).get(name, {})
    return {} if figure.get("value") is None else figure
