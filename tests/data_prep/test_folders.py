"""What a folder of videos holds: cameras, other datasets, and names that cannot be read."""

import os
import shutil
from pathlib import Path

import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.cameras import main_first, match_cameras, role
from tests.support.datasets import numbered_frames, numbers_on, write_packed_lerobot, write_video


def videos(folder, *names):
    for number, name in enumerate(names):
        write_video(folder / f"{name}.mp4", numbered_frames(4, 20 * number))
    return folder


@pytest.mark.parametrize(
    "cameras",
    [
        ("camera1", "camera2", "wrist"),
        ("cam_0", "cam_1", "cam_2", "cam_left_wrist", "cam_right_wrist"),
        ("exterior_image_1_left", "exterior_image_2_left", "wrist_image_left"),
        ("image", "image2"),
        ("rgb", "depth"),
        ("wrist", "aligned_depth_to_color"),
        ("cam0_rgb", "cam1_rgb", "cam0_depth", "cam1_depth"),
    ],
)
def test_cameras_form_one_episode_whose_main_view_is_in_colour(tmp_path, cameras):
    [episode] = read_episodes(videos(tmp_path, *(f"ep0/{name}" for name in cameras)))
    assert episode.cameras == cameras
    assert numbers_on(episode.frames([1])) == [1]


def test_depth_videos_are_not_episodes_of_their_own(tmp_path):
    names = ("lift_1", "lift_1_depth", "rgb/7", "depth/7", "measure_the_depth")
    read = read_episodes(videos(tmp_path, *names))
    assert {episode.id for episode in read} == {"lift_1", "rgb/7", "measure_the_depth"}
    assert "2 depth video(s)" in read.notes[-1]


def test_image2_is_a_wrist_and_depth_is_never_matched_to_the_main_view():
    assert main_first(["top_depth", "a.image2", "a.image"]) == ["a.image", "a.image2", "top_depth"]
    assert (role("a.image2"), role("image_2")) == ("wrist", "scene")

    def matched(trained, cameras, chosen=False):
        return match_cameras([trained], cameras, chosen=chosen, where="lab")

    assert matched(["top", "wrist"], ["image", "image2"]) == [("top", "image"), ("wrist", "image2")]
    assert matched(["top", "wrist"], ["wrist", "depth"]) == [("top", "wrist")]
    assert matched(["image", "image2"], ["top", "side"], chosen=True)[1] == ("image2", "side")


def test_a_checkpoint_trained_with_image2_or_depth_keeps_its_prompt():
    from densejudge.models.frames import caption

    assert caption("observation.images.image2") == caption("depth") == "\nother view:"
    assert caption("left_wrist_depth") == "\nleft wrist:"


def test_a_dataset_at_any_depth_is_named_and_its_packed_video_is_no_episode(tmp_path):
    write_packed_lerobot(inner := tmp_path / "a/b/c/d/pens", [4, 5])
    with pytest.raises(UserError, match=r"a/b/c/d/pens\. Give the path of each"):
        read_episodes(tmp_path)
    shutil.rmtree(inner / "meta")
    (packed := inner / "videos/top/chunk-000").mkdir(parents=True, exist_ok=True)
    videos(packed, "file-000")
    for path in (tmp_path, inner / "videos", packed / "file-000.mp4"):
        with pytest.raises(UserError, match="holds many episodes"):
            read_episodes(path)


@pytest.mark.parametrize("name", [b"caf\xe9.mp4", b"caf\xe9/lift.mp4"])
def test_a_name_that_is_not_utf8_is_skipped_and_named(tmp_path, name):
    path = videos(tmp_path, "lift") / os.fsdecode(name)
    path.parent.mkdir(exist_ok=True)
    shutil.copyfile(tmp_path / "lift.mp4", path)
    read = read_episodes(tmp_path)
    [(id, cause)] = read.skipped.items()
    assert [episode.id for episode in read] == ["lift"]
    assert id.startswith(r"caf\xe9")
    assert "is not UTF-8" in cause
    " ".join([id, cause, *read.notes]).encode()
    with pytest.raises(UserError, match=r"caf\\xe9.* not UTF-8"):
        read_episodes(path)


