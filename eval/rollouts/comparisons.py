"""Whether one policy beats another, in a sentence each."""

from itertools import pairwise

from densejudge.eval.rollouts.leaderboard import Ranking
from densejudge.eval.rollouts.means import Difference, Doubt
from densejudge.eval.rollouts.policy_figures import FIGURES

DOUBTS: dict[Doubt, str] = {
    "unchecked judge": "only by a judge that is not known to be good",
    "different tasks": "they did not try the same mix of tasks",
    "not judged": "the episodes with no verdict could undo that",
    "many pairs": "chance gives such a gap among so many pairs",
}
_REMEDIES: dict[Doubt, str] = {
    "unchecked judge": "Success rates that random labels correct would settle it.",
    "different tasks": "Compare them by task.",
    "not judged": "Label those episodes.",
    "many pairs": "New rollouts of these two would settle it.",
}
_TOO_MANY_ROLLOUTS = 1000


def comparison_sentences(ranking: Ranking, figure: str | None) -> list[str]:
    """The first policy against the second and the last, and other neighbours that differ.

    There are none if nobody is ranked.
    """
    if figure is None:
        return []
    gaps = ranking.differences.get(figure, {})
    ranked = [row.policy for row in ranking.rows if row.rank is not None]
    ends = [tuple(ranked[:2]), (*ranked[:1], *ranked[-1:])]
    apart = [pair for pair in pairwise(ranked) if pair in gaps and not gaps[pair].within_noise]
    shown = [pair for pair in gaps if pair in ends or pair in apart]
    return [_sentence(*pair, gaps[pair], figure) for pair in shown]


def _sentence(one: str, other: str, gap: Difference, figure: str) -> str:
    where = f"on {gap.pairs} shared scenes" if gap.pairs else "unpaired"
    if gap.is_tie:
        return f"{one} and {other} tie ({where})."
    if gap.value < 0:  # on the scenes that both ran, the order can differ from the ranking's
        one, other = other, one
        where += ", which reverse the ranking"
    size = abs(gap.value) * (100 if FIGURES[figure] == (0, 1) else 1)
    points = f"by {size:.{2 if size < 10 else 3}g} points"
    p = "p < 0.001" if gap.p < 0.001 else f"p = {gap.p:.2g}"
    if gap.is_real:
        return f"{one} beats {other} {points} ({where}, {p})."
    if gap.doubt and not gap.within_noise:  # with no p-value, which would be read as proof
        doubt, remedy = DOUBTS[gap.doubt], _REMEDIES[gap.doubt]
        return f"{one} leads {other} {points} ({where}), but {doubt}. {remedy}"
    remedy = f"about {_roughly(gap.more_rollouts)} more rollouts of each"
    if (gap.more_rollouts or 0) > _TOO_MANY_ROLLOUTS:
        return f"{one} leads {other} {points} ({where}, {p}), which is well within noise."
    if gap.more_labels:
        remedy = f"about {_roughly(gap.more_labels)} more random labels of theirs, or {remedy},"
    return (
        f"{one} leads {other} {points} ({where}, {p}), which is within noise. If the gap is real, "
        f"{remedy} would show it."
    )


def _roughly(count: int | None) -> str:
    return f"{float(f'{count or 1:.2g}'):,.0f}"
