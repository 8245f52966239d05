"""Exact frames from a video file.

Frame i is the one with the i-th smallest presentation time. The times are listed once, from the
packets and without decoding, so a variable frame rate or B-frames cannot shift an index.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from densejudge.data_prep.episodes.streams import Pixels, digest
from densejudge.errors import UserError

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v"})


@dataclass(frozen=True, eq=False)
class Video:
    """A run of consecutive frames in a file: all of them, or one episode's."""

    path: Path
    fps: float
    seconds_per_tick: float
    ticks: NDArray[np.int64]  # presentation time of each frame, ascending
    checksums: NDArray[np.uint32]  # of each frame's compressed bytes
    key_ticks: NDArray[np.int64]  # where in the whole file decoding can start

    @classmethod
    def open(cls, path: Path) -> "Video":
        with _container(path) as container:
            stream = container.streams.video[0]
            packets = [
                (packet.pts, zlib.crc32(packet), packet.is_keyframe, packet.is_discard)
                for packet in container.demux(stream)
                if packet.size and not packet.is_corrupt
            ]
            declared, time_base, rate = stream.frames, stream.time_base, stream.average_rate
            trimmed = any(discard for *_, discard in packets)
        # A trimmed file keeps frames that it never shows, so its count says nothing.
        if not packets or (len(packets) < declared and not trimmed and path.suffix != ".avi"):
            raise _broken(path, f"it ends after {len(packets)} of {declared} frames")
        if time_base is None or any(tick is None for tick, *_ in packets):
            raise _broken(path, "its frames have no times")
        ticks, checksums, is_key, hidden = np.array(sorted(packets), dtype=np.int64).T
        shown = hidden == 0
        span = float((ticks[-1] - ticks[0]) * time_base)
        return cls(
            path=path,
            fps=float(rate) if rate else (len(ticks) - 1) / span if span else 1.0,
            seconds_per_tick=float(time_base),
            ticks=ticks[shown],
            checksums=checksums[shown].astype(np.uint32),
            key_ticks=ticks[is_key == 1],
        )

    def cut(self, from_seconds: float, length: int) -> "Video":
        """The `length` frames that start at this time in the file."""
        seconds = self.ticks * self.seconds_per_tick
        start = int(np.searchsorted(seconds, from_seconds - 0.5 / self.fps))
        span = slice(start, start + length)
        if len(self.ticks[span]) < length:
            raise _broken(self.path, f"it has {len(self.ticks[span])} of {length} frames")
        return Video(
            self.path,
            self.fps,
            self.seconds_per_tick,
            self.ticks[span],
            self.checksums[span],
            self.key_ticks,
        )

    def __len__(self) -> int:
        return len(self.ticks)

    def fingerprint(self) -> str:
        return digest(self.checksums.tobytes())

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        found: dict[int, Pixels] = {}
        converter = VideoReformatter()  # PyAV's shared one has threads, which hang a forked worker
        with _container(self.path) as container:
            stream = container.streams.video[0]
            # Threads that each hold a frame decode past the one asked for, for nothing.
            stream.thread_count = 1
            frames: Iterator[av.VideoFrame] = iter(())
            reached: int | None = None
            for index in sorted(set(indices)):
                tick = int(self.ticks[index])
                key = int(np.searchsorted(self.key_ticks, tick, side="right")) - 1
                if reached is None or (key >= 0 and self.key_ticks[key] > reached):
                    frames = self._decode_from(container, key, tick)
                frame = next((f for f in frames if f.pts is not None and f.pts >= tick), None)
                if frame is None or frame.pts != tick or frame.is_corrupt:
                    raise _broken(self.path, f"frame {index} does not decode")
                pixels = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                found[index] = np.rot90(pixels, frame.rotation // 90)
                reached = tick
        return [found[index] for index in indices]

    def _decode_from(
        self, container: InputContainer, key: int, tick: int
    ) -> Iterator[av.VideoFrame]:
        """Frames from a key frame at or before `tick`."""
        stream = container.streams.video[0]
        # Containers seek by decoding time, and can land one key frame late: then step back.
        for start in [*self.key_ticks[max(key - 1, 0) : key + 1][::-1], min(self.ticks[0], 0)]:
            container.seek(int(start), stream=stream)
            frames = container.decode(stream)
            first = next(frames, None)
            if first is not None and first.pts is not None and first.pts <= tick:
                yield first
                yield from frames
                return


@contextmanager
def _container(path: Path) -> Iterator[InputContainer]:
    if not path.is_file():
        raise UserError(f"{path}: the video is missing. Restore it or download it again.")
    try:
        with av.open(path.resolve()) as container:
            if not container.streams.video:
                raise _broken(path, "it holds no pictures")
            yield container
    except av.FFmpegError as error:
        raise _broken(path, error.strerror or "it does not decode") from None


def _broken(path: Path, cause: str) -> UserError:
    return UserError(f"{path}: the video is broken ({cause}). Copy or encode it again.")
