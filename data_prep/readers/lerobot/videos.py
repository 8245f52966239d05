"""Check one camera's video files against the episodes that the metadata puts in them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, count, takewhile
from pathlib import Path

from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.lerobot.meta import Entry
from densejudge.data_prep.readers.lerobot.spans import (
    Claim,
    Placement,
    fills,
    overlaps,
    place_in_file,
    take_rows,
)
from densejudge.errors import UserError

MOVED = "are in another video than meta/episodes says, and are found by their lengths"


class SeparateVideos:
    """A camera of v2.0 or v2.1, which has a file for each episode."""

    def __init__(self, key: str, entries: Sequence[Entry], fps: float) -> None:
        self.key, self.entries, self.fps = key, entries, fps

    def place(self, entry: Entry) -> Placement:
        video = Video.open(entry.videos[self.key][0])
        if len(video) > entry.length:
            for other, frames in self._mismatched:
                if other is not entry and (other.length == len(video) or frames == entry.length):
                    return Placement(
                        fault=f"{video.path}: it has {len(video)} frames for this episode's "
                        f"{entry.length} rows, and episode {other.index} has {frames} for "
                        f"{other.length}, so the files may be misnumbered. Rename or restore them."
                    )
        return take_rows(video, video.numbers, entry.length, self.fps)

    @cached_property
    def _mismatched(self) -> list[tuple[Entry, int]]:
        """The episodes whose video differs from them in length, with its number of frames."""
        found = []
        for entry in self.entries:
            with suppress(UserError):
                found.append((entry, len(Video.open(entry.videos[self.key][0]))))
        # Some recorders add the same frame or two to every video, which misnumbering does not do.
        if len({frames - entry.length for entry, frames in found}) == 1:
            return []
        return [(entry, frames) for entry, frames in found if frames != entry.length]


class SharedVideos:
    """A camera of v3.0, whose files each hold many episodes."""

    def __init__(
        self,
        key: str,
        entries: Sequence[Entry],
        fps: float,
        files: Sequence[Path],
        unlisted: Callable[[], Mapping[int, int]],
    ) -> None:
        """`files` are all on disk, in order. `unlisted` gives the rows of unlisted episodes."""
        self.fps, self.files, self.unlisted = fps, files, unlisted
        self.listed: dict[Path, list[Claim]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: entry.index):
            path, span = entry.videos.get(key, (None, None))
            if path is not None and span is not None and entry.length > 0:
                self.listed[path].append(Claim(entry.index, entry.length, span))
        self._videos: dict[Path, Video] = {}
        self._faults: dict[Path, str] = {}

    def place(self, entry: Entry) -> Placement:
        return self._placements[entry.index]

    @cached_property
    def _placements(self) -> dict[int, Placement]:
        listed_in = {c.episode: path for path, claims in self.listed.items() for c in claims}
        files, doubted = self._files_of_episodes(listed_in)
        by_file: dict[Path, list[Claim]] = defaultdict(list)
        for claim in self._claims:
            if claim.episode in files:
                by_file[files[claim.episode]].append(claim)
        placed: dict[int, Placement] = {}
        for path, claims in by_file.items():
            if (video := self._open(path)) is None:
                placed |= {claim.episode: Placement(fault=self._faults[path]) for claim in claims}
                continue
            later = () if fills(claims, video, self.fps) else self._unlisted_after(claims[-1])
            placed |= place_in_file(claims, video, self.fps, later)
        for episode, path in listed_in.items():
            if episode in doubted:
                placed[episode] = Placement(
                    fault=f"{path}: meta/episodes puts this episode here, but the lengths of the "
                    "videos allow another file, so its frames may be another episode's. Correct "
                    "its file_index, and number the videos in the order of their episodes."
                )
            elif files[episode] != path:
                placed[episode] = replace(placed[episode], note=MOVED)
        return placed

    @cached_property
    def _claims(self) -> list[Claim]:
        every = (claim for claims in self.listed.values() for claim in claims)
        return sorted(every, key=lambda claim: claim.episode)

    def _files_of_episodes(self, listed_in: dict[int, Path]) -> tuple[dict[int, Path], set[int]]:
        """The file that holds each episode, and the episodes for which that is in doubt."""
        filled = {path for path, claims in self.listed.items() if self._fits(claims, path)}
        order = [listed_in[claim.episode] for claim in self._claims]
        if len(filled) == len(self.listed) and order == sorted(order):
            return listed_in, set()
        if counted := self._counted_through_files():
            return counted, {
                e for e, path in listed_in.items() if path in filled and counted[e] != path
            }
        return self._matched_by_length(listed_in, filled)

    def _counted_through_files(self) -> dict[int, Path] | None:
        """Each episode's file, if the episodes in order fill the files in order exactly."""
        claims, found = iter(self._claims), {}
        for path in self.files:
            if (video := self._open(path)) is None:
                return None
            left = len(video)
            while left > 0 and (claim := next(claims, None)):
                found[claim.episode] = path
                left -= claim.length
            if left:
                return None
        return None if next(claims, None) else found

    def _matched_by_length(
        self, listed_in: dict[int, Path], filled: set[Path]
    ) -> tuple[dict[int, Path], set[int]]:
        """Move each run of episodes that does not fit its file to the only one that it fits."""
        free = [path for path in self.files if path not in filled]
        runs = [
            run
            for path, claims in self.listed.items()
            if path not in filled
            for run in self._runs(claims)
        ]
        fitting = [[path for path in free if self._fits(run, path)] for run in runs]
        wanted = Counter(path for paths in fitting for path in paths)
        files, doubted = dict(listed_in), set[int]()
        for run, paths in zip(runs, fitting, strict=True):
            episodes = [claim.episode for claim in run]
            if len(paths) == 1 and wanted[paths[0]] == 1:
                files |= dict.fromkeys(episodes, paths[0])
            elif paths or wanted[listed_in[episodes[0]]]:
                doubted.update(episodes)
                files = {e: path for e, path in files.items() if e not in doubted}
        # Once an index is known to be stale, a fit may be chance if an unlisted file fits too.
        unlisted = [path for path in free if path not in self.listed] if runs else []
        for path in filled:
            if any(self._fits(self.listed[path], other) for other in unlisted):
                doubted.update(claim.episode for claim in self.listed[path])
        return files, doubted

    def _runs(self, claims: list[Claim]) -> list[list[Claim]]:
        """The claims on one file, split wherever the times start again, as after a merge."""
        if not overlaps(claims, self.fps):
            return [claims]
        runs: list[list[Claim]] = []
        for claim in claims:
            if not runs or claim.span.from_timestamp < 0.5 / self.fps:
                runs.append([])
            runs[-1].append(claim)
        return runs

    def _fits(self, claims: Sequence[Claim], path: Path) -> bool:
        video = self._open(path)
        return video is not None and fills(claims, video, self.fps)

    def _unlisted_after(self, last: Claim) -> list[int]:
        rows = self.unlisted()
        following = takewhile(rows.__contains__, count(last.episode + 1))
        return list(accumulate(rows[episode] for episode in following))

    def _open(self, path: Path) -> Video | None:
        if path not in self._videos and path not in self._faults:
            try:
                self._videos[path] = Video.open(path, packed=True)
            except UserError as error:
                self._faults[path] = str(error)
        return self._videos.get(path)
