"""Say which episodes of a dataset to drop and why, and where to trim the idle ends of the rest.

The recordings are never changed. With no --judge, judges are trained on the dataset itself by
cross-fitting, so that no episode is scored by one that saw it.
"""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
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
from densejudge.eval.curation.findings import Finding, drop_worst, find_faults, other_tasks_done
from densejudge.eval.rollouts.reading import with_instruction
from densejudge.eval.scoring.curves import ScoredEpisode, score_episodes
from densejudge.eval.scoring.opening import open_judge
from densejudge.eval.scoring.settings import ThresholdSettings
from densejudge.eval.scoring.summary import note_lines, why_no_verdict, withheld_lines
from densejudge.folders import new_run_folder, require_unused
from densejudge.outputs import CURATION_FILE, EPISODES_FILE
from densejudge.staging import staged
from densejudge.train.runs.cross_fitting import cross_fit


class CurateSettings(ThresholdSettings):
    judge: str | None = None
    """A PRM's folder, Hub id or address, or `general`. By default, judges are cross-fitted."""
    drop_worst: float | None = Field(None, ge=0, le=1)
    """Drop this share, such as 0.1, by rank. By default, every episode with a fault."""
    instruction: str | None = None
    """The task, in place of the episodes' own."""
    slow_factor: float = Field(2, gt=1)
    """An episode is slow past this many times the median time of its task. By default 2."""
    rate: PositiveFloat = 2
    """How many frames are judged for each second. By default 2."""
    folds: int = Field(3, ge=2, le=20)
    """How many judges cross-fitting trains. By default 3."""
    train_flags: str = ""
    """More flags for their training, as in --train_flags='--max_steps 1000'."""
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
    folds: Iterable[tuple[str | Path, list[Episode]]]
    if settings.judge is not None:
        console.print(describe_outcomes(episodes))
        folds = [(settings.judge, episodes)]
    else:
        console.print(describe_outcomes(assume_demonstrations(episodes)))
        console.print(f"If this stops, run it again with --output_dir {output_dir} to go on.")
        flags = ["--threads", str(settings.threads), *_words(settings.train_flags)]
        folds = cross_fit(args.path, episodes, reading, settings.folds, flags, output_dir)

    scored: list[ScoredEpisode] = []
    looks_like: dict[str, str] = {}
    unreadable = dict(read.skipped)
    for name, fold in folds:
        judge, fold = open_judge(str(name), fold, settings.threads, settings.success_threshold)
        if judge.native != "progress":
            raise UserError(f"{name}: curation needs curves, and this is a grader. Give a PRM.")
        judged, refused = score_episodes(judge, fold, settings.rate)
        looks_like |= other_tasks_done(judge, judged, episodes)
        scored, unreadable = scored + judged, unreadable | refused

    findings = find_faults(scored, looks_like, settings.slow_factor)
    findings.sort(key=lambda finding: finding.badness, reverse=True)
    if settings.drop_worst is not None:
        findings = drop_worst(findings, settings.drop_worst)
    _write(findings, unreadable, output_dir, is_lerobot=(locate(args.path) / INFO_FILE).is_file())


def _words(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise UserError(f"--train_flags: {error}. Write them as on a command line.") from None


def _write(
    findings: Sequence[Finding],
    unreadable: Mapping[str, str],
    output_dir: Path,
    *,
    is_lerobot: bool,
) -> None:
    rows = [_row(finding, rank) for rank, finding in enumerate(findings, start=1)]
    blank = dict.fromkeys(rows[0])
    unread = [
        blank | {"episode": id, "keep": False, "reason": "unreadable", "detail": cause}
        for id, cause in unreadable.items()
    ]
    kept = [finding.scored.episode.id for finding in findings if not finding.reason]
    with staged(output_dir, last=CURATION_FILE) as scratch:
        write_table(scratch / CURATION_FILE, unread + rows, always=["reason"])
        listed = sorted(map(int, kept)) if is_lerobot else sorted(kept)
        (scratch / EPISODES_FILE).write_text(json.dumps(listed, separators=(",", ":")))

    reasons = format_counts(row["reason"] for row in unread + rows if not row["keep"])
    console.print(f"\nKeep {len(kept)} of {len(unread + rows)}. Drop: {reasons or 'none'}.")
    if unjudged := [finding.scored.grade for finding in findings if finding.is_unjudged]:
        console.print(f"{len(unjudged)} are kept whole and unchecked, since they have no verdict.")
    for line in [*withheld_lines(unjudged), *note_lines([f.scored.grade for f in findings])]:
        console.print(line)
    console.print(f"Wrote {output_dir / CURATION_FILE}, with the worst first, and {EPISODES_FILE}.")
    if is_lerobot and kept:
        listing = shlex.quote(str(output_dir / EPISODES_FILE))
        console.print(f'To train on those: lerobot-train --dataset.episodes="$(cat {listing})" ...')


def _row(finding: Finding, rank: int) -> dict[str, Any]:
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
