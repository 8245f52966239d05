"""Few full-size frames are in memory at a time, and judges get the same pixels all the same."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from densejudge import read_episodes
from densejudge.data_prep.check import _first_decoding_error
from densejudge.data_prep.episodes import streams, video
from densejudge.eval.rollouts.cache import _stream_digests
from densejudge.eval.rollouts.report.filmstrips import _in_a_grid
from densejudge.models.frames import FrameLoader, resize
from tests.support.datasets import numbered_frames, write_video

FRAMES, FRAME_BYTES = 70, 256 * 512 * 3
WORK = {
    "judging": lambda episode: FrameLoader(16).load(episode, episode.cameras[0], range(FRAMES)),
    "checking": _first_decoding_error,
    "filmstrip": lambda episode: _in_a_grid(episode, list(range(48)), 16),
    "cache key": lambda episode: list(_stream_digests(episode.streams[episode.cameras[0]])),
}


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    frames = numbered_frames(FRAMES).repeat(8, 1).repeat(8, 2)
    return read_episodes(write_video(tmp_path_factory.mktemp("large") / "a.mp4", frames))[0]


@pytest.fixture(params=["video", "selection", "images"])
def episode(request, filmed, monkeypatch):
    monkeypatch.setattr(streams, "MAX_BYTES_AT_ONCE", 2 * FRAME_BYTES)
    # tracemalloc sees NumPy's memory and not FFmpeg's, so each frame is copied.
    monkeypatch.setattr(video, "_upright", lambda pixels, _: pixels.copy())
    if request.param == "selection":
        return filmed.select([*range(10, FRAMES), *[3] * 5, *range(5)])
    if request.param == "images":
        [stream] = filmed.streams.values()
        return replace(filmed, streams={"main": streams.LazyStream(FRAMES, stream.read)})
    return filmed


@pytest.mark.parametrize("work", WORK)
@pytest.mark.slow
def test_few_frames_are_held_at_a_time(episode, work):
    WORK[work](episode)  # imports take memory too
    tracemalloc.start()
    try:
        WORK[work](episode)
        assert tracemalloc.get_traced_memory()[1] < 10 * FRAME_BYTES
    finally:
        tracemalloc.stop()


def test_the_pixels_are_those_of_frames_decoded_all_at_once(episode):
    frames = [69, 0, 61, 62, 0, *range(20, 30)]
    expected = [resize(frame, 16) for frame in episode.frames(frames)]
    assert np.array_equal(FrameLoader(16).load(episode, episode.cameras[0], frames), expected)
