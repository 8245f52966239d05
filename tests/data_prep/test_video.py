import numpy as np
import pytest

from densejudge import UserError, read_episodes
from tests.support.datasets import numbered_frames, numbers_on, write_video

LONG_GROUPS = {"g": "12", "bf": "3"}
QUIET_X265 = {"x265-params": "log-level=none:keyint=12:open-gop=1"}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", LONG_GROUPS),
        ("a.mp4", "libx264", {"x264-params": "keyint=12:open-gop=1:scenecut=0"}),
        ("a.mkv", "libx264", LONG_GROUPS),
        ("a.mov", "libx265", QUIET_X265),
        ("a.webm", "libvpx-vp9", {"g": "12"}),
        ("a.avi", "mpeg4", {"g": "12"}),
    ],
)
@pytest.mark.parametrize("irregular", [False, True])
def test_every_frame_is_exact_alone_and_in_any_order(tmp_path, name, codec, options, irregular):
    random = np.random.default_rng(0)
    times = np.cumsum(random.integers(1, 4, 50) * 100) if irregular else None
    path = write_video(tmp_path / "with space" / name, numbered_frames(50), codec, options, times)
    [episode] = read_episodes(path)
    order = [*random.permutation(50), 7, 7]
    assert len(episode) == 50
    assert numbers_on(episode.frames(order)) == order
    assert [numbers_on(episode.frames([frame]))[0] for frame in range(50)] == list(range(50))


def test_phone_footage_is_turned_upright(tmp_path):
    upright = numbered_frames(3, first=5)
    write_video(tmp_path / "a.mp4", np.rot90(upright, -1, axes=(1, 2)), rotation=90)
    assert numbers_on(read_episodes(tmp_path)[0].frames([0, 1, 2])) == [5, 6, 7]


def test_one_frame_is_an_episode(tmp_path):
    [episode] = read_episodes(write_video(tmp_path / "a.mp4", numbered_frames(1, first=9)))
    assert numbers_on(episode.frames([-1])) == [9]


@pytest.mark.parametrize("kept", [0.0, 0.3, 0.9])
def test_a_cut_off_file_is_refused_not_read_short(tmp_path, kept):
    noise = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
    path = write_video(tmp_path / "a.mp4", noise, index_first=True)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=r"a\.mp4: the video is broken"):
        read_episodes(path)
