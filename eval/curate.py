"""Say which episodes of a dataset to drop and why, and where to trim the idle ends of the rest.

The recordings are never changed. With no --judge, a few-shot judge is learned from the dataset,
and each episode is judged by a fit that left it out.
"""

import json
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.summary import describe_outcomes, format_counts
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.readers import locate
from densejudge.data_prep.readers.lerobot import INFO_FILE
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.eval.curation.cross_fitting import cross_fit, with_too_few_peers
from densejudge.eval.curation.findings import Finding, drop_worst, find_faults, other_tasks_done
from densejudge.eval.fitting.tasks import MIN_EXAMPLES, MIN_SUCCESSES, with_task_named
from densejudge.eval.rollouts.reading import with_instruction
from densejudge.eval.scoring.curves import score_episodes
from densejudge.eval.scoring.opening import open_judge
from densejudge.eval.scoring.settings import ThresholdSettings
from densejudge.eval.scoring.summary import note_lines, why_no_verdict, withheld_lines
from densejudge.folders import new_run_folder, require_unused
from densejudge.models.judge import Judge
from densejudge.models.verdict import Withheld
from densejudge.outputs import CURATION_FILE, EPISODES_FILE
from densejudge.staging import staged

Row = dict[str, Any]

_COLUMNS = (
    *("episode", "keep", "reason", "first_frame", "last_frame", "rank", "p_success", "threshold"),
    *("final_progress", "max_progress", "slowness", "labelled_success", "familiar", "withheld"),
    "detail",
)


class CurateSettings(ThresholdSettings):
    judge: str | None = None
    """A PRM's folder, Hub id or address, or `general`. By default, one is learned."""
    drop_worst: float | None = Field(None, ge=0, le=1)
    """Drop this share, such as 0.1, by rank. By default, every episode with a fault."""
    instruction: str | None = None
    """The task, in place of the episodes' own."""
    slow_factor: float = Field(2, gt=1)
    """An episode is slow past this many times the median time of its task. By default 2."""
    rate: PositiveFloat = 2
    """How many frames are judged for each second. By default 2."""
    folds: int = Field(5, ge=2, le=20)
    """With no --judge, how many fits share out the episodes. By default 5."""
    init_from: str = "general"
    """With no --judge, the few-shot judge to start from. By default `general`."""
    threads: PositiveInt | None = None
    """CPU threads. By default all cores."""


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("path", metavar="PATH", help="Recordings in any format.")
    CurateSettings.add_flags(parser)
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)
    settings, reading = CurateSettings.taken_from(vars(args)), ReadSettings.taken_from(vars(args))
    output_dir = args.output_dir or new_run_folder("curation", [args.path])
    require_unused(output_dir, [CURATION_FILE, EPISODES_FILE])

    read = reading.read([args.path])
    for note in read.notes:
        console.print(f"Note: {note}")
    episodes = with_instruction(read, settings.instruction)
    too_few: dict[str, str] = {}
    if settings.judge is None:
        console.print(describe_outcomes(assume_demonstrations(episodes)))
        episodes = list(map(with_task_named, episodes))
        too_few = with_too_few_peers(episodes)
    else:
        console.print(describe_outcomes(episodes))

    findings: list[Finding] = []
    unreadable = dict(read.skipped)
    if len(too_few) < len(episodes):
        judge, judged = _judge_for(episodes, too_few, settings)
        scored, refused = score_episodes(judge, judged, settings.rate)
        looks_like = other_tasks_done(judge, scored, judged)
        findings, unreadable = (
            find_faults(scored, looks_like, settings.slow_factor),
            unreadable | refused,
        )
        findings.sort(key=lambda finding: finding.badness, reverse=True)
        if settings.drop_worst is not None:
            findings = drop_worst(findings, settings.drop_worst)

    rows = [
        *(_unreadable_row(id, cause) for id, cause in unreadable.items()),
        *(_row(finding, rank) for rank, finding in enumerate(findings, start=1)),
        *(_unchecked_row(e, too_few[e.id]) for e in episodes if e.id in too_few),
    ]
    is_lerobot = (locate(args.path) / INFO_FILE).is_file()
    _write(rows, output_dir, is_lerobot=is_lerobot)
    _print_summary(rows, findings, len(too_few))
    console.print(f"Wrote {output_dir / CURATION_FILE}, with the worst first, and {EPISODES_FILE}.")
    if is_lerobot and any(row["keep"] for row in rows):
        listing = shlex.quote(str(output_dir / EPISODES_FILE))
        console.print(f'To train on those: lerobot-train --dataset.episodes="$(cat {listing})" ...')


