"""Validate and score a judge while it trains, and test the checkpoint that validation chose."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode
from densejudge.eval.scorecard.scorer import HeldOut, Scorer, native_section, write_scorecard
from densejudge.eval.scorecard.section import OK, Scorecard, Section
from densejudge.models.checkpoint import seen_fingerprints
from densejudge.models.judge import Judge
from densejudge.processes import is_first_process, is_raised_everywhere
from densejudge.train.runs.data import RunData, at_most

log = logging.getLogger(__name__)

_NO_FIGURES = 100.0  # the worst that Rℓ2 can be


@dataclass
class Examiner:
    """Every process calls each method, and judges its share of the episodes."""

    judge: Judge
    calibrate: Callable[[Sequence[Episode]], None]
    scorer: Scorer
    data: RunData
    most_episodes: int | None
    _validated: tuple[int, Section] | None = None

    def validate(self, step: int) -> Mapping[str, float]:
        return _validation_metrics(self._validation(step))

    def score(self, step: int, checkpoint: Path) -> None:
        """A benchmark that fails here does not end the training."""
        held_out, seen = self._held_out("validation"), seen_fingerprints(checkpoint)
        try:
            scorecard = self.scorer.scorecard(self.judge, held_out, seen, self._validation(step))
        except Exception as error:
            if not is_raised_everywhere(error):
                raise
            log.warning(
                f"{checkpoint} is saved, but has no scorecard ({type(error).__name__}: {error}). "
                "Score it with eval/checkpoint.py."
            )
            return
        if is_first_process():
            write_scorecard(scorecard, checkpoint)

    def test(self, checkpoint: Path) -> Scorecard:
        seen = seen_fingerprints(checkpoint)
        return self.scorer.scorecard(self.judge, self._held_out("test"), seen)

    def _validation(self, step: int) -> Section:
        if self._validated is None or self._validated[0] != step:
            held_out = self._held_out("validation")
            self.calibrate(held_out.episodes)
            section = self.scorer.section(native_section(self.judge), self.judge, held_out)
            if section["status"] != OK:
                log.warning(f"Validation at step {step} was {section['status']}")
            self._validated = (step, section)
            training = self.judge.card.training
            training.step = step
            training.validation_error = _validation_metrics(section)["error"]
        return self._validated[1]

    def _held_out(self, part: str) -> HeldOut:
        given = getattr(self.data.split, part)
        # A label table or a hold-out can put in the test what a parent checkpoint learned from.
        whole = [e for e in given if part != "test" or e.fingerprint not in self.data.inherited]
        episodes = at_most(whole, self.most_episodes)
        some = f"{len(episodes)} of the {len(whole)} " if len(episodes) < len(whole) else ""
        name = f"{some}{part} episodes of {self.data.name}"
        return HeldOut(name, episodes, self.data.split.train, seen=len(given) - len(whole))


def _validation_metrics(section: Section) -> dict[str, float]:
    """`error`, which chooses the checkpoint, adds up how far each figure is from perfect.

    For a grader with scores it is Rℓ2 alone, as in the paper.
    """
    figures = {
        "small_pairs": section.get("pairs", {}).get("small"),
        **{name: section.get(name) for name in ("mae", "srcc", "rl2")},
        **{f"{name}_auc": section.get(name, {}).get("auc") for name in ("success", "source")},
    }
    known = {name: f["value"] for name, f in figures.items() if f and f["value"] is not None}
    error = sum(value if name == "mae" else 1 - value for name, value in known.items())
    # A judge that says the same of everything has no correlation, which must not count for it.
    error += figures["srcc"] is not None and "srcc" not in known
    return {"error": known.get("rl2", error) if known else _NO_FIGURES, **known}
