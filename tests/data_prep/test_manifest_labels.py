"""A manifest's row holds all that a grader learns from."""

import json

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from examples import convert_to_manifest
from tests.support.datasets import numbered_frames, write_jsonl, write_video
from tests.support.public_sets import write_raw_ratings

JOINTS = np.arange(20).reshape(10, 2)


@pytest.fixture
def read(tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(10))

    def read_rows(*rows, **options):
        listed = [{"video": "a.mp4", "task": "count"} | row for row in rows]
        return read_episodes(write_jsonl(tmp_path / "manifest.jsonl", listed), **options)

    return read_rows


def test_scores_are_one_or_each_raters_and_follow_the_stated_scale(read):
    rows = [{"score": 100}, {"scores": [0, 100, None]}, {"scores": {"Ann": 0, "Bo": "50"}}, {}]
    assert [(e.labels.score, e.labels.ratings) for e in read(*rows, score_scale="0-100")] == [
        (10, None),
        (5.5, {"1": 1, "2": 10}),
        (3.25, {"Ann": 1, "Bo": 5.5}),
        (None, None),
    ]


def test_its_other_labels_are_read_and_a_label_table_overrules_them(read, tmp_path):
    (tmp_path / "labels.csv").write_text("episode,score\n0,2\n")
    row = {"source": "Human", "reasoning": "It fell.", "split": "val", "scores": [8, 9]}
    [episode] = episodes = read(row)
    labels = episode.labels
    assert (labels.source, labels.reasoning, labels.split) == ("teleop", "It fell.", "validation")
    assert (labels.score, labels.ratings, episodes.notes) == (2, None, [])


def test_a_key_that_means_something_else_is_passed_over_and_one_slip_is_refused(read):
    episodes = read({"source": "libero", "score": 0.4}, {"source": "droid", "score": 0.8})
    assert {(e.labels.source, e.labels.score) for e in episodes} == {(None, None)}
    assert [note.endswith("So that key is not read.") for note in episodes.notes] == [True, True]
    with pytest.raises(UserError, match=r'row 2: score is "40".*--score_scale'):
        read({"score": 4}, {"score": 40})


def test_joints_are_in_the_row_or_in_a_file_and_end_with_the_video(read, tmp_path):
    np.save(tmp_path / "long.npy", np.arange(24).reshape(12, 2))
    (tmp_path / "short.json").write_text(json.dumps(JOINTS[:9].tolist()))
    inline = {"joints": JOINTS.tolist(), "joint_names": ["base", "gripper"]}
    whole, long, short = read(inline, {"joints": "long.npy"}, {"joints": "short.json"})
    assert whole.joints.tolist() == long.joints.tolist() == JOINTS.tolist()
    assert (whole.joint_names, short.joints[-2:].tolist()) == (("base", "gripper"), [[16, 17]] * 2)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"joints": JOINTS.T.tolist()}, "have 2 rows, and the video has 10 frames"),
        ({"joints": [[1, 2], [3]]}, "a list of numbers for each frame"),
        ({"joints": [["a"]] * 10}, "a list of numbers for each frame"),
        ({"joints": JOINTS.tolist(), "joint_names": ["one"]}, "there are 2 joints"),
        ({"joints": "log.csv"}, "read from .npy or .json"),
        ({"joints": "gone.npy"}, "cannot be read"),
        ({"joints": "objects.npy"}, "cannot be read"),
    ],
)
def test_an_episode_with_bad_joints_is_skipped_with_the_cause(read, tmp_path, row, cause):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    assert cause in read({}, row).skipped["1"]


def test_the_example_converts_videos_logs_and_ratings(tmp_path):
    convert_to_manifest.main([str(write_raw_ratings(tmp_path / "raw", 3)), str(tmp_path / "new")])
    episodes = read_episodes(tmp_path / "new")
    assert [(e.id, e.labels.success, e.labels.score) for e in episodes] == [
        ("000", True, 7),
        ("001", True, 7),
        ("002", False, 2),
    ]
    first = episodes[0]
    assert first.labels.ratings == {"first": 6, "second": 8}
    assert (first.labels.source, first.labels.reasoning) == ("teleop", "It moved, then stopped.")
    assert first.joints[:, 0] == pytest.approx(2 * np.arange(12) / 10)  # 2 rad a second
    assert (first.joint_names, episodes.notes) == (("base", "a", "b", "c"), [])
