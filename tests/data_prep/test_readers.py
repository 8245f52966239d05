"""Manifests, folders of videos, and several paths at once."""

import json
import shutil

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.summary import dataset_names
from tests.support.datasets import numbered_frames, numbers_on, png, write_jsonl, write_video


def videos(folder, *names, length=5):
    for number, name in enumerate(names):
        write_video(folder / f"{name}.mp4", numbered_frames(length, 20 * number))
    return folder


def test_real_rollouts_named_by_task_and_outcome(real_data):
    read = read_episodes(real_data / "libero-rollouts")
    assert [episode.labels.success for episode in read] == [False, True] * 3
    assert read[0].task == read[1].task == "close the top drawer of the cabinet"


def test_stage_boundaries_give_progress_that_is_linear_in_each_stage(real_data):
    first, second = read_episodes(real_data / "two-arm-stages")
    assert (first.id, second.id, first.instruction) == (
        "episode_001",
        "episode_002",
        "clean the table",
    )
    assert first.cameras == ("cam_high", "cam_left_wrist", "cam_right_wrist")
    assert first.labels.progress[[0, 8, 147, 179, 211, 1263, -1]] * 16 == pytest.approx(
        [0, 0, 1, 1.5, 2, 16, 16]
    )
    assert len(first.wordings) == 4


def test_stages_past_the_end_of_the_video_are_refused(tmp_path):
    videos(tmp_path / "one", "cam_high")
    stages = [{"start_frame_id": 0, "end_frame_id": 90}]
    (tmp_path / "one/annotated_keyframes.json").write_text(json.dumps(stages))
    with pytest.raises(UserError, match="within the video's 5 frames"):
        read_episodes(tmp_path)


def test_files_are_cameras_of_one_episode_only_when_named_like_cameras(tmp_path):
    videos(tmp_path, "a/front", "a/laptop", "b/front_1", "b/front_2", "c/ep0", "c/ep1", "._junk")
    assert {episode.id: len(episode.cameras) for episode in read_episodes(tmp_path)} == {
        "a": 2,
        **dict.fromkeys(["b/front_1", "b/front_2", "c/ep0", "c/ep1"], 1),
    }


def test_cameras_a_little_apart_are_cut_and_far_apart_are_skipped(tmp_path):
    for name, length in [("near", 11), ("far", 20)]:
        videos(videos(tmp_path / name, "front", length=10), "wrist", length=length)
    read = read_episodes(tmp_path)
    assert [(episode.id, len(episode)) for episode in read] == [("near", 10)]
    assert "front has 10, wrist has 20" in read.skipped["far"]
    assert len(read_episodes(tmp_path, cameras="wrist")) == 2


def test_a_manifest_keeps_its_curve_apart_from_the_labels(tmp_path):
    videos(tmp_path, "v/main", "v/left")
    (tmp_path / "goal.png").write_bytes(png(numbered_frames(1, 99)[0]))
    (tmp_path / "curve.json").write_text("[0.1, 0.9]")
    full = {
        "case_id": "x",
        "task": "stack",
        "video": "v/main.mp4",
        "left_wrist_video": "v/left.mp4",
    }
    rows = [
        full | {"goal_image": "goal.png", "label": "failure", "model": "pi", "progress": [0, 0.5]},
        {"instruction": "pour", "video": "v/left.mp4", "progress_path": "curve.json"},
        {"case_id": "gone", "task": "pour", "video": "v/gone.mp4"},
    ]
    read = read_episodes(write_jsonl(tmp_path / "cases.jsonl", rows))
    first, second = read
    assert (first.labels.success, first.labels.policy, first.labels.progress) == (False, "pi", None)
    assert (first.curve.tolist(), second.curve.tolist()) == ([0, 0.5], [0.1, 0.9])
    assert numbers_on(np.stack([first.goal, first.frames([2], "left_wrist")[0]])) == [99, 22]
    assert (second.id, second.instruction, list(read.skipped)) == ("1", "pour", ["gone"])


def test_several_paths_prefix_ids_and_name_the_policy(tmp_path):
    paths = [videos(tmp_path / name, "0", "1") for name in ("act", "pi")]
    (paths[1] / "labels.csv").write_text("episode,policy\n1,pi-large\n")
    assert [(episode.id, episode.labels.policy) for episode in read_episodes(paths)] == [
        ("act/0", "act"),
        ("act/1", "act"),
        ("pi/0", "pi"),
        ("pi/1", "pi-large"),
    ]
    (tmp_path / "all.csv").write_text("episode,success\npi/00,yes\n")
    read = read_episodes(paths, tmp_path / "all.csv")
    assert [episode.labels.success for episode in read] == [None, None, True, None]


