"""Open the recordings that a reader found, and account for those that cannot be opened."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import overload

from tqdm.auto import tqdm

from densejudge.data_prep.episodes.cameras import find_camera, main_first
from densejudge.data_prep.episodes.episode import Episode, Origin
from densejudge.data_prep.readers import roboreward
from densejudge.data_prep.readers.listing import printable
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError

# In these formats no two episodes share an open file, so threads can open them side by side.
_OPENED_IN_THREADS = (roboreward.FORMAT, "manifest", "videos")
_MAX_THREADS = 8


@dataclass(repr=False)
class Episodes(Sequence[Episode]):
    """The episodes that could be read, and an account of all that could not."""

    usable: list[Episode] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # id -> cause
    # What is known of the skipped, and of those with no video if none was needed.
    unopened: list[tuple[Recording, Origin]] = field(default_factory=list)
    formats: dict[str, str] = field(default_factory=dict)  # path -> format
    notes: list[str] = field(default_factory=list)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        return self.usable[index]

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.usable)

    def __len__(self) -> int:
        return len(self.usable)

    def __repr__(self) -> str:
        return f"Episodes({len(self)} usable, {len(self.skipped)} skipped)"


def open_all(
    found: Found, origin: Origin, asked: Sequence[str] | None, need_video: bool, into: Episodes
) -> None:
    every_camera = list(dict.fromkeys(name for r in found.recordings for name in r.cameras))
    chosen = [find_camera(name, every_camera, origin.path) for name in asked or ()]

    def open_one(recording: Recording) -> Episode | str | None:
        """The episode, or why it cannot be read. None if it has no video, and needs none."""
        if recording.is_unfilmed and not need_video:
            return None
        cameras = [name for name in chosen if name in recording.cameras]
        if chosen and cameras[:1] != chosen[:1] and recording.fault is None:
            return f"{origin.path}: it has no camera {chosen[0]}. Restore its video."
        try:
            return recording.open(cameras or main_first(recording.cameras), origin)
        except UserError as error:
            return str(error)

    episodes, skipped = [], {}
    threads = min(_MAX_THREADS, (os.cpu_count() or 1) // 2)
    with ThreadPoolExecutor(max(1, threads)) as pool:
        each = pool.map if threads > 1 and found.format in _OPENED_IN_THREADS else map
        shown = tqdm(found.recordings, "Opening episodes", leave=False, disable=None, delay=2)
        for recording, opened in zip(shown, each(open_one, found.recordings), strict=True):
            if isinstance(opened, Episode):
                episodes.append(opened)
                continue
            into.unopened.append((recording, origin))
            if opened is not None:
                skipped[recording.id] = opened
    if not episodes and need_video:
        raise UserError(
            f"{origin.path}: none of its {len(skipped)} episode(s) can be read. The first: "
            f"{next(iter(skipped.values()))}"
        )
    if uneven := [e.id for e in episodes if len({*map(len, e.streams.values())}) > 1]:
        found.notes.append(
            f"{len(uneven)} episode(s), such as {uneven[0]}, have cameras a few frames apart in "
            "length, and end with the shortest."
        )
    into.usable += episodes
    into.skipped |= skipped
    into.formats[origin.path] = found.format
    into.notes += [f"{origin.path}: {printable(note)}" for note in found.notes]
