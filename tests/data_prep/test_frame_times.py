"""When each frame was filmed, where frames are unevenly spaced."""

import numpy as np
import pytest
import zarr

from densejudge import read_episodes
from tests.support.datasets import numbered_frames, write_video
from tests.support.formats import frames_of, write_gif, write_images, write_zarr

MILLISECONDS = [0, 20, 40, 60, 560, 1060]
SECONDS = pytest.approx(np.divide(MILLISECONDS, 1000), abs=1e-5)


def test_a_video_with_a_variable_rate_keeps_its_true_times(tmp_path):
    path = write_video(tmp_path / "a.mp4", frames_of(1), milliseconds=MILLISECONDS)
    [episode] = read_episodes(path)
    assert episode.seconds() == SECONDS
    assert episode.seconds([-1, 1]) == pytest.approx([1.06, 0.02])
    assert episode.select(range(2, 5)).seconds() == pytest.approx([0, 0.02, 0.52])
    assert read_episodes(path, fps=10)[0].seconds([5]) == [0.5]


def test_times_that_are_only_rounded_count_as_even(tmp_path):
    milliseconds = np.round(np.arange(20) * 1000 / 30)
    path = write_video(tmp_path / "a.mkv", numbered_frames(20), milliseconds=milliseconds)
    assert read_episodes(path)[0].frame_times is None


def test_a_gifs_delays_and_a_stores_timestamps_give_times(tmp_path):
    gif = write_gif(tmp_path / "a.gif", frames_of(1), [*np.diff(MILLISECONDS).tolist(), 20])
    store = write_zarr(tmp_path / "a.zarr", 1)
    zarr.open_group(store)["data"].create_array("timestamp", data=9 + np.divide(MILLISECONDS, 1000))
    assert read_episodes(gif)[0].seconds() == SECONDS
    assert read_episodes(store)[0].seconds() == SECONDS


@pytest.mark.parametrize("per_millisecond", [1, 10**3, 10**6])
def test_images_that_are_named_by_unix_times_have_those_times(tmp_path, per_millisecond):
    for frame, time in zip(frames_of(1), MILLISECONDS, strict=True):
        write_images(tmp_path, [frame], f"{(1_750_000_000_000 + time) * per_millisecond}.png")
    read = read_episodes(tmp_path)
    assert read[0].seconds() == SECONDS
    assert not any("assumed" in note for note in read.notes)