def test_folders_with_one_name_keep_distinct_ids(tmp_path):
    read = read_episodes([videos(tmp_path / day / "data", "0") for day in ("mon", "tue")])
    assert [episode.id for episode in read] == ["mon/data/0", "tue/data/0"]


def test_a_fingerprint_follows_content_not_names_or_chosen_cameras(tmp_path):
    original = videos(tmp_path / "a", "x/front", "x/wrist", "y/front", "y/wrist")
    x, y = read_episodes(original)
    copy = shutil.copyfile(original / "x/front.mp4", tmp_path / "renamed.mp4")
    assert x.fingerprint != y.fingerprint
    assert x.fingerprint == read_episodes(copy)[0].fingerprint
    assert x.fingerprint == read_episodes(original, cameras=["wrist"])[0].fingerprint


@pytest.mark.slow
def test_the_sample_is_found_by_name_and_called_simulated():
    assert dataset_names(read_episodes("sample")) == "sample (simulated)"


def test_linked_folders_are_read_once_and_other_formats_are_counted(tmp_path):
    root = videos(tmp_path / "root", "a")
    (root / "linked").symlink_to(videos(tmp_path / "elsewhere", "b"))
    (root / "linked/back").symlink_to(root)
    (root / "c.gif").touch()
    read = read_episodes(root)
    assert [episode.id for episode in read] == ["a", "linked/b"]
    assert "1 file(s), such as c.gif, are not read" in read.notes[-1]


def test_a_manifest_from_pandas_reads_like_a_typed_one(tmp_path):
    blanks = dict.fromkeys(["instruction", "wrist_video", "policy", "progress"], float("nan"))
    row = {"case_id": 7.0, "task": "pour", "video": "~a.mp4", "seed": 3.0, **blanks}
    [episode] = read_episodes(write_jsonl(videos(tmp_path, "~a") / "m.jsonl", [row]))
    assert (episode.id, episode.instruction, episode.cameras) == ("7", "pour", ("main",))
    assert (episode.labels.seed, episode.labels.policy, episode.curve) == ("3", None, None)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"label": "success", "success": False}, "success says otherwise"),
        ({"lable": "failure"}, "'lable' looks like 'label'"),
        ({"label": "success", "Label": "failure"}, "two columns 'label'"),
        ({"task": ["pour", "stir"]}, "task holds several values"),
    ],
)
def test_a_doubtful_manifest_is_refused_with_its_cause(tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        read_episodes(write_jsonl(tmp_path / "m.jsonl", [{"video": "a.mp4", **row}]))


def test_a_16_bit_goal_image_keeps_its_greys(tmp_path):
    (videos(tmp_path, "a") / "goal.png").write_bytes(png(np.full((2, 2), 100 << 8, np.uint16)))
    manifest = write_jsonl(tmp_path / "m.jsonl", [{"video": "a.mp4", "goal_image": "goal.png"}])
    assert read_episodes(manifest)[0].goal[0, 0].tolist() == [100, 100, 100]


def test_rewardboxs_manifest_has_ids_and_a_video_for_each_camera(tmp_path):
    videos(tmp_path, "one", "two_wrist", "two")
    views = {"left_wrist": "two_wrist.mp4", "primary": "two.mp4", "right_wrist": None}
    rows = [
        {"id": "a", "video": "one.mp4", "step": 500},
        {"id": "b", "video": views, "assisted": 1},
    ]
    (tmp_path / "labels.csv").write_text("episode,success\n1,no\n")  # stored, so by its row
    first, second = read_episodes(write_jsonl(tmp_path / "manifest.jsonl", rows))
    assert (first.id, second.id, second.cameras) == ("a", "b", ("primary", "left_wrist"))
    assert numbers_on(second.frames([0])) == [40]
    assert (first.labels.step, second.labels.assisted, second.labels.success) == (500, True, False)


def test_an_id_that_repeats_does_not_name_the_episodes(tmp_path):
    manifest = write_jsonl(videos(tmp_path, "a") / "m.jsonl", [{"id": "x", "video": "a.mp4"}] * 2)
    assert [episode.id for episode in read_episodes(manifest)] == ["0", "1"]