def test_an_unreadable_folder_is_skipped_and_named(tmp_path, monkeypatch):
    videos(tmp_path, "lift", "locked/lift")
    scandir = os.scandir

    def refuse_locked(path):  # chmod would not stop a test that runs as root
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_locked)
    read = read_episodes(tmp_path)
    assert [episode.id for episode in read] == ["lift"]
    assert "locked: this folder cannot be read" in read.skipped["locked/"]


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("Lift the cup\traise it\n", "No row of wordings.tsv matches an instruction"),
        ("Lift the cup\traise it\nlift cup\thoist it\n", "1 of the 2 rows of wordings.tsv"),
    ],
)
def test_wordings_that_match_no_instruction_are_counted(tmp_path, rows, note):
    (videos(tmp_path, "lift_cup_0") / "wordings.tsv").write_text(f"instruction\twording\n{rows}")
    last = read_episodes(tmp_path).notes[-1]
    assert note in last
    assert "It has 'Lift the cup', and the data has 'lift cup'" in last


@pytest.mark.parametrize(
    ("names", "episodes"),
    [
        (
            ["lift_0_front", "lift_0_wrist", "lift_1_front", "lift_1_wrist"],
            {"lift_0": {"front": 0, "wrist": 20}, "lift_1": {"front": 40, "wrist": 60}},
        ),
        (["lift_0", "lift_0_wrist"], {"lift_0": {"main": 0, "wrist": 20}}),
        (
            ["lift-cam_left_wrist", "lift-cam_high"],
            {"lift": {"cam_high": 20, "cam_left_wrist": 0}},
        ),
        (["lift_0_cam1", "lift_0_cam2"], {"lift_0": {"cam1": 0, "cam2": 20}}),
        (["push_left", "push_right"], {"push_left": {"main": 0}, "push_right": {"main": 20}}),
        (
            ["turn_the_wrist_1", "turn_the_wrist_2"],
            {"turn_the_wrist_1": {"main": 0}, "turn_the_wrist_2": {"main": 20}},
        ),
    ],
)
def test_files_that_differ_only_by_a_cameras_name_are_one_episode(tmp_path, names, episodes):
    read = read_episodes(videos(tmp_path, *names))
    assert {
        e.id: {camera: numbers_on(e.frames([0], camera))[0] for camera in e.cameras} for e in read
    } == episodes
    assert [e.cameras[0] for e in read] == [next(iter(views)) for views in episodes.values()]


@pytest.mark.parametrize(
    ("layout", "id"),
    [("{}/ep{}", "ep{}"), ("lift/{}/{}", "lift/{}"), ("observation.images.{}/day1/{}", "day1/{}")],
)
def test_a_folder_for_each_camera_holds_views_of_the_same_episodes(tmp_path, layout, id):
    names = [layout.format(*view) for view in [("wrist", 0), ("top", 0), ("top", 1)]]
    (videos(tmp_path, *names) / "labels.csv").write_text(f"episode,success\n{names[0]},no\n")
    both, one = read_episodes(tmp_path)
    assert (both.id, one.id, len(one.cameras)) == (id.format(0), id.format(1), 1)
    assert [numbers_on(both.frames([0], camera)) for camera in both.cameras] == [[20], [0]]
    assert both.labels.success is False  # a stored table names a camera's file


def test_folders_that_may_be_tasks_or_policies_are_not_joined(tmp_path):
    read = read_episodes(videos(tmp_path, "left/0", "right/0", "act/0", "pi/0"))
    assert len(read) == 4
    assert any("name them like cam_left" in note for note in read.notes)


def test_the_clips_that_score_wrote_are_no_episodes(tmp_path):
    videos(tmp_path, "lift", "out/clips/lift", "clips/pour")
    (tmp_path / "out/progress.csv").write_text("episode,frame,seconds,progress,p_success\n")
    read = read_episodes(tmp_path)
    assert {episode.id for episode in read} == {"lift", "clips/pour"}
    assert not read[0].origin.doubt
    assert "out/clips holds densejudge's results" in read.notes[-1]
