"""The overall leaderboard, on the terminal."""

from rich import box
from rich.table import Table

from densejudge.command import console
from densejudge.eval.rollouts.findings import Findings
from densejudge.eval.rollouts.means import Mean

_OPD = ("MP", "PPL", "CRA", "STR")


def print_findings(findings: Findings) -> None:
    overall, ranked_by = findings.leaderboard.boards[0], findings.leaderboard.ranked_by
    # As many as fit 80 columns. The verdicts alone are news only beside labels.
    wanted = ["success", *(["judged_success"] if findings.agreements else [])]
    wanted += [*_OPD, "score"] if findings.method.curves else ["score", "capability", "adaptation"]
    shown = [name for name in wanted if any(name in s.means for s in overall.standings)]
    table = Table("", "policy", "n", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for name in shown:
        table.add_column(name.removesuffix("_success"), justify="right", no_wrap=True)
    for standing in overall.standings:
        cells = (_cell(name, standing.means.get(name)) for name in shown)
        table.add_row(str(standing.rank or ""), standing.policy, str(standing.episodes), *cells)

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


def _cell(name: str, mean: Mean | None) -> str:
    if mean is None:
        return ""
    if name == "success":
        return f"{mean.value:.0%} ({mean.low:.0%}-{mean.high:.0%})"
    if name == "judged_success":
        return f"{mean.value:.0%}"
    return f"{mean.value * (100 if name in _OPD else 1):.1f}"
