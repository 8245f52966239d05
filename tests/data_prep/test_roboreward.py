import json
import shutil

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.check import main as check
from densejudge.data_prep.episodes.provenance import public_datasets
from densejudge.data_prep.episodes.splits import PARTS, group_numbers, split_episodes
from densejudge.data_prep.episodes.targets import progress_targets
from tests.support.datasets import LEFT, RIGHT, write_jsonl
from tests.support.public_sets import write_roboreward


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return write_roboreward(tmp_path_factory.mktemp("data") / "rewards")


@pytest.fixture
def copy(published, tmp_path):
    return shutil.copytree(published, tmp_path / "rewards")


def add_rows(folder, *rows):
    path = folder / "metadata.jsonl"
    write_jsonl(path, [*map(json.loads, path.read_text().splitlines()), *rows])


def split(episodes, **options):
    return split_episodes(episodes, validation_share=0.2, test_share=0.2, seed=0, **options)


def test_a_reward_labels_the_last_frame_and_none_before_it(published):
    whole, clip, relabelled = read_episodes(published)[:3]
    assert [(e.labels.success, e.labels.score) for e in (whole, clip, relabelled)] == [
        (True, 10),
        (False, 5.5),
        (False, 1),
    ]
    np.testing.assert_array_equal(progress_targets(clip), [np.nan] * 3 + [0.5])
    assert progress_targets(clip.select([0, 1])) is None


def test_nothing_that_a_model_reads_gives_the_reward_away(published):
    episodes = read_episodes(published)
    assert {(e.instruction, e.task) for e in episodes} == {(LEFT, LEFT), (RIGHT, RIGHT)}
    assert not any(e.wordings or "SECRET" in repr(e.labels) for e in episodes)
    with pytest.raises(UserError, match=r"Give the folder that holds that file"):
        read_episodes(published / "train/droid")


def test_a_rollouts_clips_and_relabellings_are_one_group(published):
    episodes = read_episodes(published / "val")
    assert len({e.id for e in episodes}) == 6
    assert np.unique(group_numbers(episodes), return_counts=True)[1].tolist() == [3, 3]


def test_its_splits_are_obeyed_and_the_rest_of_a_mixture_still_gets_each_part(published, blocks):
    parts = split(read_episodes([published, blocks]))
    for part, size, others in zip(PARTS, (12, 6, 6), (10, 3, 3), strict=True):
        marks = [episode.labels.split for episode in getattr(parts, part)]
        assert (marks.count(part), marks.count(None), len(marks)) == (size, others, size + others)


def test_a_training_clip_of_a_test_rollout_is_left_out_and_counted(copy, capsys):
    name = "droid/droid_originalsplit_train_index_7_attempt_1_score_2.mp4"
    shutil.move(next(copy.glob("test/droid/*_7_attempt*")), copy / "train" / name)
    add_rows(copy / "train", {"file_name": name, "task": RIGHT, "reward": 2})
    parts = split(read_episodes(copy))
    assert (len(parts.train), list(parts.left_out)) == (12, [f"train/{name[:-4]}"])
    with pytest.raises(SystemExit):  # for the video that was moved away
        check([str(copy), "--output_dir", str(copy.parent / "sheet")])
    assert "leaves out 1 episode" in capsys.readouterr().out


def test_bad_rows_are_skipped_with_their_cause(copy):
    good = {"file_name": "droid/droid_originalsplit_train_index_0.mp4", "task": LEFT, "reward": 4}
    faults = [{"reward": 0}, {"reward": 4.5}, {"task": ""}, {"file_name": "..\\val\\a.mp4"}]
    add_rows(copy / "train", *(good | fault for fault in faults))
    episodes = read_episodes(copy)
    assert len(episodes) == 24
    expected = ["1, 2, 3, 4 or 5", "1, 2, 3, 4 or 5", "needs one", "must lie inside"]
    assert all(a in b for a, b in zip(expected, episodes.skipped.values(), strict=True))


def test_threads_open_the_same_episodes_in_the_same_order(copy, monkeypatch):
    next(copy.glob("val/droid/*_4.mp4")).unlink()

    def read(cores):
        monkeypatch.setattr("os.cpu_count", lambda: cores)
        episodes = read_episodes(copy)
        return [(e.id, e.fingerprint) for e in episodes], list(episodes.skipped)

    assert read(16) == read(1)
    assert len(read(16)[1]) == 2


def test_a_split_without_its_table_is_refused(copy):
    (copy / "val/metadata.jsonl").unlink()
    with pytest.raises(UserError, match=r"val/metadata\.jsonl"):
        read_episodes(copy)


def test_the_datasets_are_public_names_and_no_local_path(published, blocks, tmp_path):
    named = shutil.copytree(blocks, tmp_path / "my_LIBERO_10")
    assert public_datasets(read_episodes([published, blocks, named])) == {"droid", "libero"}
