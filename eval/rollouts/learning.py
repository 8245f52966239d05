"""Learn a few-shot judge from an audit's labels, and use it if it gets more of them right.

Each labelled episode is judged by a fit that left it out (cross-prediction). So it stays in the
audit, and its label is still a fair test of the verdicts on the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.tables.wordings import Wordings, own_wordings
from densejudge.errors import UserError
from densejudge.eval.fitting.tasks import by_task, shortfall_of, with_task_named, without_outcome
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.cached_judge import CachedJudge
from densejudge.eval.rollouts.judges import BATCH_SIZE, GENERAL_CURVES_NOTE
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import DEFAULT_RATE, AuditSettings
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.eval.rollouts.verdicts import with_verdicts
from densejudge.eval.scoring.sampling import Curve, Frames
from densejudge.models.notes import UNFAMILIAR
from densejudge.models.verdict import Grade

if TYPE_CHECKING:  # an audit that learns nothing does not wait for torch
    from densejudge.eval.fitting.learned import LearnedJudge

LEARNED_NAME = "learned from the labels"


@dataclass(frozen=True)
class Learning:
    learned: "LearnedJudge"
    gives_verdicts: bool
    gives_curves: bool

    def trust(self, others: Sequence[JudgeTrust]) -> list[JudgeTrust]:
        """The audit's judges, each with its verdict on the outputs that it still gives."""
        if not self.gives_verdicts:
            return list(others)
        scorecard = self.learned.scorecard
        outputs = ["progress", "success"] if self.gives_curves else ["success"]
        own = JudgeTrust(
            LEARNED_NAME,
            {output: scorecard["verdict"][output] for output in outputs},
            scorecard["progress"].get("regressions") if self.gives_curves else None,
            gives_curves=self.gives_curves,
        )
        return [own] + [
            replace(other, verdict={k: v for k, v in other.verdict.items() if k != "success"})
            for other in others
            if other.gives_grades or not self.gives_curves
        ]


def learn_from_labels(
    rollouts: Rollouts, given: CachedJudge | None, settings: AuditSettings
) -> tuple[Rollouts, Learning | None]:
    """`given` made the rollouts' curves. They come back with notes on what learning gained."""
    labelled = list(filter(_can_teach, rollouts.kept))
    if given is None or not labelled or not _is_wanted(rollouts, given, settings):
        if settings.learn:
            raise UserError("--learn needs videos, some success labels, and a judge of progress.")
        return rollouts, None
    try:
        learned = _fit(list(map(_as_example, rollouts.kept)), given)
    except UserError as error:
        if settings.learn:
            raise
        return rollouts.with_notes(f"No judge was learned from the labels: {error}"), None

    # A few-shot judge is the learned one's parent, and has nothing that the learned one lacks.
    gives_curves = given.is_few_shot
    judge, rate = CachedJudge(learned.cross_validated), settings.rate or DEFAULT_RATE

    def judge_again(batch: list[Rollout]) -> list[Rollout]:
        judged = judge.curves(list(map(_as_example, batch)), rate, ResultCache(None))
        return [
            _with_answers(rollout, curve, grade, gives_curves)
            for rollout, (curve, grade) in zip(batch, judged, strict=True)
        ]

    relearned = rollouts.map_batches(judge_again, "Judging by the labels", BATCH_SIZE)
    relearned = replace(relearned, notes=[n for n in rollouts.notes if n != GENERAL_CURVES_NOTE])
    before = _right_verdicts(with_verdicts(rollouts, settings)[0])
    after = _right_verdicts(with_verdicts(relearned, settings, is_learned=True)[0])
    is_better = after > before or (after == before and gives_curves)
    outcome = "The learned judge gives this audit's verdicts"
    outcome += " and curves" if gives_curves else ""
    note = (
        f"A judge was learned from {len(labelled)} labels. Tested on each by a fit that left it "
        f"out, it gets {after} right, and {given.name} gets {before}. "
        f"{outcome if is_better else 'So the verdicts stay as they were'}."
    )
    chosen = (relearned if is_better else rollouts).with_notes(note, *learned.warnings())
    return chosen, Learning(learned, is_better, is_better and gives_curves)


def _is_wanted(rollouts: Rollouts, given: CachedJudge, settings: AuditSettings) -> bool:
    """By default, when the labels are meant to improve the verdicts, and no threshold is given."""
    if settings.learn is not None:
        return settings.learn
    if settings.success_threshold is not None or given.has_given_threshold:
        return False
    return bool(settings.recalibrate) or any(r.labels.success is None for r in rollouts.kept)


def _can_teach(rollout: Rollout) -> bool:
    return rollout.labels.success is not None and rollout.can_check_the_judge


def _as_example(rollout: Rollout) -> Episode:
    assert rollout.episode is not None  # a judge has watched it
    episode = with_task_named(replace(rollout.episode, labels=rollout.labels))
    return episode if _can_teach(rollout) else without_outcome(episode)


def _fit(episodes: Sequence[Episode], given: CachedJudge) -> "LearnedJudge":
    wordings = Wordings(own_wordings(episodes))
    tasks = by_task(episodes, wordings)
    if not given.has_examples and all(map(shortfall_of, tasks)):
        largest = max(tasks, key=len)
        raise UserError(
            f"no task has enough. {largest[0].instruction!r} needs {shortfall_of(largest)}."
        )
    from densejudge.eval.fitting.few_shot import FewShotFitter, load_parent
    from densejudge.eval.fitting.learned import LearnedJudge
    from densejudge.eval.fitting.task_pool import FRAMES
    from densejudge.eval.scorecard.scorer import Scorer
    from densejudge.eval.scorecard.settings import ScorecardSettings
    from densejudge.models.loading import GENERAL

    parent = load_parent(str(given.folder) if given.is_few_shot else GENERAL)
    scorer = Scorer(ScorecardSettings(sections=["progress"], scored_frames=FRAMES))
    return LearnedJudge.fit(FewShotFitter(parent, episodes, wordings), scorer)


def _with_answers(rollout: Rollout, curve: Curve, grade: Grade, gives_curves: bool) -> Rollout:
    """The rollout with the learned judge's verdict, and its whole curve or only its success."""
    if gives_curves:
        return replace(rollout, curve=curve, curve_grade=grade)
    kept, earlier = cast(Curve, rollout.curve), cast(Grade, rollout.curve_grade)
    # The first judge's curve lacks any frame whose answer could not be read.
    p_success = curve.p_success[np.isin(cast(Frames, curve.frames), cast(Frames, kept.frames))]
    # The progress is still the first judge's, so what was unfamiliar to that one still matters.
    doubts = [note for note in earlier.notes if note.kind in UNFAMILIAR and note not in grade.notes]
    return replace(
        rollout,
        curve=Curve(replace(kept.readings, p_success=p_success), kept.frames),
        curve_grade=replace(
            grade, notes=(*grade.notes, *doubts), familiar=grade.familiar and not doubts
        ),
    )


def _right_verdicts(rollouts: Rollouts) -> int:
    """No verdict is not a right one."""
    return sum(
        rollout.verdict is not None and rollout.verdict.success == rollout.labels.success
        for rollout in filter(_can_teach, rollouts.kept)
    )
