"""Exact frames from a video file.

Frame i is the one with the i-th smallest presentation time. The times are listed once, so a
variable frame rate or B-frames cannot shift an index.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from densejudge.data_prep.episodes.packets import (
    FrameIndex,
    broken_video_error,
    index_frames,
    open_container,
)
from densejudge.data_prep.episodes.streams import Pixels, digest
from densejudge.limits import check_frame_size

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v"})


@dataclass(frozen=True, eq=False)
class Video:
    """A run of consecutive frames in a file: all of them, or one episode's."""

    path: Path
    frame_index: FrameIndex  # of the whole file
    numbers: range  # these frames' positions in the index

    @classmethod
    def open(cls, path: Path, *, packed: bool = False) -> "Video":
        frame_index = index_frames(path, packed=packed)
        return cls(path, frame_index, range(len(frame_index.ticks)))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def fps(self) -> float:
        return self.frame_index.fps

    @property
    def seconds(self) -> NDArray[np.floating]:
        """When in the file each frame is shown."""
        ticks = self.frame_index.ticks[self.numbers.start : self.numbers.stop]
        return ticks * self.frame_index.seconds_per_tick

    def first(self, length: int) -> "Video":
        return replace(self, numbers=self.numbers[:length])

    def fingerprint(self) -> str:
        return digest(self.frame_index.checksums[self.numbers.start : self.numbers.stop].tobytes())

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        wanted = sorted(set(indices))
        found = dict(zip(wanted, self.read_in_order(wanted), strict=True))
        return [found[index] for index in indices]

    def read_in_order(self, indices: Sequence[int]) -> Iterator[Pixels]:
        wanted = [self.numbers[index] for index in indices]
        converter = VideoReformatter()  # PyAV's shared one has threads, which hang a forked worker
        with open_container(self.path) as container:
            # Threads that each hold a frame decode past the one asked for, for nothing.
            container.streams.video[0].thread_count = 1
            find = self._by_seeking if self.frame_index.seekable else _by_counting
            for number, frame in zip(wanted, find(container, wanted), strict=True):
                if frame is None or frame.is_corrupt:
                    raise broken_video_error(self.path, f"frame {number} does not decode")
                check_frame_size(frame.width, frame.height, self.path)
                # The size may change in mid-stream, as a video call's does.
                rgb = converter.reformat(frame, *self.frame_index.size, format="rgb24", threads=1)
                yield _upright(np.asarray(rgb.to_ndarray(), np.uint8), frame)

    def _by_seeking(
        self, container: InputContainer, numbers: Sequence[int]
    ) -> Iterator[av.VideoFrame | None]:
        key_ticks = self.frame_index.key_ticks
        frames: Iterator[av.VideoFrame] = iter(())
        reached: int | None = None
        for tick in self.frame_index.ticks[list(numbers)].tolist():
            key = int(np.searchsorted(key_ticks, tick, side="right")) - 1
            if reached is None or (key >= 0 and key_ticks[key] > reached):
                frames = self._decode_from(container, key, tick)
            frame = next((f for f in frames if f.pts is not None and f.pts >= tick), None)
            yield frame if frame is not None and frame.pts == tick else None
            reached = tick

    def _decode_from(
        self, container: InputContainer, key: int, tick: int
    ) -> Iterator[av.VideoFrame]:
        """Frames from a key frame at or before `tick`."""
        stream = container.streams.video[0]
        # Containers seek by decoding time, and can land one key frame late: then step back.
        nearest = self.frame_index.key_ticks[max(key - 1, 0) : key + 1][::-1]
        for start in [*nearest, min(self.frame_index.ticks[0], 0)]:
            container.seek(int(start), stream=stream)
            frames = container.decode(stream)
            first = next(frames, None)
            if first is not None and first.pts is not None and first.pts <= tick:
                return chain([first], frames)
        return iter(())


def _by_counting(
    container: InputContainer, numbers: Sequence[int]
) -> Iterator[av.VideoFrame | None]:
    """Slow, but exact where the times repeat or are guessed."""
    frames = enumerate(container.decode(video=0))
    for number in numbers:
        yield next((frame for at, frame in frames if at == number), None)


def _upright(pixels: Pixels, frame: av.VideoFrame) -> Pixels:
    # Not `frame.side_data`, whose cycle would keep each frame alive until a garbage collection.
    display = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if display is None:
        return pixels
    # FFmpeg gives a mirror image, such as a front camera's, as a turn. Its matrix tells them apart.
    mirrored = np.linalg.det(np.frombuffer(bytes(display), np.int32).reshape(3, 3)[:2, :2]) < 0
    return np.rot90(pixels[::-1] if mirrored else pixels, frame.rotation // 90)
