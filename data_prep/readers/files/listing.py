"""List the files below a folder, and account for folders and names that cannot be read."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.outputs import is_own_output

# Such as the `._name.mp4` that macOS leaves, and the `~$labels.xlsx` of a workbook that is open.
HIDDEN = (".", "__MACOSX", "~$", "lost+found", "$RECYCLE.BIN", "System Volume Information")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    unreadable: list[Path] = field(default_factory=list)  # folders
    outputs: list[Path] = field(default_factory=list)  # folders that `score` or `curate` wrote


def list_files(root: Path) -> Listing:
    """Every file below `root`, in linked folders too, which `rglob` would pass over."""
    listing = Listing()

    def note_unreadable(error: OSError) -> None:
        listing.unreadable.append(Path(error.filename))

    for folder, inner, names in os.walk(root, onerror=note_unreadable, followlinks=True):
        here = Path(folder)
        if not os.access(here, os.X_OK):  # its names can be listed, but no file can be opened
            listing.unreadable.append(here)
            inner.clear()
            continue
        outputs = sorted(name for name in inner if is_own_output(here / name))
        listing.outputs += (here / name for name in outputs)
        inner[:] = sorted(
            name
            for name in inner
            if not (name.startswith(HIDDEN) or name in outputs or _links_back_up(here / name, root))
        )
        listing.files += filter(_may_be_data, (here / name for name in sorted(names)))
    return listing


def files_in(folder: Path) -> list[Path]:
    """The files that lie directly in a folder."""
    files = folder.iterdir() if folder.is_dir() else ()
    return sorted(file for file in files if _may_be_data(file) and file.is_file())


def unreadable_recordings(listing: Listing, root: Path) -> list[Recording]:
    """A skipped recording for each folder that cannot be read, so that it is named and counted."""
    return [
        Recording(
            id=f"{folder.relative_to(root).as_posix()}/",
            fault=f"{folder}: this folder cannot be read, so any episodes in it are missing. "
            "Give yourself permission to read it, or move it out.",
        )
        for folder in listing.unreadable
    ]


def printable(text: str) -> str:
    """The text, with `\\xe9` for each byte of a file's name that is not UTF-8."""
    return _SURROGATE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)


def skip_undecodable_text(found: Found, path: Path) -> None:
    """Skip each episode whose name or instruction is not UTF-8, since no table could hold it."""
    for recording in found.recordings:
        texts = [recording.instruction, recording.task or "", *(w.text for w in recording.wordings)]
        if name := next(filter(_SURROGATE.search, (recording.id, *recording.cameras)), None):
            recording.fault = f"{path}: the name {name} is not UTF-8. Rename it."
            recording.id, recording.cameras = printable(recording.id), {}
        elif any(map(_SURROGATE.search, texts)):
            shown = next(filter(_SURROGATE.search, texts))
            recording.fault = f"{path}: its instruction, {shown}, is not UTF-8. Save it as UTF-8."
        if recording.fault:
            recording.instruction, recording.wordings = printable(recording.instruction), ()
            recording.task = recording.task and printable(recording.task)
        recording.fault = recording.fault and printable(recording.fault)


def _may_be_data(file: Path) -> bool:
    return not file.name.startswith(HIDDEN) and not is_own_output(file)


def _links_back_up(folder: Path, root: Path) -> bool:
    if not folder.is_symlink():
        return False
    target = os.path.realpath(folder)
    above = (place.resolve() for place in folder.parents if place.is_relative_to(root))
    return any(place.is_relative_to(target) for place in above)
