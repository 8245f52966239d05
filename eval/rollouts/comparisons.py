"""Whether one policy beats the next, in a sentence each."""

from itertools import pairwise

from densejudge.eval.rollouts.leaderboard import FIGURES, Ranking
from densejudge.eval.rollouts.means import Difference


def comparison_sentences(ranking: Ranking, figure: str) -> list[str]:
    gaps = ranking.differences.get(figure, {})
    neighbours = pairwise(row.policy for row in ranking.rows)
    return [_sentence(*pair, gaps[pair], figure) for pair in neighbours if pair in gaps]


def _sentence(one: str, other: str, gap: Difference, figure: str) -> str:
    where = f"on {gap.pairs} shared scenes" if gap.pairs else "unpaired"
    if gap.is_tie:
        return f"{one} and {other} tie ({where})."
    if gap.value < 0:  # on the scenes that both ran, the order can differ from the ranking's
        one, other = other, one
    size = abs(gap.value) * (100 if FIGURES[figure] == (0, 1) else 1)
    p = "p < 0.001" if gap.p < 0.001 else f"p = {gap.p:.2g}"
    test = f"by {size:.{2 if size < 10 else 3}g} points ({where}, {p})"
    if not gap.within_noise:
        return f"{one} beats {other} {test}."
    remedy = f"about {_roughly(gap.more_rollouts)} more rollouts of each"
    if gap.more_labels:
        remedy = f"about {_roughly(gap.more_labels)} more random labels of theirs, or {remedy},"
    return (
        f"{one} leads {other} {test}, which is within noise. If the gap is real, {remedy} would "
        "show it."
    )


def _roughly(count: int | None) -> str:
    return f"{float(f'{count or 1:.2g}'):,.0f}"
