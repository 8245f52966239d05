"""RoboPulse: pairs of states, and which of the two is further along."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode, Origin
from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.readers.benchmarks.pairs import CAMERAS
from densejudge.data_prep.readers.files.images import ARCHIVE, ImageFiles, ImageStore, inner_path
from densejudge.data_prep.tables.rows import Row, read_rows
from densejudge.errors import UserError
from densejudge.hub import local_path
from densejudge.limits import check_instruction

PUBLISHED_ID = "yuheng2000/RoboPulse"
PUBLISHED_REVISION = "c3b2f7c6a692e8dd157d9f8416d4b89723dae497"
HOPS = ("small", "medium", "large")

_ROWS_FILE = "RoboPulse.json"


@dataclass(frozen=True)
class Pair:
    id: str
    source: str
    hop: str | None
    forward: bool  # AFTER is further along than BEFORE
    before: Episode  # [start, BEFORE]
    after: Episode  # [start, AFTER]
    fingerprint: Callable[[], str]  # that of pair records with the same reference images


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
    return local_path(path, "dataset", revision=revision, only=[_ROWS_FILE, ARCHIVE])


def read_robopulse(path: str = PUBLISHED_ID) -> RoboPulse:
    place = locate_robopulse(path)
    rows_file = place / _ROWS_FILE if place.is_dir() else place
    rows = read_rows(rows_file)
    images = ImageStore.at(rows_file.parent)
    if not images.zipped and not (images.folder / "images").is_dir():
        raise UserError(f"{images.folder}: it has neither {ARCHIVE} nor images/. Download either.")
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


def _pair(row: Row, images: ImageStore, origin: Origin) -> Pair:
    try:
        paths = [inner_path(name, row.where) for name in row.cells["image"]]
        answer = re.search(r"<score>\s*([+-]?[\d.]+)", row.cells["conversations"][1]["value"])
        hop = float(answer[1]) if answer else 0.0
    except (KeyError, IndexError, TypeError, ValueError):
        paths, hop = [], 0.0
    instruction = row.instruction("task")
    if len(paths) != 8 or not hop or instruction is None:
        raise UserError(f"{row.where}: it needs a task, 8 images and a <score> of +1 or -1.")
    check_instruction(instruction, row.where)
    start, goal, *states = paths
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
                camera: ImageFiles(images, names)
                for camera, *names in zip(CAMERAS, firsts, state, strict=True)
            },
            origin=origin,
            load_goal=partial(images.load, goal),
            is_excerpt=True,
        )

    return Pair(
        id=id,
        source=row.text("image_dataset") or "unknown",
        hop=row.choice("hop_category", {hop: hop for hop in HOPS}, "small, medium or large"),
        forward=hop > 0,
        before=episode("before", states[:3]),
        after=episode("after", states[3:]),
        fingerprint=partial(images.fingerprint, start, goal),
    )
