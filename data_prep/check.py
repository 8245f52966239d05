"""Say what a dataset holds and what is wrong with it. Exits with 1 if anything is."""

import sys
from collections import Counter
from collections.abc import Sequence

from rich.table import Table

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import split_episodes
from densejudge.data_prep.episodes.summary import (
    data_warnings,
    describe,
    describe_outcomes,
    require_instructions,
)
from densejudge.data_prep.episodes.targets import assume_demonstrations, require_outcomes
from densejudge.data_prep.readers import MAX_SKIPS_LOGGED
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError

FRAMES_AT_ONCE = 128


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="A folder, manifest or Hub id.")
    parser.add_argument(
        "--decode", action="store_true", help="Decode every frame, not just the first (slower)."
    )
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)

    episodes = ReadSettings.taken_from(vars(args)).read(args.paths)
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for path, format in episodes.formats.items():
        table.add_row("Data", f"{path} ({format})")
    for name, description in describe(episodes).items():
        table.add_row(name, description)
    console.print(table)
    for note in [*episodes.notes, *data_warnings(episodes)]:
        console.print(f"Note: {note}")

    errors = len(episodes.skipped)
    for id, cause in list(episodes.skipped.items())[MAX_SKIPS_LOGGED:]:  # reading named the rest
        console.print(f"Skipped episode {id}: {cause}", style="yellow")
    for episode in episodes if args.decode else ():
        if error_message := _first_decoding_error(episode):
            console.print(f"Episode {episode.id} cannot be used: {error_message}", style="red")
            errors += 1

    trainable = assume_demonstrations(episodes)
    console.print(describe_outcomes(trainable))
    for requirement in (require_instructions, require_outcomes, _try_split):
        try:
            requirement(trainable)
        except UserError as error:
            console.print(f"Not ready for training. {error}", style="yellow")
            break
    console.print(f"{errors} of {len(episodes) + len(episodes.skipped)} episodes have faults.")
    if errors:
        sys.exit(1)


def _try_split(episodes: Sequence[Episode]) -> None:
    split = split_episodes(episodes, validation_share=0.15, test_share=0.15, seed=0)
    for cause, count in Counter(split.left_out.values()).items():
        console.print(f"Note: Training leaves out {count:,} episode(s) for this cause: {cause}.")


def _first_decoding_error(episode: Episode) -> str | None:
    frames = range(len(episode))
    try:
        for camera in episode.cameras:
            for start in frames[::FRAMES_AT_ONCE]:
                episode.frames(frames[start : start + FRAMES_AT_ONCE], camera)
    except UserError as error:
        return str(error)
    return None


if __name__ == "__main__":
    run(main)
