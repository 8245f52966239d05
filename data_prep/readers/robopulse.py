"""RoboPulse: pairs of states, and which of the two is further along."""

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from densejudge.data_prep.episodes.episode import Episode, Origin
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, decode_image, digest
from densejudge.data_prep.tables.rows import Row, read_rows
from densejudge.errors import UserError
from densejudge.hub import local_path

PUBLISHED_ID = "yuheng2000/RoboPulse"
PUBLISHED_REVISION = "c3b2f7c6a692e8dd157d9f8416d4b89723dae497"
HOPS = ("small", "medium", "large")

_ROWS_FILE, _ARCHIVE = "RoboPulse.json", "images.zip"
_CAMERAS = ("front", "left_wrist", "right_wrist")


@dataclass(frozen=True)
class Pair:
    id: str
    source: str
    hop: str | None
    forward: bool  # AFTER is further along than BEFORE
    before: Episode  # [start, BEFORE]
    after: Episode  # [start, AFTER]


@dataclass(frozen=True)
class RoboPulse:
    name: str
    pairs: list[Pair]
    dropped: dict[str, str]  # row -> cause

    def subset(self, size: int) -> list[Pair]:
        """A fixed choice of rows, taken in turn from each source, hop size and direction."""
        taken: Counter[tuple[object, ...]] = Counter()
        turns = []
        for pair in sorted(self.pairs, key=lambda pair: digest(pair.id.encode())):
            stratum = (pair.source, pair.hop, pair.forward)
            taken[stratum] += 1
            turns.append((taken[stratum], pair))
        return [pair for _, pair in sorted(turns, key=lambda turn: turn[0])[:size]]


def locate_robopulse(path: str) -> Path:
    revision = PUBLISHED_REVISION if path == PUBLISHED_ID else None
    return local_path(path, "dataset", revision=revision, only=[_ROWS_FILE, _ARCHIVE])


def read_robopulse(path: str = PUBLISHED_ID) -> RoboPulse:
    place = locate_robopulse(path)
    rows_file = place / _ROWS_FILE if place.is_dir() else place
    rows = read_rows(rows_file)
    images = _Images(rows_file.parent)
    pairs, dropped = [], {}
    for row in rows:
        try:
            pairs.append(_pair(row, images, Origin(path, cameras_chosen=True)))
        except UserError as error:
            dropped[row.place] = str(error)
    if not pairs:
        raise UserError(next(iter(dropped.values()), f"{rows_file}: it has no rows. Restore it."))
    return RoboPulse(
        rows_file.resolve().parent.name if Path(path).exists() else path, pairs, dropped
    )


class _Images:
    """Images are read from the archive where it lies, or from the folder it was unpacked to."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.archive = folder, None
        try:
            if (folder / _ARCHIVE).exists():
                self.archive = zipfile.ZipFile(folder / _ARCHIVE)
        except zipfile.BadZipFile:
            raise UserError(f"{folder / _ARCHIVE}: it is broken. Download it again.") from None
        if self.archive is None and not (folder / "images").is_dir():
            raise UserError(f"{folder}: it has neither {_ARCHIVE} nor images/. Download either.")

    def load(self, name: str) -> Pixels:
        if self.archive is None:
            return decode_image(self.folder / name, self.folder / name)
        where = f"{self.folder / _ARCHIVE}, {name}"
        try:
            return decode_image(self.archive.read(name), where)
        except (KeyError, zipfile.BadZipFile):
            raise UserError(f"{where}: it is missing or broken. Download it again.") from None

    def frames(self, names: Sequence[str], indices: Sequence[int]) -> list[Pixels]:
        return [self.load(names[index]) for index in indices]


def _pair(row: Row, images: _Images, origin: Origin) -> Pair:
    try:
        paths = [PurePosixPath(name) for name in row.cells["image"]]
        answer = re.search(r"<score>\s*([+-]?[\d.]+)", row.cells["conversations"][1]["value"])
        hop = float(answer[1]) if answer else 0.0
    except (KeyError, IndexError, TypeError, ValueError):
        paths, hop = [], 0.0
    instruction = row.text("task")
    if len(paths) != 8 or not hop or instruction is None:
        raise UserError(f"{row.where}: it needs a task, 8 images and a <score> of +1 or -1.")
    if any(path.is_absolute() or ".." in path.parts for path in paths):
        raise UserError(f"{row.where}: its images must lie inside the benchmark's folder.")
    start, goal, *states = map(str, paths)
    id = row.text("id") or row.where

    def episode(name: str, state: Sequence[str]) -> Episode:
        # Only the front camera has a start image, so a wrist camera shows its state twice.
        firsts = [start, *state[1:]]
        return Episode(
            id=f"{id}/{name}",
            instruction=instruction,
            task=instruction,
            fps=1.0,
            streams={
                camera: LazyStream(2, partial(images.frames, names))
                for camera, *names in zip(_CAMERAS, firsts, state, strict=True)
            },
            origin=origin,
            load_goal=partial(images.load, goal),
        )

    return Pair(
        id=id,
        source=row.text("image_dataset") or "unknown",
        hop=row.choice("hop_category", {hop: hop for hop in HOPS}, "small, medium or large"),
        forward=hop > 0,
        before=episode("before", states[:3]),
        after=episode("after", states[3:]),
    )
