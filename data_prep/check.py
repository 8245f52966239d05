"""Say what a dataset holds and what is wrong with it. Exits with 1 if anything is."""

import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from rich.table import Table
from tqdm import tqdm

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.causes import describe_causes
from densejudge.data_prep.episodes.contact_sheet import draw_contact_sheet
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.pictures import Pictures
from densejudge.data_prep.episodes.splits import split_episodes
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.data_prep.episodes.summary import (
    data_warnings,
    describe,
    describe_outcomes,
    require_instructions,
)
from densejudge.data_prep.episodes.targets import assume_demonstrations, require_outcomes
from densejudge.data_prep.episodes.views import with_unusual_view
from densejudge.data_prep.readers import MAX_SKIPS_LOGGED
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.label_form import write_label_form
from densejudge.errors import UserError
from densejudge.folders import new_run_folder, require_writable

SHEET_FILE, FORM_FILE = "contact_sheet.png", "labels_to_fill_in.csv"


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="A folder, manifest or Hub id.")
    parser.add_argument(
        "--decode", action="store_true", help="Check every frame, not only the ends (slower)."
    )
    parser.add_argument(
        "--output_dir", help="Where the contact sheet goes. By default a new folder under runs/."
    )
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)

    folder = _output_folder(args.output_dir, args.paths)
    settings = ReadSettings.taken_from(vars(args))
    episodes = settings.read(args.paths)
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

    errors, undecodable = len(episodes.skipped), set()
    for id, cause in list(episodes.skipped.items())[MAX_SKIPS_LOGGED:]:  # reading named the rest
        console.print(f"Skipped episode {id}: {cause}", style="yellow")
    for episode in episodes if args.decode else ():
        if error_message := _first_decoding_error(episode):
            console.print(f"Episode {episode.id} cannot be used: {error_message}", style="red")
            errors += 1
            undecodable.add(episode)
    decodable = [episode for episode in episodes if episode not in undecodable]
    errors += _check_pictures(decodable, every_frame=args.decode)

    trainable = assume_demonstrations(episodes)
    console.print(describe_outcomes(trainable))
    if causes := describe_causes(episodes):
        console.print(causes)
    for requirement in (require_instructions, require_outcomes, _try_split):
        try:
            requirement(trainable)
        except UserError as error:
            console.print(f"Not ready for training. {error}", style="yellow")
            if folder and requirement is not _try_split:
                _offer_label_form(folder, episodes, args.paths, settings)
            break
    if folder:
        _write_contact_sheet(folder, trainable)
    console.print(f"{errors} of {len(episodes) + len(episodes.skipped)} episodes have faults.")
    if errors:
        sys.exit(1)


def _check_pictures(episodes: Sequence[Episode], *, every_frame: bool) -> int:
    """Name the episodes with broken pictures. Returns how many cannot show their outcome."""
    faults, trimmed = 0, []
    for episode in tqdm(episodes, desc="Checking pictures", leave=False, disable=None):
        try:
            pictures = Pictures(episode)
            fault, notes = pictures.describe_end_fault(), [pictures.describe_stray_frames()]
            trimmed.append(pictures.trimmed)
            if every_frame and not fault:
                notes.append(pictures.describe_broken_frames())
            if not fault and pictures.is_still:
                notes.append("nothing moves in it")
        except UserError as error:
            fault, notes = str(error).removesuffix("."), []
        if fault:
            console.print(f"Episode {episode.id} cannot show its outcome: {fault}.", style="red")
            faults += 1
        for note in filter(None, notes):
            console.print(f"Note: Episode {episode.id}: {note}.")
    if unusual := with_unusual_view(trimmed):
        console.print(
            f"Note: The main camera of {len(unusual)} episode(s) is unlike that of the rest: "
            f"{', '.join(episode.id for episode in unusual)}. If cameras were swapped or moved, "
            "correct those episodes, or leave them out with --episodes.",
            style="yellow",
        )
    return faults


def _output_folder(asked: str | None, paths: Sequence[str]) -> Path | None:
    """None if no folder was asked for and the usual one cannot be used."""
    folder = Path(asked).expanduser() if asked else new_run_folder("check", paths)
    try:
        for path in paths:
            if folder.resolve().is_relative_to(Path(path).expanduser().resolve()):
                raise UserError(
                    f"{folder}: it is inside the recordings at {path}, where nothing is written. "
                    "Give an --output_dir outside them."
                )
        require_writable(folder)
    except UserError as error:
        if asked:
            raise
        console.print(f"Note: There is no contact sheet. {error}")
        return None
    return folder


def _write_contact_sheet(folder: Path, episodes: Sequence[Episode]) -> None:
    sheet = draw_contact_sheet(episodes)
    folder.mkdir(parents=True, exist_ok=True)
    sheet.image.save(folder / SHEET_FILE)
    console.print(f"Contact sheet of {sheet.shown} episode(s): {folder / SHEET_FILE}")
    if sheet.lacks_font:
        console.print(
            "Note: The sheet shows a box for each character that no installed font has. For "
            "Chinese, Japanese and Korean on Debian or Ubuntu: sudo apt install fonts-noto-cjk"
        )


def _offer_label_form(
    folder: Path, episodes: Sequence[Episode], paths: Sequence[str], settings: ReadSettings
) -> None:
    """Write a table that works for any kind of path, and print the flags that read it."""
    # An earlier table may have been filled in, and is never written over.
    forms = (folder / (FORM_FILE if n == 1 else f"{n}_{FORM_FILE}") for n in count(1))
    form = next(path for path in forms if not path.exists())
    folder.mkdir(parents=True, exist_ok=True)
    write_label_form(form, episodes)
    words = [*settings.as_flags(without={"labels", "columns", "score_scale"}), "--labels", form]
    console.print(f"A table with a row for each episode is ready to be filled in: {form}")
    console.print(f"Then check again with: {shlex.join(map(str, [*paths, *words]))}")


def _try_split(episodes: Sequence[Episode]) -> None:
    split = split_episodes(episodes, validation_share=0.15, test_share=0.15, seed=0)
    for cause, number in Counter(split.left_out.values()).items():
        console.print(f"Note: Training leaves out {number:,} episode(s) for this cause: {cause}.")


def _first_decoding_error(episode: Episode) -> str | None:
    try:
        for camera, stream in episode.streams.items():
            if len({frame.shape for frame in read_in_order(stream, range(len(episode)))}) > 1:
                return f"the images of {camera} differ in size. Scale them to one."
    except UserError as error:
        return str(error)
    return None


if __name__ == "__main__":
    run(main)
