"""A few-shot judge with its cross-validated scorecard, and the checkpoint that they make."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.episode import Episode, Part
from densejudge.data_prep.episodes.splits import Split, write_split
from densejudge.data_prep.episodes.summary import dataset_names
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.eval.fitting.cross_validated import CrossValidated
from densejudge.eval.fitting.few_shot import FOLDS, FewShotFitter
from densejudge.eval.fitting.patience import measure_patience
from densejudge.eval.fitting.task_pool import FRAMES
from densejudge.eval.scorecard.scorer import HeldOut, Scorer, write_scorecard
from densejudge.eval.scorecard.section import Scorecard
from densejudge.folders import RECIPE_FILE, write_yaml
from densejudge.models.checkpoint import (
    CARD_FILE,
    seen_fingerprints,
    trained_weights,
    write_checkpoint,
)
from densejudge.models.few_shot.examples import write_examples
from densejudge.models.track_record import TrackRecord
from densejudge.staging import staged

MAX_SCORED_EPISODES = 200
_MAX_NAMED = 5


@dataclass(frozen=True, eq=False)
class LearnedJudge:
    cross_validated: CrossValidated
    scorecard: Scorecard
    examples: list[Episode]
    suspects: list[Episode]
    shortfalls: Mapping[str, str]  # by task

    @classmethod
    def fit(
        cls,
        fitter: FewShotFitter,
        scorer: Scorer,
        *,
        folds: int = FOLDS,
        most_scored: int | None = MAX_SCORED_EPISODES,
    ) -> "LearnedJudge":
        whole, suspects = fitter.fit()
        judge, examples = fitter.cross_validate(whole, folds), fitter.labelled
        training, parent = whole.card.training, fitter.parent
        if parent.folder is not None:
            training.inherited = seen_fingerprints(parent.folder)
        training.wordings = sorted({key for task in whole.card.tasks for key in task.instructions})
        if known := whole.card.instructions:
            training.near_misses = sorted(map(text_hash, known.near_misses))

        scored = sorted(examples, key=lambda episode: episode.fingerprint)[:most_scored]
        some = f"{len(scored)} of the " if len(scored) < len(examples) else ""
        name = (
            f"{some}{len(examples)} episodes of {dataset_names(examples)}, each judged by a fit "
            "that left it out"
        )
        seen: dict[str, Part] = {episode.fingerprint: "train" for episode in examples}
        with judge.reusing_answers():
            whole.card.calibration.patience = measure_patience(judge, examples, scored, FRAMES)
            scorecard = scorer.scorecard(judge, HeldOut(name, scored), seen)
        judge.use_track_record(TrackRecord.of(scorecard))
        scorecard["skipped_episodes"] = fitter.skipped
        return cls(judge, scorecard, examples, suspects, fitter.shortfalls(whole))

    def warnings(self) -> Iterator[str]:
        """What the user should mend in the examples."""
        if self.suspects:
            yield (
                "These are given as successes, but their ends look unfinished, so the judge did "
                f"not learn from them. Check them: {', '.join(e.id for e in self.suspects)}."
            )
        for task, needed in list(self.shortfalls.items())[:_MAX_NAMED]:
            yield f"It gives no verdicts on the task {task!r}, which needs {needed}."
        if len(self.shortfalls) > _MAX_NAMED:
            yield f"{len(self.shortfalls) - _MAX_NAMED} more task(s) have too few examples too."

    def save(self, folder: Path, recipe: Mapping[str, Any]) -> None:
        """The card is moved in last, so a folder that is cut off while written is no judge."""
        judge = self.cross_validated.whole
        with staged(folder, last=CARD_FILE) as scratch:
            write_checkpoint(scratch, judge.card, trained_weights(judge.model))
            write_examples(scratch, judge.model.examples)
            write_split(Split(self.examples, [], []).record(), scratch)
            write_yaml(scratch / RECIPE_FILE, recipe)
            write_scorecard(self.scorecard, scratch)
            (folder / CARD_FILE).unlink(missing_ok=True)  # an earlier one's, in an audit's folder
