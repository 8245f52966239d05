"""Give each rollout its judge's verdict, under the threshold that the audit was told to use.

Nothing here decides whether an episode succeeded. `Grade` does, and may withhold the verdict.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from densejudge.errors import UserError
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.models.notes import NoteKind, notes_by_kind
from densejudge.models.verdict import Grade

_MOST_FOLDS = 100  # with no more labels than this, each is a fold of its own
_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class VerdictSource:
    """Which judge gave the verdicts, and under what threshold."""

    judge: Literal["curves", "grader"]
    threshold: float | None  # None for a judge that states none
    threshold_from: Literal["judge", "user", "labels", "learning"]  # the last is a learned judge's


def with_verdicts(
    rollouts: Rollouts, settings: AuditSettings, *, is_learned: bool = False
) -> tuple[Rollouts, VerdictSource | None]:
    """The rollouts with `verdict` set, and with notes on the threshold.

    A judge that `is_learned` from the labels has its threshold from them already.
    """
    given = settings.success_threshold
    judge, grades = _deciding_grades(rollouts.kept, has_threshold=given is not None)
    wants_threshold = settings.recalibrate or given is not None
    if wants_threshold and all(grade.p_success is None for grade in grades.values()):
        raise UserError(
            f"{rollouts.name}: there is no chance of success to set a threshold on. Give a --judge "
            "that gives p_success."
        )
    if not grades:
        return rollouts, None

    stated = (g.success_threshold for g in grades.values() if g.success_threshold is not None)
    source = VerdictSource(judge, next(stated, None), "learning" if is_learned else "judge")
    if given is not None:
        source = VerdictSource(judge, given, "user")
        grades = {rollout: grade.at_threshold(given) for rollout, grade in grades.items()}
    notes = []
    if settings.recalibrate and not is_learned:
        grades, source, note = _recalibrated(grades, source)
        notes.append(note)
    if source.threshold_from == "judge":
        notes += _unvalidated_notes(list(grades.values()))
    kept = [replace(rollout, verdict=grades.get(rollout)) for rollout in rollouts.kept]
    return replace(rollouts, kept=kept).with_notes(*notes), source


def _deciding_grades(
    rollouts: Sequence[Rollout], *, has_threshold: bool
) -> tuple[Literal["curves", "grader"], dict[Rollout, Grade]]:
    """The grades of the curves' judge, or the grader's if only it gives verdicts on most rollouts.

    One judge decides for every rollout, so that all policies are held to the same standard.
    """
    by_curves = {rollout: rollout.curve_grade for rollout in rollouts if rollout.curve_grade}
    by_grader = {rollout: rollout.grade for rollout in rollouts if rollout.grade}
    only_grader_judges = mostly_judged(by_grader.values()) and not mostly_judged(by_curves.values())
    if not by_curves or (only_grader_judges and not has_threshold):
        return "grader", by_grader
    return "curves", by_curves


def mostly_judged(grades: Collection[Grade | None]) -> bool:
    """Whether over half of these hold a verdict."""
    return 2 * sum(grade is not None and grade.success is not None for grade in grades) > len(
        grades
    )


def _recalibrated(
    grades: Mapping[Rollout, Grade], source: VerdictSource
) -> tuple[dict[Rollout, Grade], VerdictSource, str]:
    """The grades under a threshold that is fitted to the labels, and a note on it.

    A labelled rollout is judged by a threshold that was fitted without its label
    (cross-prediction). Otherwise the judge would seem to err less than it does on the others, and
    the agreement and the corrected rates would flatter it.
    """
    labelled = [
        rollout
        for rollout, grade in grades.items()
        if rollout.labels.success is not None
        and rollout.can_check_the_judge
        and _depends_on_threshold(grade)
    ]
    before = _EVEN_ODDS if source.threshold is None else source.threshold
    labels = np.array([rollout.labels.success for rollout in labelled], bool)
    if labels.all() or not labels.any():
        note = (
            f"The threshold stays at {before:.4g}: to fit one, label both a success and a failure "
            "that no judge was trained on."
        )
        return dict(grades), source, note
    p_success = np.array([grades[rollout].p_success for rollout in labelled])
    folds = _folds(labelled)

    def fit(without_fold: int | None) -> float:
        used = folds != without_fold
        successes, failures = p_success[used & labels], p_success[used & ~labels]
        return best_threshold(successes, failures, default=before, balanced=False)

    after, by_fold = fit(None), {fold: fit(fold) for fold in set(folds.tolist())}
    thresholds = {rollout: by_fold[fold] for rollout, fold in zip(labelled, folds, strict=True)}
    refitted = {
        rollout: grade.at_threshold(thresholds.get(rollout, after))
        for rollout, grade in grades.items()
    }
    right_now = sum(refitted[rollout].success == rollout.labels.success for rollout in labelled)
    right_before = int(((p_success >= before) == labels).sum())
    change = "stays at" if after == before else f"moves from {before:.4g} to"
    note = (
        f"Fitted to {len(labelled)} labels, the threshold {change} {after:.4g}. Each label is left "
        f"out of the fit that judges its episode, and {right_now} of those verdicts are right. The "
        f"old threshold got {right_before} right."
    )
    if unused := sum(rollout.labels.success is not None for rollout in grades) - len(labelled):
        note += (
            f" Another {unused} label(s) cannot set a threshold, such as those of episodes that "
            "the judge was trained on, or whose pictures are broken."
        )
    return refitted, VerdictSource(source.judge, after, "labels"), note


def _depends_on_threshold(grade: Grade) -> bool:
    """False for broken pictures, or a robot that never moves: no threshold passes those."""
    return grade.p_success is not None and grade.at_threshold(0).success is True


def _folds(rollouts: Sequence[Rollout]) -> NDArray[np.intp]:
    """A fold number for each rollout. Clips of one recording share a fold."""
    numbers: dict[object, int] = {}
    recordings = [rollout.labels.trajectory or rollout for rollout in rollouts]
    return np.array([numbers.setdefault(key, len(numbers)) % _MOST_FOLDS for key in recordings])


def _unvalidated_notes(grades: Sequence[Grade]) -> list[str]:
    with_verdict = [grade.notes for grade in grades if grade.success is not None]
    return [
        f"The verdicts are {note}. Label some episodes, and audit again."
        for note in notes_by_kind(with_verdict).get(NoteKind.UNVALIDATED, [])[:1]
    ]
