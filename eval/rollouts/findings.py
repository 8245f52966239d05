"""What an audit found, in a few sentences. The report and the terminal both open with them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from densejudge.eval.rollouts.comparisons import comparison_sentences
from densejudge.eval.rollouts.failures import FailureSummary
from densejudge.eval.rollouts.leaderboard import Leaderboard, Pair, PolicyRow, Ranking
from densejudge.eval.rollouts.means import Difference, Mean
from densejudge.eval.rollouts.policy_figures import FIGURES

_FIGURE_NAMES = {
    "success": "success",
    "judged_success": "the judge's verdicts",
    "MP": "progress (MP)",
    "PPL": "directness (PPL)",
    "CRA": "progress lost (CRA)",
    "STR": "stagnation (STR)",
    "seconds_to_success": "time to success",
    "score": "the grader's score",
    "capability": "capability",
}
_LOWER_IS_BETTER = ("CRA", "STR", "seconds_to_success")
_BASES = {
    "labels": "by the labels",
    "corrected": "after correcting the judge's errors",
    "judge": "by the judge's verdicts",
}
_MOST_NAMES = 3  # in one list of policies
_MOST_DIFFERENCES = 3  # sentences on who beats whom
# These repeat success, so they are named only when the ranking is by them.
_MADE_OF_SUCCESS = ("judged_success", "capability")


class Finding(NamedTuple):
    kind: Literal["lead", "difference", "step", "failure", "next_step"]
    text: str


def findings(
    board: Leaderboard, failures: Iterable[FailureSummary], not_judged: Mapping[str, int]
) -> list[Finding]:
    """`not_judged` counts the episodes that have no verdict and no label, by the reason."""
    overall = board.rankings[0]
    found = [Finding("lead", _lead(overall, board.ranked_by))]
    found += [Finding("difference", text) for text in _differences(overall, board.ranked_by)]
    for policy, rows in overall.by_step().items():
        found += [Finding("step", text) for text in _over_training(policy, rows, board.ranked_by)]
    if board.ranked_by:
        found += [Finding("failure", summary.sentence) for summary in failures]
    episodes = sum(row.episodes for row in overall.rows)
    for reason, count in not_judged.items():
        text = f"{count} of {episodes} episodes are not judged. {reason}"
        found.append(Finding("next_step", text))
    return found


def _lead(overall: Ranking, figure: str | None) -> str:
    if figure is None:
        return (
            "No policy is ranked, since too few episodes have a verdict or a label. Label some "
            "episodes at random, and audit again with that table as --labels."
        )
    leaders = [row for row in overall.rows if row.rank == 1]
    best, name = leaders[0], _FIGURE_NAMES[figure]
    value = _with_interval(best.means[figure], figure)
    if figure == "success" and best.success_from:
        value += f" {_BASES[best.success_from]}"
    unranked = [row.policy for row in overall.rows if row.rank is None]
    if len(leaders) > 1:
        tied = _joined([row.policy for row in leaders], _MOST_NAMES)
        text = (
            f"{tied} tie for the lead on {name}, with {_number(best.means[figure].value, figure)}."
        )
    elif len(overall.rows) - len(unranked) == 1:
        text = f"On {name}, {best.policy} has {value}."
    else:
        text = f"{best.policy} leads on {name}, with {value}."
    if unranked:
        text += f" Too little is known to rank {_joined(unranked, _MOST_NAMES)}."
    return text


def _differences(overall: Ranking, ranked_by: str | None) -> list[str]:
    """How the first two policies compare, and then the real differences on every figure."""
    if ranked_by is None or not overall.differences:
        return []
    sentences = [] if overall.rows[0].is_tied else comparison_sentences(overall, ranked_by)[:1]
    policies = [row.policy for row in overall.rows]
    others = [name for name in overall.differences if name not in (ranked_by, *_MADE_OF_SUCCESS)]
    # With two policies, the sentence above has said all there is on the ranking figure.
    figures = others if len(policies) == 2 else [ranked_by, *others]
    names_by_clause = defaultdict(list)
    for figure in figures:
        if clause := _who_beats_whom(policies, figure, overall.differences.get(figure, {})):
            names_by_clause[clause].append(_FIGURE_NAMES[figure])

    clauses = list(names_by_clause.items())
    has_real_gap = any(gap.is_real for gap in overall.differences.get(ranked_by, {}).values())
    if clauses and not has_real_gap and len(policies) > 2:
        sentences.append(f"No difference on {_FIGURE_NAMES[ranked_by]} is shown to be real.")
    sentences += [
        f"On {_joined(names)}, {clause}." for clause, names in clauses[:_MOST_DIFFERENCES]
    ]
    if rest := [name for _, names in clauses[_MOST_DIFFERENCES:] for name in names]:
        sentences.append(f"Some policies also differ on {_joined(rest)}.")
    if not clauses and has_real_gap:
        sentences.append("No difference on another figure is shown to be real.")
    elif not clauses:
        sentences.append("No difference between the policies is shown to be real, on any figure.")
    return sentences


def _who_beats_whom(policies: Sequence[str], figure: str, gaps: Mapping[Pair, Difference]) -> str:
    """The policies that beat the most others on a figure, and those others. Blank if none does."""
    beaten: dict[str, list[str]] = {policy: [] for policy in policies}
    for (one, other), gap in gaps.items():
        if gap.is_real:
            first_wins = (gap.value > 0) != (figure in _LOWER_IS_BETTER)
            winner, loser = (one, other) if first_wins else (other, one)
            beaten[winner].append(loser)
    if not (losers := max(beaten.values(), key=len)):
        return ""
    winners = [policy for policy in policies if set(beaten[policy]) == set(losers)]
    verb = "beats" if len(winners) == 1 else "beat"
    beats_all = len(losers) > 2 and len(winners) + len(losers) == len(policies)
    whom = "all the others" if beats_all else _joined(losers, _MOST_NAMES)
    return f"{_joined(winners, _MOST_NAMES)} {verb} {whom}"


def _over_training(policy: str, rows: Sequence[PolicyRow], figure: str | None) -> list[str]:
    if figure is None:
        return []
    values = {row.step: row.means[figure].value for row in rows if figure in row.means}
    if len(values) < 2:
        return []
    first, *_, last = values

    def at(step: int | None) -> str:
        return f"{_number(values[step], figure)} at step {step:,}"

    text = f"On {_FIGURE_NAMES[figure]}, {policy} goes from {at(first)} to {at(last)}."
    best = max(values, key=values.__getitem__)
    if values[best] > max(values[first], values[last]):
        text += f" Its highest is {at(best)}."
    return [text]


def _number(value: float, figure: str) -> str:
    return f"{value:.0%}" if FIGURES[figure] == (0, 1) else f"{value:.1f}"


def _with_interval(mean: Mean, figure: str) -> str:
    text = _number(mean.value, figure)
    if mean.low is None or mean.high is None:
        return text
    return f"{text} ({_number(mean.low, figure)} to {_number(mean.high, figure)})"


def _joined(names: Sequence[str], most: int | None = None) -> str:
    """As in "a, b and c". Names after the first `most` are counted, if they are several."""
    if most and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
