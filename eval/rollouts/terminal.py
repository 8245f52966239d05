"""The overall leaderboard, on the terminal."""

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


def print_results(results: AuditResults) -> None:
    for judge in results.judges:
        console.print(f"\nThe judge {judge.name}, by its own scorecard:", style="bold")
        for line in judge.lines():
            console.print(f"  {line}")
    if results.familiarity:
        console.print(results.familiarity, style="bold")

    overall, ranked_by = results.leaderboard.rankings[0], results.leaderboard.ranked_by
    # As many figures as fit 80 columns. Without labels, judged_success equals success.
    wanted = ["success", *(["judged_success"] if results.agreements else [])]
    wanted += (
        [*_OPD, "score"]
        if results.metric_settings.curves
        else ["score", "capability", "adaptation"]
    )
    shown = [name for name in wanted if any(name in s.means for s in overall.rows)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for name in ("", "policy", "n"):
        table.add_column(name, overflow="fold")
    for name in shown:
        table.add_column(name.removesuffix("_success"), justify="right", no_wrap=True)
    for row in overall.rows:
        cells = (_cell(name, row.means.get(name)) for name in shown)
        rank = f"{'=' * row.is_tied}{row.rank or ''}"
        table.add_row(rank, row.policy, str(row.episodes), *cells)

    counts = f"{len(results.episodes)} episodes, {len(results.left_out)} left out"
    console.print(f"\n{results.data}: {counts}, ranked by {ranked_by}", style="bold")
    console.print(table)
    if "judged_success" in shown:
        console.print(
            "Success uses the labels, and judged is the judge's verdict alone.", style="dim"
        )
    if "MP" in shown:
        legend = "; ".join(f"{name} is {meaning}" for name, meaning in _OPD.items())
        console.print(f"Out of 100, {legend}.", style="dim")
    console.print(f"Method: {'; '.join(results.metric_settings.descriptions())}.", style="dim")
    for sentence in [*comparison_sentences(overall, ranked_by), *results.lost_stages]:
        console.print(sentence)
    for who, agreement in results.agreements.items():
        console.print(f"{who} {agreement}.")
    for note in results.notes:
        console.print(f"Note: {note}")


def _cell(name: str, mean: Mean | None) -> str:
    if mean is None:
        return ""
    if name == "success":
        return f"{mean.value:.0%} ({mean.low:.0%}-{mean.high:.0%})"
    if name == "judged_success":
        return f"{mean.value:.0%}"
    return f"{mean.value * (100 if name in _OPD else 1):.1f}"
