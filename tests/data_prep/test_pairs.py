import json
import pickle
import zipfile

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.files import images
from tests.support.datasets import LEFT, write_jsonl
from tests.support.public_sets import edit_records, moving_block, write_pairs


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs", trajectories=4, length=4, zipped=True)


def score(record, text):
    record["conversations"][1]["value"] = f"<score>{text}</score>"


def test_a_trajectory_has_its_own_references_and_its_records(pairs):
    episode = pickle.loads(pickle.dumps(read_episodes(pairs.parent)))[0]
    frames = moving_block(LEFT, 4, 9000)
    np.testing.assert_array_equal(episode.frames(range(6)), frames[[0, 0, 1, 2, 3, 3]])
    hops = episode.labels.hops
    by_frames = dict(zip(map(tuple, hops.frames.tolist()), hops.values, strict=True))
    assert (len(by_frames), by_frames[2, 3], by_frames[3, 1]) == (12, 0.5, -1)
    assert assume_demonstrations([episode])[0].labels.success is None


def test_json_lines_below_the_images_in_another_order_are_the_same_episodes(tmp_path):
    path = write_pairs(tmp_path, trajectories=2, length=4)
    (tmp_path / "images/lists").mkdir()
    lines = write_jsonl(tmp_path / "images/lists/a.jsonl", json.loads(path.read_text())[::-1])
    one, other = (
        [(e.id, e.fingerprint, e.labels.hops.values.tolist()) for e in read_episodes(file)]
        for file in (path, lines)
    )
    assert one == other


def test_a_trajectory_stays_with_its_rewordings_and_with_one_that_lends_it_references(pairs):
    def edit(records):
        records[12]["task"] = "push it right"
        del records[39::4]  # all that name trajectory 3's own references...
        del records[13:24]  # ...and trajectory 1's that borrow them
        records[12]["image"][:2] = [f"images/episode_1/cam_high/frame_00{n}.png" for n in (0, 3)]
        records.append(records[12] | {"task": "move it right"})

    episodes = read_episodes(edit_records(pairs, edit))
    groups = dict(
        zip((e.id.split("/", 1)[1] for e in episodes), group_numbers(episodes), strict=True)
    )
    assert groups["episode_1/cam_high"] == groups["episode_1/cam_high#2"]
    assert groups["episode_1/cam_high"] == groups["episode_3/cam_high"]
    assert len(set(groups.values())) == 3


def test_a_trajectory_keeps_its_name_when_moved_and_shares_it_with_no_other_set(pairs, tmp_path):
    def names(path):
        return {episode.labels.trajectory for episode in read_episodes(path)}

    before = names(pairs)
    assert before == names(pairs.parent.rename(tmp_path / "moved"))
    assert before.isdisjoint(names(write_pairs(tmp_path / "other", 4, 4, seed=1)))


def test_directions_are_never_read_as_percentages(pairs):
    with pytest.raises(UserError, match=r"item 6: its scores are directions.*--robopulse"):
        read_episodes(edit_records(pairs, lambda records: score(records[5], "+1")))
    with pytest.raises(UserError, match="directions"):
        read_episodes(PUBLISHED_ID)


def test_bad_records_are_counted(pairs):
    def spoil(records):
        score(records[0], "+140%")
        score(records[1], "much")
        records[2]["image"].pop()
        records[4]["image"][5] = records[20]["image"][5]
        records[5] = None
        score(records[6], "0.0%")

    episodes = read_episodes(edit_records(pairs, spoil))
    assert list(episodes.skipped) == [f"item {number}" for number in (1, 2, 3, 5, 6)]
    assert sum(len(episode.labels.hops.values) for episode in episodes) == 48 - 5


def test_pair_records_are_not_rollouts_to_audit(pairs):
    with pytest.raises(UserError, match="not rollouts"):
        read_episodes(pairs, need_video=False)


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/a", "a\\..\\..\\b", "\\a", "C:\\a", "", 3])
def test_a_path_may_not_leave_its_folder(name):
    assert images.inner_path(".\\images\\a.png", "row 1") == "images/a.png"
    with pytest.raises(UserError, match="row 1"):
        images.inner_path(name, "row 1")


def test_a_member_that_unpacks_too_large_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        archive.writestr("big.png", bytes(images.MAX_IMAGE_BYTES + 1), zipfile.ZIP_DEFLATED, 1)
        archive.writestr("unbounded.png", b"0", zipfile.ZIP_BZIP2)
    store = images.ImageStore.at(tmp_path)
    with pytest.raises(UserError, match="may have 64 MiB"):
        store.load("big.png")
    with pytest.raises(UserError, match="deflate"):
        store.load("unbounded.png")
