"""H.264 clips, encoded one episode at a time and joined without encoding them again."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.simulation.tasks import IMAGE_SIZE

# No B-frames, so that packets are in display order. One thread, so that the bytes are repeatable.
ENCODER = {"crf": "32", "g": "50", "bf": "0", "preset": "slow", "threads": "1"}


def encode_clip(frames: Iterable[NDArray[np.uint8]], fps: int) -> bytes:
    clip = io.BytesIO()
    with av.open(clip, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=fps, options=ENCODER)
        stream.width = stream.height = IMAGE_SIZE
        stream.pix_fmt = "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return clip.getvalue()


def join_clips(clips: Iterable[bytes], path: Path, fps: int) -> None:
    """Each clip keeps its opening key frame, so a reader can seek straight to any episode."""
    with av.open(path, "w") as joined:
        position = 0
        for clip in clips:
            with av.open(io.BytesIO(clip), "r") as source:
                if position == 0:
                    stream = joined.add_stream_from_template(source.streams.video[0])
                for packet in source.demux():
                    if packet.size:
                        packet.stream, packet.time_base = stream, Fraction(1, fps)
                        packet.pts = packet.dts = position
                        packet.duration = 1
                        joined.mux(packet)
                        position += 1
