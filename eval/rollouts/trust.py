"""How far to trust an audit's judges: their verdicts on themselves, and what is new to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.eval.figures.bootstrap import Figure
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.verdicts import VerdictSource, mostly_judged
from densejudge.eval.scorecard.verdict import verdict_lines
from densejudge.models.notes import NoteKind, notes_by_kind
from densejudge.models.verdict import Withheld

_OF_CURVES = ("MP", "PPL", "CRA", "STR", "seconds_to_success")
_UNFAMILIAR_IN_WORDS = {
    NoteKind.UNFAMILIAR_SCENE: "an unfamiliar scene",
    NoteKind.UNFAMILIAR_TASK: "an unfamiliar task",
    NoteKind.UNFAMILIAR_MOTION: "an unfamiliar robot or motion",
}


@dataclass(frozen=True)
class JudgeTrust:
    name: str
    verdict: Mapping[str, Mapping[str, str]]  # from its scorecard, on what the audit takes from it
    regressions: Figure | None = None  # the share of falls in progress that it orders rightly
    gives_curves: bool = False
    gives_grades: bool = False
    has_given_threshold: bool = False  # it was opened with a threshold other than its own

    def lines(self) -> list[str]:
        return verdict_lines(self.verdict) or [
            "It has no verdict on itself. For one on your data, run `densejudge eval checkpoint`."
        ]

    def is_good_at(self, *outputs: str) -> bool:
        return all(self.verdict.get(output, {}).get("level") == "good" for output in outputs)


def checked_figures(
    rollouts: Sequence[Rollout],
    judges: Sequence[JudgeTrust],
    curves: CurveSource | None,
    verdicts: VerdictSource | None,
) -> set[str]:
    """The figures on which a judge's word is enough to say that one policy beats another.

    Its scorecard must be `good` on success, and on the output that the figure is made from. A
    scorecard says nothing of another threshold, or of episodes that the judge gives no verdict on.
    """
    if curves == "true progress":
        return {"judged_success", *_OF_CURVES}
    checked: set[str] = set()
    for judge in (judge for judge in judges if judge.is_good_at("success")):
        if verdicts and verdicts.threshold_from == "judge" and not judge.has_given_threshold:
            decides = judge.gives_curves if verdicts.judge == "curves" else judge.gives_grades
            if decides:
                checked.add("judged_success")
        if judge.is_good_at("progress") and mostly_judged([r.curve_grade for r in rollouts]):
            checked.update(_OF_CURVES)
        if judge.is_good_at("score") and mostly_judged([r.grade for r in rollouts]):
            checked.add("score")
    return checked


def familiarity_sentence(rollouts: Sequence[Rollout]) -> str:
    known = [notes for rollout in rollouts if (notes := rollout.unfamiliar) is not None]
    if not known:
        return "It cannot tell whether these episodes are like its training data."
    count = sum(map(bool, known))
    sentence = f"Unfamiliar episodes: {count} of {len(known)} ({count / len(known):.0%})."
    if not count:
        grades = [rollout.curve_grade or rollout.grade for rollout in rollouts]
        if any(grade and grade.withheld is Withheld.UNFAMILIAR_SCENE for grade in grades):
            return "It learned from many scenes, and has none of its own to give verdicts in."
        return sentence
    listed = ", and ".join(
        f"{len(notes)} {'has' if len(notes) == 1 else 'have'} {_UNFAMILIAR_IN_WORDS[kind]}"
        for kind, notes in sorted(notes_by_kind(known).items())
    )
    return f"{sentence} Of those, {listed}, so their figures may mean nothing."
