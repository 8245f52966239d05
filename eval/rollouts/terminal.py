"""The overall leaderboard, on the terminal."""

from rich import box
from rich.table import Table

from densejudge.command import console
from densejudge.eval.rollouts.findings import Findings
from densejudge.eval.rollouts.means import Mean

# The figure, its heading and the factor that it is shown times.
_COLUMNS = (
    ("MP", "MP", 100),
    ("PPL", "PPL", 100),
    ("CRA", "CRA", 100),
    ("STR", "STR", 100),
    ("score", "score", 1),
    ("adaptation", "Chinese", 1),
)


def print_findings(findings: Findings) -> None:
    overall, ranked_by = findings.leaderboard.boards[0], findings.leaderboard.ranked_by
    shown = [c for c in _COLUMNS if any(c[0] in standing.means for standing in overall.standings)]
    table = Table("", "policy", "n", "success, 95%", box=box.SIMPLE_HEAD, show_edge=False)
    for _, heading, _ in shown:
        table.add_column(heading, justify="right")
    for standing in overall.standings:
        means = standing.means
        table.add_row(
            str(standing.rank or ""),
            standing.policy,
            str(standing.episodes),
            _with_interval(means["success"]) if "success" in means else "",
            *(
                f"{means[name].value * times:.1f}" if name in means else ""
                for name, _, times in shown
            ),
        )
    counts = f"{len(findings.episodes)} episodes, {len(findings.left_out)} left out"
    console.print(f"\n{findings.data}: {counts}, ranked by {ranked_by}", style="bold")
    console.print(table)
    console.print(f"Method: {'; '.join(findings.method.phrases())}.", style="dim")
    if gaps := overall.differences.get(ranked_by):
        close = sum(gap.within_noise for gap in gaps.values())
        console.print(f"{close} of the {len(gaps)} difference(s) in {ranked_by} are within noise.")
    for who, agreement in findings.agreements.items():
        console.print(f"{who} {agreement}.")
    for note in findings.notes:
        console.print(f"Note: {note}")


def _with_interval(mean: Mean) -> str:
    return f"{mean.value:.0%} ({mean.low:.0%} to {mean.high:.0%})"
