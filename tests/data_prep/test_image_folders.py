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


def write_named(folder, names, frames):
    for name, frame in zip(names, frames, strict=True):
        write_images(folder, [frame], f"{name}.png")


def test_two_cameras_that_film_at_the_same_times_are_told_apart(tmp_path):
    times = 1_750_000_000_000 + 40 * np.arange(6)
    write_named(tmp_path, [f"kinect_{time}" for time in times], frames_of(1))
    write_named(tmp_path, [f"oak_{time + 9}" for time in times], frames_of(2))
    [episode] = read_episodes(tmp_path)
    assert {name: shown(episode, name) for name in episode.cameras} == {
        "kinect": expected(1),
        "oak": expected(2),
    }


def test_labels_that_take_turns_under_one_counter_are_not_one_sequence(tmp_path):
    write_named(tmp_path, [f"{n}_{['kinect', 'oak'][n % 2]}" for n in range(6)], frames_of(1))
    with pytest.raises(UserError, match=r"0_kinect\.png and 1_oak\.png do not tell"):
        read_episodes(tmp_path)


@pytest.mark.parametrize(
    ("second", "fractions"),
    [
        (1_750_000_000, ["941234567", "974567891", "7891234", "41234567", "74567891", "107891234"]),
        (12, ["940000", "980000", "20000", "60000", "100000", "140000"]),
        (1_750_000_000, ["9", "95", "0", "05", "1", "15"]),
    ],
)
def test_times_are_ordered_whichever_zeros_they_leave_out(tmp_path, second, fractions):
    names = [f"{second + (n > 1)}.{fraction}" for n, fraction in enumerate(fractions)]
    write_named(tmp_path, names, frames_of(1))
    assert shown(read_episodes(tmp_path)[0]) == expected(1)


def test_times_with_two_readings_are_refused(tmp_path):
    write_named(tmp_path, ["1750000000.41234", "1750000000.123456"], frames_of(1)[:2])
    with pytest.raises(UserError, match="same number of digits"):
        read_episodes(tmp_path)