def _judge_for(
    episodes: Sequence[Episode], too_few: Collection[str], settings: CurateSettings
) -> tuple[Judge, list[Episode]]:
    """The judge, and the episodes that it is to judge."""
    if settings.judge is not None:
        judge, named = open_judge(
            settings.judge, episodes, settings.threads, settings.success_threshold
        )
        if judge.native != "progress":
            raise UserError(
                f"{settings.judge}: curation needs curves, and this is a grader. Give a PRM."
            )
        return judge, named
    from densejudge.models.hardware import use_cpu_threads  # imports torch

    use_cpu_threads(settings.threads)
    examples = [e for e in assume_demonstrations(episodes) if e.id not in too_few]
    learned = cross_fit(examples, settings.init_from, settings.folds)
    learned.use_threshold(settings.success_threshold)
    return learned, [episode for episode in episodes if episode.id not in too_few]


def _write(rows: Sequence[Row], output_dir: Path, *, is_lerobot: bool) -> None:
    kept = [row["episode"] for row in rows if row["keep"]]
    with staged(output_dir, last=CURATION_FILE) as scratch:
        table = [dict.fromkeys(_COLUMNS) | row for row in rows]
        write_table(scratch / CURATION_FILE, table, always=["reason"])
        listed = sorted(map(int, kept)) if is_lerobot else sorted(kept)
        (scratch / EPISODES_FILE).write_text(json.dumps(listed, separators=(",", ":")))


def _print_summary(rows: Sequence[Row], findings: Sequence[Finding], too_few: int) -> None:
    reasons = format_counts(row["reason"] for row in rows if not row["keep"])
    kept = sum(row["keep"] for row in rows)
    console.print(f"\nKeep {kept} of {len(rows)}. Drop: {reasons or 'none'}.")
    if too_few:
        console.print(
            f"{too_few} were not judged, since their tasks have fewer than {MIN_EXAMPLES} "
            f"episodes or {MIN_SUCCESSES} successes. They are kept whole, unless labelled as "
            "failed. If all show one task, name it as --instruction."
        )
    if unjudged := [finding.scored.grade for finding in findings if finding.is_unjudged]:
        console.print(f"{len(unjudged)} are kept whole and unchecked, since they have no verdict.")
    for line in [*withheld_lines(unjudged), *note_lines([f.scored.grade for f in findings])]:
        console.print(line)


def _unreadable_row(id: str, cause: str) -> Row:
    return {"episode": id, "keep": False, "reason": "unreadable", "detail": cause}


def _unchecked_row(episode: Episode, needed: str) -> Row:
    has_failed = episode.labels.success is False
    return {
        "episode": episode.id,
        "keep": not has_failed,
        "reason": "failed" if has_failed else "",
        "first_frame": 0,
        "last_frame": len(episode) - 1,
        "labelled_success": episode.labels.success,
        "withheld": Withheld.TOO_FEW_EXAMPLES,
        "detail": f"its task needs {needed}",
    }


def _row(finding: Finding, rank: int) -> Row:
    scored = finding.scored
    detail = finding.looks_like and f"it looks like: {finding.looks_like}"
    figures = {
        "p_success": scored.p_success[-1],
        "threshold": None if scored.grade.success is None else scored.threshold,
        "final_progress": scored.progress[-1],
        "max_progress": scored.progress.max(),
        "slowness": finding.slowness,
    }
    return {
        "episode": scored.episode.id,
        "keep": not finding.reason,
        "reason": finding.reason,
        "first_frame": finding.first_frame,
        "last_frame": finding.last_frame,
        "rank": None if finding.is_unjudged else rank,
        **{
            name: value if value is None else round(float(value), 4)
            for name, value in figures.items()
        },
        "labelled_success": scored.episode.labels.success,
        "familiar": scored.grade.familiar,
        "withheld": scored.grade.withheld,
        "detail": why_no_verdict(scored.grade) if finding.is_unjudged else detail,
    }


if __name__ == "__main__":
    run(main)
