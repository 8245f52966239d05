"""An audit's notes on its episodes: takeovers, the judges' caveats, and how curves were sampled."""

from collections.abc import Collection, Sequence

from densejudge.data_prep.episodes.summary import format_counts
from densejudge.eval.figures.opd import STAGNANT_STEP
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.rollout_metrics import MetricSettings, RolloutMetrics
from densejudge.models.notes import UNFAMILIAR, NoteKind, notes_by_kind
from densejudge.models.verdict import Grade, Withheld

# The findings, the sentence on familiarity and the note on the threshold cover these.
_SAID_ELSEWHERE = (NoteKind.NO_VERDICT, *UNFAMILIAR)
# Notes on a judge of curves that are the same for all episodes. The audit uses no adapted score,
# and says once that a threshold is unvalidated.
NOT_OF_THE_EPISODE = (NoteKind.ADAPTED, NoteKind.UNVALIDATED)


def episode_notes(episodes: Sequence[RolloutMetrics], settings: MetricSettings) -> list[str]:
    rollouts = [episode.rollout for episode in episodes]
    curve_grades = [rollout.curve_grade for rollout in rollouts if rollout.curve_grade]
    grades = [rollout.grade for rollout in rollouts if rollout.grade]
    grader_skips = () if settings.curves_decide else (NoteKind.UNVALIDATED,)
    # A judge that gives both the curves and the grades says the same thing twice.
    grader_only = [r.grade for r in rollouts if r.grade and r.grade != r.curve_grade]
    return [
        *_takeover_notes(rollouts),
        *_caveat_notes("The judge of the curves", curve_grades, NOT_OF_THE_EPISODE),
        *_caveat_notes("The grader", grader_only, grader_skips),
        *_missing_verdict_notes(curve_grades, grades, settings),
        *_labels_alone_notes(rollouts),
        *_sampling_rate_notes(rollouts, settings.rate),
        *_slow_curve_notes(episodes),
    ]


def _takeover_notes(rollouts: Sequence[Rollout]) -> list[str]:
    if not (assisted := [rollout for rollout in rollouts if rollout.labels.assisted]):
        return []
    note = (
        f"A person took over in {len(assisted)} of {len(rollouts)} episodes: "
        f"{format_counts(rollout.policy for rollout in assisted)}. These assisted episodes count "
        "as the policy's failures, however they ended."
    )
    if any(rollout.curve for rollout in assisted):
        note += " Their curves include the person's work."
    return [note]


def _caveat_notes(who: str, grades: Sequence[Grade], skipped: Collection[NoteKind]) -> list[str]:
    """A note for each kind of caveat. If its text differs, each episode shows its own."""
    return [
        f"{who} marks {len(notes)} of {len(grades)} episodes: "
        f"{notes[0] if len(set(notes)) == 1 else kind}."
        for kind, notes in notes_by_kind(grade.notes for grade in grades).items()
        if kind not in _SAID_ELSEWHERE and kind not in skipped
    ]


def _missing_verdict_notes(
    curve_grades: Sequence[Grade], grades: Sequence[Grade], settings: MetricSettings
) -> list[str]:
    notes = []
    if curve_grades and not settings.curves_decide:
        notes.append("The judge of the curves gives too few verdicts, so the grader's are used.")
    if missing := sum(bool(grade.error or grade.withheld) for grade in grades):
        notes.append(f"The grader gave no verdict on {missing} of {len(grades)} episodes.")
    return notes


def _labels_alone_notes(rollouts: Sequence[Rollout]) -> list[str]:
    """A note on verdicts withheld from labelled episodes. The findings count the unlabelled."""
    labelled = [rollout for rollout in rollouts if rollout.labels.success is not None]
    reasons = [r.verdict.withheld for r in labelled if r.verdict and r.verdict.withheld]
    if not reasons:
        return []
    note = (
        f"The judge gives no verdict on {len(reasons)} of the {len(labelled)} labelled episodes: "
        f"{format_counts(reason.value for reason in reasons)}."
    )
    if set(reasons) != {Withheld.BROKEN_PICTURES}:
        note += " With successes and failures among the labels, --recalibrate fits it a threshold."
    return [note]


def _sampling_rate_notes(rollouts: Sequence[Rollout], stated_rate: float | None) -> list[str]:
    """A note, if some curves have fewer points a second than stated, or than other curves."""
    rates = [
        (len(seconds) - 1) / seconds[-1]
        for rollout in rollouts
        if (seconds := rollout.seconds) is not None and seconds[-1]
    ]
    if not rates or min(rates) > 0.75 * (stated_rate or max(rates)):
        return []
    return [
        f"The curves have {min(rates):.2g} to {max(rates):.2g} points a second. PPL and STR are "
        "comparable only at one rate: give a --rate that all can meet."
    ]


def _slow_curve_notes(episodes: Sequence[RolloutMetrics]) -> list[str]:
    """A note, if STR takes the steady progress of some long curves for standing still."""
    slow = sum(
        episode.figures.get("STR", 0) > 0.5 and not any(s.kind == "stall" for s in episode.spans)
        for episode in episodes
    )
    if not slow:
        return []
    return [
        f"{slow} curve(s) have a high STR but no stall. STR counts every step under "
        f"{STAGNANT_STEP:g}, which slow and steady progress has too. A lower --rate gives larger "
        "steps."
    ]
