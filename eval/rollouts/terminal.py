"""The overall leaderboard, on the terminal."""

from rich import box
from rich.table import Table

from densejudge.command import console
from densejudge.eval.rollouts.means import Mean
from densejudge.eval.rollouts.results import AuditResults

_OPD = ("MP", "PPL", "CRA", "STR")


def print_results(results: AuditResults) -> None:
    overall, ranked_by = results.leaderboard.rankings[0], results.leaderboard.ranked_by
    # As many figures as fit 80 columns. Without labels, judged_success equals success.
    wanted = ["success", *(["judged_success"] if results.agreements else [])]
    wanted += (
        [*_OPD, "score"]
        if results.metric_settings.curves
        else ["score", "capability", "adaptation"]
    )
    shown = [name for name in wanted if any(name in s.means for s in overall.rows)]
    table = Table("", "policy", "n", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for name in shown:
        table.add_column(name.removesuffix("_success"), justify="right", no_wrap=True)
    for row in overall.rows:
        cells = (_cell(name, row.means.get(name)) for name in shown)
        table.add_row(str(row.rank or ""), row.policy, str(row.episodes), *cells)

    counts = f"{len(results.episodes)} episodes, {len(results.left_out)} left out"
    console.print(f"\n{results.data}: {counts}, ranked by {ranked_by}", style="bold")
    console.print(table)
    console.print(f"Method: {'; '.join(results.metric_settings.descriptions())}.", style="dim")
    if gaps := overall.differences.get(ranked_by):
        close = sum(gap.within_noise for gap in gaps.values())
        console.print(f"{close} of the {len(gaps)} difference(s) in {ranked_by} are within noise.")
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
