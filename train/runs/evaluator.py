"""Validate and score a judge while it trains, and test the checkpoint that validation chose."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import recording_digests
from densejudge.eval.fitting.familiarity import measure_familiarity
from densejudge.eval.fitting.patience import measure_patience
from densejudge.eval.scorecard.render import print_summary
from densejudge.eval.scorecard.scorer import (
    MODEL_CARD_FILE,
    HeldOut,
    Scorer,
    native_section,
    write_scorecard,
)
from densejudge.eval.scorecard.section import OK, Scorecard, Section
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import seen_fingerprints
from densejudge.processes import all_gather, is_first_process, is_raised_everywhere
from densejudge.train.runs.data import RunData, stable_subset
from densejudge.train.runs.model_labels import with_model_labels
from densejudge.train.runs.settings import RunSettings

log = logging.getLogger(__name__)

_WORST_ERROR = 100.0  # for a checkpoint with no figures; it is the most that Rℓ2 can be


@dataclass
class Evaluator:
    """Every process calls each method, and judges its share of the episodes."""

    judge: BatchedJudge[Any, Any]
    calibrate: Callable[[Any, Sequence[Episode]], None]  # fits the judge's thresholds
    scorer: Scorer
    data: RunData
    settings: RunSettings
    baseline: Callable[[HeldOut], Section] | None = None  # the few-shot judge, on the test
    _validation: Section | None = field(default=None, init=False)  # the latest

    def validate(self, step: int) -> Mapping[str, float]:
        """Calibrate the judge and measure it, on the validation split. Both go into its card."""
        held_out = self._held_out("validation", self.data.split.validation)
        card = self.judge.card
        if card.familiarity is None or self.judge.settings.tunes_vision:
            # The scenes of an --init_from parent are not kept, since it may have forgotten them.
            card.familiarity = measure_familiarity(
                self.judge, self.data.split.train, held_out.episodes, self.data.trained_texts()
            )
            if card.familiarity and self._learns_one_wording:
                card.familiarity.words = None
        with self.judge.reusing_answers():
            self.calibrate(self.judge, held_out.episodes)
            section = self.scorer.section(native_section(self.judge), self.judge, held_out)
            if self.judge.native == "progress":
                card.calibration.patience = measure_patience(
                    self.judge,
                    self.data.split.train,
                    held_out.episodes,
                    self.settings.scored_frames,
                )
            self._validation = section
            taught = list(map(with_model_labels, held_out.episodes))
            if self.data.model_labelled and taught != held_out.episodes:
                # This one only chooses the checkpoint, and goes into no scorecard.
                as_taught = replace(held_out, episodes=taught)
                section = self.scorer.section(native_section(self.judge), self.judge, as_taught)
        if section["status"] != OK:
            log.warning(f"Validation at step {step} was {section['status']}")
        metrics = _validation_metrics(section)
        card.training.step = step
        card.training.validation_error = metrics["error"]
        return metrics

    def write_scorecard(self, checkpoint: Path) -> None:
        """For the checkpoint that was validated last. A failure here does not end the training."""
        held_out = self._held_out("validation", self.data.split.validation)
        seen = seen_fingerprints(checkpoint)
        try:
            scorecard = self.scorer.scorecard(self.judge, held_out, seen, self._validation)
        except Exception as error:
            if not is_raised_everywhere(error):
                raise
            log.warning(
                f"{checkpoint} is saved, but has no scorecard ({type(error).__name__}: {error}). "
                "Score it with `densejudge eval checkpoint`."
            )
            return
        if is_first_process():
            write_scorecard(scorecard, checkpoint)

    def test(self, checkpoint: Path, unreadable: Mapping[str, str]) -> Scorecard:
        """`unreadable` are the episodes that training had to skip, with their causes."""
        # A label table or a hold-out can put in the test what a parent checkpoint learned from.
        given, inherited = self.data.split.test, self.data.inherited
        unseen = [
            episode
            for episode in given
            if not any(m in inherited for m in recording_digests(episode))
        ]
        held_out = self._held_out("test", unseen, seen=len(given) - len(unseen))
        scorecard = self.scorer.scorecard(self.judge, held_out, seen_fingerprints(checkpoint))
        if self.baseline is not None:
            scorecard["few_shot_baseline"] = self.baseline(held_out)
        return scorecard | {
            "skipped_episodes": {**self.data.skipped, **unreadable},
            "unscored_test_episodes": len(unseen) - len(held_out.episodes),
        }

    @property
    def _learns_one_wording(self) -> bool:
        """Then it would pass any text that shares most of the words, such as the reverse task."""
        wanted_more = self.settings.use_wordings and self.judge.card.reads_instruction
        return wanted_more and not self.data.has_wordings

    def _held_out(self, part: str, given: Sequence[Episode], seen: int = 0) -> HeldOut:
        episodes = stable_subset(given, self.settings.max_scored_episodes)
        some = f"{len(episodes)} of the {len(given)} " if len(episodes) < len(given) else ""
        name = f"{some}{part} episodes of {self.data.name}"
        return HeldOut(
            name, episodes, self.data.split.train, seen=seen, wordings=self.data.run_wordings
        )


def report_result(scorecard: Scorecard, folder: Path) -> None:
    """Write a finished run's scorecard, and print its summary."""
    if is_first_process():
        write_scorecard(scorecard, folder)
    print_summary(scorecard)
    skipped = len(scorecard["skipped_episodes"])
    console.print(
        f"The judge is in {folder}, and its {MODEL_CARD_FILE} has every figure. "
        f"Episodes skipped: {skipped}."
    )
    all_gather(None)  # all wait here, since a next stage reads what was just written


def _validation_metrics(section: Section) -> dict[str, float]:
    """`error`, which chooses the checkpoint, adds up how far each figure is from perfect.

    For a grader with scores it is Rℓ2 alone, as in the paper. For a reasoner it is 1 less the
    paper's reward, which both of its stages can be compared by.
    """
    figures = {
        "small_pairs": section.get("pairs", {}).get("small"),
        **{name: section.get(name) for name in ("mae", "srcc", "rl2", "reward")},
        **{f"{name}_auc": section.get(name, {}).get("auc") for name in ("success", "source")},
    }
    known = {name: f["value"] for name, f in figures.items() if f and f["value"] is not None}
    if "reward" in known:
        return {"error": 1 - known["reward"], **known}
    error = sum(value if name == "mae" else 1 - value for name, value in known.items())
    return {"error": known.get("rl2", error) if known else _WORST_ERROR, **known}
