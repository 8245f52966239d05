"""What an audit found, in a few sentences. The report and the terminal both open with them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from densejudge.eval.rollouts.comparisons import comparison_sentences
from densejudge.eval.rollouts.failures import FailureSummary
from densejudge.eval.rollouts.leaderboard import Leaderboard, PolicyRow, Ranking
from densejudge.eval.rollouts.means import Mean
from densejudge.eval.rollouts.policy_figures import FIGURES

_FIGURE_NAMES = {
    "success": "success",
    "judged_success": "the judge's verdicts",
    "MP": "the most progress reached (MP)",
    "PPL": "progress without detours (PPL)",
    "CRA": "progress lost (CRA)",
    "STR": "stagnation (STR)",
    "seconds_to_success": "time to success",
    "score": "the grader's score",
    "capability": "capability",
}
_LOWER_IS_BETTER = ("CRA", "STR", "seconds_to_success")
_BASES = {
    "labels": "by the labels",
    "corrected": "by verdicts that labels correct",
    "judge": "by the judge's verdicts",
}
_MOST_NAMES = 3  # in one list of policies
_MOST_WINNERS = 4  # that each get a sentence on their differences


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
    if not overall.differences:
        return []
    sentences = comparison_sentences(overall, ranked_by)[:1]
    losers: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for figure, gaps in overall.differences.items():
        if figure == "judged_success" and ranked_by != figure:  # success says the same, or better
            continue
        for (one, other), gap in gaps.items():
            if gap.is_real:
                first_wins = (gap.value > 0) != (figure in _LOWER_IS_BETTER)
                winner, loser = (one, other) if first_wins else (other, one)
                losers[winner][figure].append(loser)
    if not losers:
        return [
            *sentences,
            "No difference between the policies is shown to be real, on any figure.",
        ]
    winners = [row.policy for row in overall.rows if row.policy in losers]
    sentences += [_better_than(winner, losers[winner]) for winner in winners[:_MOST_WINNERS]]
    if len(winners) > _MOST_WINNERS:
        sentences.append("The table of differences has more, between the policies further down.")
    return sentences


def _better_than(winner: str, losers_by_figure: Mapping[str, Sequence[str]]) -> str:
    figures_by_losers = defaultdict(list)
    for figure, losers in losers_by_figure.items():
        figures_by_losers[_joined(losers, _MOST_NAMES)].append(_FIGURE_NAMES[figure])
    clauses = [f"than {losers} on {_joined(names)}" for losers, names in figures_by_losers.items()]
    return f"Beyond noise, {winner} is better {'; and '.join(clauses)}."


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
