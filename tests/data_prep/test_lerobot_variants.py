"""LeRobot datasets as other programs write them, and score files that have gone stale."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.readers.lerobot.scores import read_score_file
from tests.support.datasets import (
    change_column,
    change_info,
    numbered_frames,
    numbers_on,
    write_jsonl,
    write_lerobot,
    write_packed_lerobot,
)

NEVER, ONCE = [False] * 4, [False, False, True, False]


def with_column(root, column, *values):
    frames = numbered_frames(4)
    return write_lerobot(root, [{"frames": frames, "task": "lift", column: v} for v in values])


@pytest.mark.parametrize("column", ["is_success", "success", "next.is_success"])
def test_an_outcome_under_another_name_is_read(tmp_path, column):
    read = read_episodes(with_column(tmp_path, column, [True] * 4, NEVER))
    assert [(e.labels.success, e.labels.success_reason) for e in read] == [
        (True, column),
        (False, column),
    ]


def test_an_outcome_in_the_list_of_episodes_is_read(tmp_path):
    with_column(tmp_path, "done", ONCE, ONCE)
    rows = [
        {"episode_index": n, "tasks": ["lift"], "length": 4, "success": bool(n)} for n in (0, 1)
    ]
    write_jsonl(tmp_path / "meta/episodes.jsonl", rows)
    assert [episode.labels.success for episode in read_episodes(tmp_path)] == [False, True]


@pytest.mark.parametrize(
    ("column", "assisted"),
    [
        *(
            (name, [False, True])
            for name in ("intervention", "info.is_intervention", "intervene_flag")
        ),
        ("intervene_action", [None, None]),
    ],
)
def test_an_episode_in_which_a_person_took_over_is_assisted(tmp_path, column, assisted):
    read = read_episodes(with_column(tmp_path, column, NEVER, ONCE))
    assert [episode.labels.assisted for episode in read] == assisted


def test_joints_of_zeros_are_named(tmp_path):
    read = read_episodes(with_column(tmp_path, "state", np.ones((4, 2)), np.zeros((4, 2))))
    assert read.notes[-1].endswith("1 episode(s) have only zeros in state: 1.")


def test_templates_may_say_episode_chunk_and_episode_file(tmp_path):
    change_info(
        write_packed_lerobot(tmp_path, [2, 3, 4]),
        data_path="data/chunk-{episode_chunk:03d}/file-{episode_file:03d}.parquet",
        video_path="videos/{video_key}/file-{episode_file:03d}.mp4",
    )
    assert [numbers_on(episode.frames([0])) for episode in read_episodes(tmp_path)] == [
        [0],
        [2],
        [5],
    ]


@pytest.mark.parametrize("changes", [{"storage_format": "lance"}, {}])
def test_lance_storage_is_refused_as_that(tmp_path, changes):
    change_info(write_packed_lerobot(tmp_path, [2]), **changes)
    (tmp_path / "data").rename(tmp_path / "frames.lance")
    with pytest.raises(UserError, match="stored in Lance tables"):
        read_episodes(tmp_path)


def frame_numbers(lengths):
    places = [(episode, frame) for episode, n in enumerate(lengths) for frame in range(n)]
    episodes, frames = zip(*places, strict=True)
    return {"index": range(len(places)), "episode_index": episodes, "frame_index": frames}


@pytest.mark.parametrize(
    ("scored", "totals", "difference"),
    [
        ([3, 4, 5], {"total_episodes": 3, "total_frames": 12}, None),
        ([3, 4], None, None),
        ([3, 4, 5], {"total_episodes": 4, "total_frames": 15}, "a dataset of 4 episodes"),
        ([3, 4, 4], {"total_episodes": 3, "total_frames": 11}, "a dataset of 11 frames"),
        ([3, 4, 5, 2], None, "scores episode 3"),
        ([2, 3, 4], None, "frames of episode 1"),
    ],
)
def test_scores_of_a_dataset_that_has_changed_are_refused(tmp_path, scored, totals, difference):
    write_packed_lerobot(tmp_path, [3, 4, 5])
    for name, values in frame_numbers([3, 4, 5]).items():
        change_column(tmp_path / "data/chunk-000/file-000.parquet", name, values)
    metadata = totals and {"lerobot.scores.dataset": json.dumps(totals)}
    table = pa.table(frame_numbers(scored) | {"progress": [0.5] * sum(scored)}, metadata=metadata)
    pq.write_table(table, path := tmp_path / "other.parquet")
    if difference is None:
        scores = read_score_file(str(path), [tmp_path])
        assert scores.curve(read_episodes(tmp_path)[1]).tolist() == [0.5] * 4
    else:
        with pytest.raises(UserError, match=f"{difference}.* Score it again"):
            read_score_file(str(path), [tmp_path])
