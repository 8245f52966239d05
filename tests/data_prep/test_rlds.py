import json
import struct

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from tests.support.formats import checksum, encoded, expected, frames_of, shown, write_rlds


def test_steps_give_cameras_joints_and_wordings(tmp_path):
    other = {"steps/language_instruction_2": [b"raise the pen"] * 6}
    episode = read_episodes(write_rlds(tmp_path / "1.0.0", extra=lambda _: other))[1]
    assert (episode.id, episode.cameras) == ("train/0/1", ("image", "wrist_image"))
    assert shown(episode, "wrist_image") == expected(2)
    assert episode.joints[:, 0].tolist() == expected(1)
    assert (episode.instruction, episode.wordings[0].text) == ("lift the pen", "raise the pen")


def test_frames_that_are_stored_as_numbers_are_read(tmp_path):
    shard = write_rlds(tmp_path / "a", 2, lambda n: {"steps/observation/front": frames_of(n + 3)})
    assert shown(read_episodes(shard)[1], "front") == expected(4)


@pytest.mark.parametrize(
    ("flags", "cameras"), [([0, 1, 0], ("image_0",)), ([0, 0, 0], ("image", "image_0"))]
)
def test_placeholder_cameras_are_left_out(tmp_path, flags, cameras):
    extra = {
        "steps/observation/image_0": [encoded(frame) for frame in frames_of(5)],
        "steps/observation/image_1": [encoded(np.zeros((32, 64, 3), np.uint8))] * 6,
    }
    for name, flag in zip(("image", "image_0", "image_1"), flags, strict=True):
        extra[f"episode_metadata/has_{name}"] = np.array([flag], bool)
    episode = read_episodes(write_rlds(tmp_path / "a", 1, lambda _: extra))[0]
    assert episode.cameras == (*cameras, "wrist_image")


@pytest.mark.parametrize(
    "extra",
    [
        lambda n: {"episode_metadata/success": np.array([n], bool)},
        lambda n: {"episode_metadata/file_path": [[b"/lab/failure/a", b"/lab/success/a"][n]]},
        lambda n: {"steps/reward": np.float32([0, 0, 0, 0, n, 0])},
    ],
)
def test_recorded_outcomes_are_read(tmp_path, extra):
    episodes = read_episodes(write_rlds(tmp_path / "a", 2, extra))
    assert [episode.labels.success for episode in episodes] == [False, True]


def test_damaged_and_lost_records_are_named(tmp_path):
    shard = write_rlds(tmp_path / "a", 4)
    data = bytearray(shard.read_bytes())
    data[500] ^= 1
    shard.write_bytes(data[: len(data) * 5 // 8])
    episodes = read_episodes(shard.parent)
    assert list(map(shown, episodes)) == [expected(1)]
    assert list(episodes.skipped) == ["train/0/0", "train/0/2", "train/0/3"]
    assert "checksum" in episodes.skipped["train/0/0"]
    assert "cut short" in episodes.skipped["train/0/3"]


def test_a_huge_record_is_refused_from_its_header(tmp_path):
    shard, size = write_rlds(tmp_path / "a"), struct.pack("<Q", 1 << 40)
    shard.write_bytes(size + checksum(size))
    with pytest.raises(UserError, match="limit is 1,024 MiB"):
        read_episodes(shard)


def test_bridge_as_tensorflow_datasets_wrote_it(real_data):
    episodes = read_episodes(real_data / "bridge-rlds")
    assert (len(episodes), episodes.skipped) == (50, {})
    assert {episode.cameras for episode in episodes} == {("image_0", "image_1", "image_2")}
    episode = episodes[4]
    assert (episode.id, episode.instruction) == ("train/0/4", "put carrot on plate")
    assert (episode.frames(range(10)).shape, episode.joints.shape) == ((10, 64, 64, 3), (10, 7))


@pytest.mark.parametrize("name", ["{}.part", "{}_.gstmp", ".{}.Xq3a9Z", "{}", None])
def test_a_split_whose_only_shard_is_half_copied_is_named(tmp_path, name):
    shard = write_rlds(tmp_path / "a")
    if name is None:  # the copy has not begun, so only the dataset's list knows the split
        splits = [{"name": split, "shardLengths": ["3"]} for split in ("train", "val")]
        (shard.parent / "dataset_info.json").write_text(json.dumps({"splits": splits}))
    else:
        half_copied = shard.with_name(name.format(shard.name.replace("train", "val")))
        half_copied.write_bytes(shard.read_bytes()[:900])
    episodes = read_episodes(shard.parent)
    assert len(episodes) == 3
    is_noted = any("0 of the 1 shards of the split val" in note for note in episodes.notes)
    assert is_noted or "cut short" in episodes.skipped["val/0/0"]


def test_a_takeover_is_read(tmp_path):
    shard = write_rlds(tmp_path / "a", 2, lambda n: {"steps/intervention": np.arange(6) < n})
    assert [episode.labels.assisted for episode in read_episodes(shard)] == [False, True]
