"""The findings and the overall leaderboard, on the terminal."""

from collections.abc import Collection

from rich import box
from rich.table import Table

from densejudge.command import console
from densejudge.eval.rollouts.comparisons import comparison_sentences
from densejudge.eval.rollouts.means import Mean
from densejudge.eval.rollouts.results import AuditResults

_OPD = {
    "MP": "the most progress reached",
    "PPL": "progress without detours",
    "CRA": "progress lost on the way",
    "STR": "the share of steps without progress",
}


def print_results(results: AuditResults, printed_notes: Collection[str] = ()) -> None:
    for judge in results.judges:
        console.print(f"\nThe judge {judge.name}, by its own scorecard:", style="bold")
        for line in judge.lines():
            console.print(f"  {line}")
    for who, agreement in results.agreements.items():
        console.print(f"{who} {agreement}.")
    if results.familiarity:
        console.print(results.familiarity, style="bold")

    overall, ranked_by = results.leaderboard.rankings[0], results.leaderboard.ranked_by
    console.print(f"\n{_heading(results)}", style="bold")
    _print_leaderboard(results)
    console.print(f"Method: {'; '.join(results.metric_settings.descriptions())}.\n", style="dim")
    sentences = [finding.text for finding in results.findings]
    for sentence in dict.fromkeys([*sentences, *comparison_sentences(overall, ranked_by)]):
        console.print(sentence)
    for note in results.notes:
        if note not in printed_notes:
            console.print(f"Note: {note}")


def _heading(results: AuditResults) -> str:
    parts = [f"{len(results.episodes)} episodes", f"{len(results.left_out)} left out"]
    if results.seen_by_judge:
        parts.append(f"{len(results.seen_by_judge)} more known to the judge")
    if results.not_judged:
        parts.append(f"{sum(results.not_judged.values())} not judged")
    ranked_by = results.leaderboard.ranked_by
    parts.append(f"ranked by {ranked_by}" if ranked_by else "not ranked")
    return f"{results.data}: {', '.join(parts)}"


def _print_leaderboard(results: AuditResults) -> None:
    rows = results.leaderboard.rankings[0].rows
    # As many figures as fit 80 columns. Without labels, judged_success equals success.
    wanted = ["success", "judged_success"] if results.agreements else ["success"]
    if results.metric_settings.curves:
        wanted += [*_OPD, "score"]
    else:
        wanted += ["score", "capability", "adaptation"]
    shown = [name for name in wanted if any(name in row.means for row in rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for name in ("", "policy", "n"):
        table.add_column(name, overflow="fold")
    for name in shown:
        table.add_column(name.removesuffix("_success"), justify="right", no_wrap=True)
    is_mixed = {"corrected", "judge"} <= {row.success_from for row in rows}
    for row in rows:
        policy = f"{row.policy} *" if is_mixed and row.success_from == "judge" else row.policy
        cells = (_cell(name, row.means.get(name)) for name in shown)
        rank = f"={row.rank}" if row.is_tied else str(row.rank or "")
        table.add_row(rank, policy, str(row.episodes), *cells)
    console.print(table)
    if is_mixed:
        console.print("* Its success is not corrected for the judge's errors.", style="dim")
    if "judged_success" in shown:
        legend = "success takes the labels into account. judged is the judge's verdicts alone."
        console.print(legend, style="dim")
    if "MP" in shown:
        legend = "; ".join(f"{name} is {meaning}" for name, meaning in _OPD.items())
        console.print(f"Out of 100, {legend}.", style="dim")


def _cell(name: str, mean: Mean | None) -> str:
    if mean is None:
        return ""
    if name == "success":
        return f"{mean.value:.0%} ({mean.low:.0%}-{mean.high:.0%})"
    if name == "judged_success":
        return f"{mean.value:.0%}"
    return f"{mean.value * (100 if name in _OPD else 1):.1f}"
