"""Folders of images, and GIFs."""

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from tests.support.formats import expected, frames_of, shown, write_gif, write_images
from tests.support.public_sets import write_pairs


@pytest.mark.parametrize(
    "layout",
    [
        "ep{episode}/{camera}/{{}}.png",
        "ep{episode}/images/{camera}/frame_{{}}.jpg",
        "{camera}/ep{episode}/{{}}.png",
        "ep{episode}/{camera}_{{}}.png",
        "ep{episode}/{{}}_{camera}.png",
        "ep{episode}_{camera}_{{}}.png",
    ],
)
@pytest.mark.parametrize("cameras", [("front", "wrist"), ("cam0", "cam1")])
def test_cameras_and_episodes_are_told_apart(tmp_path, layout, cameras):
    for episode in (1, 2):
        for offset, camera in enumerate([*cameras, "depth"]):
            path = tmp_path / layout.format(episode=episode, camera=camera)
            write_images(path.parent, frames_of(episode + 3 * offset), path.name)
    episodes = read_episodes(tmp_path)
    assert [episode.id for episode in episodes] == ["ep1", "ep2"]
    assert [shown(episodes[1], name) for name in episodes[1].cameras] == [expected(2), expected(5)]


@pytest.mark.parametrize(
    "names",
    [
        ["9.5", "9.75", "10.0", "10.125", "10.25", "10.5"],
        ["8_reach", "9_reach", "10_reach", "11_grasp", "12_grasp", "13_lift"],
        [f"20250101_1200{time}" for time in ("08_5", "08_9", "09_1", "09_5", "10_1", "10_5")],
    ],
)
def test_frames_are_ordered_by_the_numbers_in_their_names(tmp_path, names):
    for name, frame in zip(names, frames_of(1), strict=True):
        write_images(tmp_path, [frame], f"{name}.png")
    assert list(map(shown, read_episodes(tmp_path))) == [expected(1)]


@pytest.mark.parametrize("names", [("0_{}.png", "1_{}.png"), ("open_{}.png", "shut_{}.png")])
def test_names_with_no_single_order_are_refused(tmp_path, names):
    for name in names:
        write_images(tmp_path, frames_of(1), name)
    with pytest.raises(UserError, match="do not tell the frames' order"):
        read_episodes(tmp_path)


def test_a_goal_and_16_bit_depth_are_not_frames(tmp_path):
    write_images(tmp_path / "lift_pen/side", frames_of(1))
    write_images(tmp_path / "lift_pen/laptop", frames_of(2))
    write_images(tmp_path / "lift_pen/front", np.ones((6, 32, 64), np.uint16))
    write_images(tmp_path / "lift_pen", frames_of(3)[:1], "goal.png")
    (episode,) = read_episodes(tmp_path)
    assert (sorted(episode.cameras), episode.instruction) == (["laptop", "side"], "lift pen")
    assert np.array_equal(episode.goal, frames_of(3)[0])


def test_a_frame_that_one_camera_lacks_skips_the_episode(tmp_path):
    for folder in ("a/front", "a/wrist", "b/front"):
        write_images(tmp_path / folder, frames_of(1))
    (tmp_path / "a/wrist/9.png").unlink()
    assert "cameras have different frames" in read_episodes(tmp_path).skipped["a"]


def test_frames_of_another_size_are_scaled(tmp_path):
    write_images(tmp_path, [*frames_of(1)[:5], frames_of(1)[5].repeat(2, 0).repeat(2, 1)])
    assert shown(read_episodes(tmp_path)[0]) == expected(1)


def test_the_images_of_pair_records_are_not_episodes(tmp_path):
    write_pairs(tmp_path / "droid", 2)
    with pytest.raises(UserError, match="holds no episodes"):
        read_episodes(tmp_path)


def test_gifs_have_their_rate_and_cameras_and_a_bad_one_is_named(tmp_path):
    whole = write_gif(tmp_path / "lift_pen/wrist.gif", frames_of(2))
    write_gif(tmp_path / "lift_pen/top.gif", frames_of(1), milliseconds=40)
    (tmp_path / "cut.gif").write_bytes(whole.read_bytes()[:-40])
    write_gif(tmp_path / "wide.gif", np.zeros((2, 1, 9000, 3), np.uint8))
    episodes = read_episodes(tmp_path)
    (episode,) = episodes
    assert (episode.fps, episode.instruction) == (25, "lift pen")
    assert [shown(episode, name) for name in episode.cameras] == [expected(1), expected(2)]
    assert "cut short" in episodes.skipped["cut"]
    assert "8,192 on a side" in episodes.skipped["wide"]
