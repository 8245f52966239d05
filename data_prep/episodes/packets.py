"""Open a video file and list its frames, from the packets and without decoding."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from densejudge import limits
from densejudge.data_prep.episodes.truncation import is_cut_off
from densejudge.errors import UserError
from densejudge.text import refuse_lfs_pointer

_PLAYLISTS = ("concat", "hls", "dash")  # text under a video's name, which would open other files
_RATE_TOLERANCE = 0.05
_END_SLACK_FRAMES, _END_SLACK_SECONDS = 3, 0.25  # the last frame may be held for a while


@dataclass(frozen=True, eq=False)
class FrameIndex:
    """The frames that a file shows, in the order of their presentation times."""

    size: tuple[int, int]  # width and height, as stored
    fps: float
    seconds_per_tick: float
    ticks: NDArray[np.int64]
    checksums: NDArray[np.uint32]  # of each frame's compressed bytes
    key_ticks: NDArray[np.int64]  # where decoding can start
    seekable: bool  # whether each frame has a reliable presentation time of its own
    is_cut_off: bool = False  # only a packed file is indexed in spite of that


def index_frames(path: Path, *, packed: bool) -> FrameIndex:
    """Index a file's frames.

    A `packed` file holds many episodes. So its length has no limit, and if it is cut off, the
    episodes before the cut can still be read.
    """
    with open_container(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        if codec is None:
            raise broken_video_error(path, "its codec is unknown")
        limits.check_frame_size(codec.width, codec.height, path)
        # AVI counts ticks as frames, and stores no presentation times: FFmpeg guesses them.
        is_avi = container.format.name == "avi"
        declared = 0 if is_avi else stream.frames
        if not packed:
            limits.check_episode_length(declared, path)
        intact = (p for p in container.demux(stream) if p.size and not p.is_corrupt)
        packets = [
            (
                packet.dts if is_avi and packet.pts is None else packet.pts,
                zlib.crc32(packet),
                packet.is_keyframe,
                packet.is_discard,
                packet.duration or 0,
            )
            for packet in islice(intact, None if packed else limits.MAX_EPISODE_FRAMES + 1)
        ]
        if not packed:
            limits.check_episode_length(len(packets), path)
        if stream.time_base is None or any(tick is None for tick, *_ in packets):
            raise broken_video_error(path, "its frames have no times")
        table = np.array(sorted(packets), dtype=np.int64).reshape(-1, 5)
        ticks, checksums, is_key, hidden, durations = table.T
        shown = hidden == 0
        cut = f"it ends after {shown.sum()} of {declared} frames"
        if not shown.any():
            raise broken_video_error(path, cut)
        seconds = ticks * float(stream.time_base)
        fps = _frame_rate(seconds[shown], float(stream.average_rate or 0))
        end = seconds[-1] + durations[-1] * float(stream.time_base)
        declared_seconds = _declared_seconds(container)
        # A trimmed file keeps frames that it never shows, so its count says nothing.
        if len(ticks) < declared and shown.all():
            cause = cut
        elif declared_seconds - end > max(_END_SLACK_FRAMES / fps, _END_SLACK_SECONDS):
            cause = f"it ends after {end:.1f} of {declared_seconds:.1f} seconds"
        elif is_cut_off(path, container.format.name):
            cause = f"it ends after {shown.sum()} frames"
        else:
            cause = None
        if cause and not packed:
            raise broken_video_error(path, f"cut off: {cause}")
        guessed = is_avi and (codec.has_b_frames or codec.name in ("h264", "hevc"))
        return FrameIndex(
            size=(codec.width, codec.height),
            fps=fps,
            seconds_per_tick=float(stream.time_base),
            ticks=ticks[shown],
            checksums=checksums[shown].astype(np.uint32),
            key_ticks=ticks[is_key == 1],
            seekable=not guessed and bool(np.diff(ticks[shown]).all()),
            is_cut_off=cause is not None,
        )


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    try:
        if not path.is_file():
            raise UserError(f"{path}: the video is missing. Restore it or download it again.")
        # Cameras write their tags in any encoding, and none of them is used.
        with av.open(path.resolve(), metadata_errors="ignore") as container:
            if container.format.name in _PLAYLISTS:
                raise broken_video_error(path, "it is a list of other files")
            if not container.streams.video:
                raise broken_video_error(path, "it holds no pictures")
            yield container
    except (av.FFmpegError, OSError) as error:
        refuse_lfs_pointer(path)
        raise broken_video_error(path, error.strerror or "it does not decode") from None


def broken_video_error(path: Path, cause: str) -> UserError:
    return UserError(f"{path}: the video is broken ({cause}). Copy or encode it again.")


def _frame_rate(seconds: NDArray[np.floating], declared: float) -> float:
    """The header's frame rate, or the measured mean rate if the two disagree."""
    span = float(seconds[-1] - seconds[0])
    if not span:
        return declared or 1.0
    measured = (len(seconds) - 1) / span
    return declared if abs(declared / measured - 1) < _RATE_TOLERANCE else measured


def _declared_seconds(container: InputContainer) -> float:
    """The video's duration by its header, for the formats whose header has no frame count."""
    stream = container.streams.video[0]
    if container.format.name == "avi":
        return stream.frames * float(stream.time_base or 0)
    if "matroska" in container.format.name and len(container.streams) == 1:  # sound may run on
        return (container.duration or 0) / av.time_base
    return 0.0
