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
from densejudge.eval.scoring.pictures import MAX_PLOTTED, write_clip, write_plot
from densejudge.folders import new_run_folder, require_unused
from densejudge.settings import Settings
from densejudge.staging import staged

TABLE_FILE, PLOT_FILE, CLIPS_FOLDER = "progress.csv", "progress.png", "clips"
_MAX_PRINTED = 10


class ScoreSettings(Settings):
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
    output_dir = args.output_dir or new_run_folder("score")
    require_unused(output_dir, [TABLE_FILE, PLOT_FILE, CLIPS_FOLDER])

    read = ReadSettings.taken_from(vars(args)).read([args.path])
    for note in read.notes:
        console.print(f"Note: {note}")
    judge, episodes = open_judge(
        settings.judge, with_instruction(read, settings.instruction), settings.threads
    )
    scored, refused = score_episodes(judge, episodes, settings.rate)

    with staged(output_dir, last=TABLE_FILE) as scratch:
        write_table(scratch / TABLE_FILE, [row for own in scored for row in _rows(own)])
        write_plot(scored, scratch / PLOT_FILE)
    if settings.clip:
        with staged(output_dir / CLIPS_FOLDER) as scratch:
            for own, name in zip(scored, _file_names(scored), strict=True):
                write_clip(own, scratch / f"{name}.mp4")
    _print_summary(scored, skipped=len(read.skipped) + len(refused))
    plotted = f" (the first {MAX_PLOTTED} episodes)" * (len(scored) > MAX_PLOTTED)
    clips = f", with {CLIPS_FOLDER}/" * settings.clip
    console.print(f"Wrote {output_dir / TABLE_FILE} and {PLOT_FILE}{plotted}{clips}.")


def _rows(scored: ScoredEpisode) -> Iterator[dict[str, Any]]:
    columns = (scored.frames, scored.seconds, scored.progress, scored.p_success)
    for frame, *values in zip(*(column.tolist() for column in columns), strict=True):
        numbers = [None if isnan(value) else round(value, 6) for value in values]
        names = ("episode", "frame", "seconds", "progress", "p_success")
        yield dict(zip(names, [scored.episode.id, frame, *numbers], strict=True))


def _file_names(scored: Sequence[ScoredEpisode]) -> list[str]:
    """Each episode's id as a file name, with its place added where two would be the same."""
    names = [re.sub(r"[^\w-]+", "_", own.episode.id)[-60:] for own in scored]
    counts = Counter(map(str.casefold, names))
    return [f"{n}.{at}" if counts[n.casefold()] > 1 else n for at, n in enumerate(names)]


def _print_summary(scored: Sequence[ScoredEpisode], skipped: int) -> None:
    for own in scored[:_MAX_PRINTED]:
        console.print(
            f"{own.episode.id}: ends at progress {own.progress[-1]:.2f}; {own.verdict}, with a "
            f"chance of {own.p_success[-1]:.2f} against a threshold of {own.threshold:.2f}."
        )
    successes = sum(own.grade.success is True for own in scored)
    console.print(f"Scored {len(scored)}, of which {successes} pass. Skipped: {skipped}.")
    # A note's kind comes before its colon.
    notes = {note.partition(":")[0]: note for own in scored for note in own.grade.notes}
    counts = Counter(note.partition(":")[0] for own in scored for note in own.grade.notes)
    for kind, count in counts.items():
        if kind != "adapted":  # that one is about the score, which is not shown here
            console.print(f"Note, on {count} of {len(scored)}: {notes[kind]}.")


if __name__ == "__main__":
    run(main)
