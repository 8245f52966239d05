"""Give the progress of one video, or of every episode of a dataset, as a table and a plot.

With no --judge it uses the bundled general judge, which needs no training.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from densejudge.command import console, new_parser, run
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.eval.rollouts.reading import with_instruction
from densejudge.eval.scoring.curves import ScoredEpisode, score_episodes
from densejudge.eval.scoring.opening import open_judge
from densejudge.eval.scoring.pictures import (
    MAX_PLOTTED,
    Explained,
    write_clip,
    write_ends,
    write_plot,
)
from densejudge.eval.scoring.settings import ThresholdSettings
from densejudge.eval.scoring.summary import (
    UNSHOWN_NOTES,
    note_lines,
    why_no_verdict,
    withheld_lines,
)
from densejudge.folders import new_run_folder, require_unused
from densejudge.models.judge import Judge
from densejudge.models.notes import NoteKind
from densejudge.outputs import (
    CLIPS_FOLDER,
    ENDS_FILE,
    PLOT_FILE,
    PROGRESS_FILE,
    SCORE_OUTPUTS,
    VERDICTS_FILE,
)
from densejudge.staging import staged

_MAX_PRINTED = 10


class ScoreSettings(ThresholdSettings):
    judge: str = "general"
    """A run's folder, a Hub id, an untuned backbone or a server's address. By default `general`."""
    instruction: str | None = None
    """The task, in place of the episodes' own."""
    rate: PositiveFloat = 5
    """How many frames are judged for each second. By default 5."""
    clip: bool = False
    """Also write each episode as a video, with its curve drawn in."""
    threads: PositiveInt | None = None
    """CPU threads. By default all cores."""


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("path", metavar="PATH", help="A video, or recordings in any format.")
    ScoreSettings.add_flags(parser)
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)
    settings = ScoreSettings.taken_from(vars(args))
    output_dir = args.output_dir or new_run_folder("score", [args.path])
    require_unused(output_dir, SCORE_OUTPUTS)

    read = ReadSettings.taken_from(vars(args)).read([args.path])
    for note in read.notes:
        console.print(f"Note: {note}")
    episodes = with_instruction(read, settings.instruction)
    judge, episodes = open_judge(
        settings.judge, episodes, settings.threads, settings.success_threshold
    )
    scored, refused = score_episodes(judge, episodes, settings.rate)

    _print_summary(scored, skipped=len(read.skipped) + len(refused))
    explained = _explained(judge, scored)
    _write(scored, explained, output_dir, with_clips=settings.clip)
    written = [str(output_dir / PROGRESS_FILE), VERDICTS_FILE, PLOT_FILE]
    if len(scored) > MAX_PLOTTED:
        written[-1] += f" (the first {MAX_PLOTTED} episodes)"
    if explained:
        written.append(f"{ENDS_FILE} (each end beside the nearest good one)")
    if settings.clip:
        written.append(f"{CLIPS_FOLDER}/")
    console.print(f"Wrote {', '.join(written[:-1])} and {written[-1]}.")


def _explained(judge: Judge, scored: Sequence[ScoredEpisode]) -> Explained:
    """For a judge with examples, as many episodes as fit a picture. Those that fail come first."""
    shown = sorted(scored, key=lambda result: result.grade.success is True)[:MAX_PLOTTED]
    return [(result, why) for result in shown if (why := judge.explain(result.episode))]


def _write(
    scored: Sequence[ScoredEpisode], explained: Explained, output_dir: Path, *, with_clips: bool
) -> None:
    """All of the files or none, so that the same command can be run again if this is cut off."""
    with staged(output_dir, last=PROGRESS_FILE) as scratch:
        rows = [row for result in scored for row in _progress_rows(result)]
        write_table(scratch / PROGRESS_FILE, rows)
        verdicts = list(map(_verdict_row, scored))
        write_table(scratch / VERDICTS_FILE, verdicts, always=["success", "withheld"])
        write_plot(scored, scratch / PLOT_FILE)
        if explained:
            write_ends(explained, scratch / ENDS_FILE)
        if with_clips:
            (scratch / CLIPS_FOLDER).mkdir()
            for result, name in zip(scored, _file_names(scored), strict=True):
                write_clip(result, scratch / CLIPS_FOLDER / f"{name}.mp4")


def _progress_rows(scored: ScoredEpisode) -> Iterator[dict[str, Any]]:
    columns = (scored.frames, scored.seconds, scored.progress, scored.p_success)
    for frame, *values in zip(*(column.tolist() for column in columns), strict=True):
        names = ("episode", "frame", "seconds", "progress", "p_success")
        yield dict(zip(names, [scored.episode.id, frame, *map(_rounded, values)], strict=True))


def _verdict_row(scored: ScoredEpisode) -> dict[str, Any]:
    grade = scored.grade
    return {
        "episode": scored.episode.id,
        "success": grade.success,
        "withheld": grade.withheld,
        "p_success": _rounded(scored.p_success[-1]),
        "threshold": None if grade.success is None else _rounded(scored.threshold),
        "final_progress": _rounded(scored.progress[-1]),
        "familiar": grade.familiar,
        "why_no_verdict": why_no_verdict(grade) if grade.success is None else None,
        "notes": "; ".join(note for note in grade.notes if note.kind not in UNSHOWN_NOTES),
    }


def _rounded(value: float) -> float | None:
    return None if isnan(value) else round(float(value), 6)


def _file_names(scored: Sequence[ScoredEpisode]) -> list[str]:
    """Each episode's id as a file name, with its place added where two would be the same."""
    names = [re.sub(r"[^\w-]+", "_", result.episode.id)[-60:] for result in scored]
    counts = Counter(map(str.casefold, names))
    return [f"{n}.{at}" if counts[n.casefold()] > 1 else n for at, n in enumerate(names)]


def _print_summary(scored: Sequence[ScoredEpisode], skipped: int) -> None:
    for result in scored[:_MAX_PRINTED]:
        ending = f"ends at progress {result.progress[-1]:.2f}"
        console.print(f"{result.episode.id}: {ending}; {_describe_verdict(result)}.")
    grades = [result.grade for result in scored]
    verdicts = Counter(grade.success for grade in grades)
    counts = f"{verdicts[None]} with no verdict"
    if verdicts[None] < len(grades):
        counts = f"{verdicts[True]} passed, {verdicts[False]} failed, {counts}"
    console.print(f"Scored {len(scored)}: {counts}. Skipped: {skipped}.")
    for line in [*withheld_lines(grades), *note_lines(grades)]:
        console.print(line)


def _describe_verdict(scored: ScoredEpisode) -> str:
    grade = scored.grade
    if grade.withheld:
        return f"{scored.verdict} ({grade.withheld.replace('_', ' ')})"
    if grade.success is None:
        return scored.verdict
    if grade.has_note(NoteKind.STILL):
        return f"{scored.verdict}, since nothing moves"
    return (
        f"{scored.verdict}, with a chance of {scored.p_success[-1]:.2f} against a threshold of "
        f"{scored.threshold:.2f}"
    )


if __name__ == "__main__":
    run(main)
