import json
import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
import zarr
from imagecodecs.numcodecs import Jpegxl

from densejudge import UserError, read_episodes
from densejudge.data_prep.readers.arrays import zarr_store
from tests.support.formats import expected, shown, write_zarr


@pytest.fixture
def store(tmp_path):
    return write_zarr(tmp_path / "push_block.zarr")


def edit_header(store, name, **changes):
    path = store / name / ".zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_store_gives_joints_rate_and_outcomes(store):
    group = zarr.open_group(store)
    group["data"].create_array("timestamp", data=1e9 + np.arange(18) / 8)
    group["meta"].create_array("success", data=np.array([True, False, True]))
    episodes = read_episodes(store)
    assert [episode.labels.success for episode in episodes] == [True, False, True]
    episode = episodes[2]
    assert (episode.id, episode.fps, episode.instruction) == ("push_block/2", 8, "push block")
    assert episode.joints[:, 0].tolist() == shown(episode) == expected(2)


def test_umi_is_read_from_jpeg_xl_in_a_zip(tmp_path):
    numcodecs.register_codec(Jpegxl)
    options = {"chunks": (1, 32, 64, 3), "compressors": Jpegxl(level=99)}
    path = write_zarr(tmp_path / "cup.zarr.zip", camera="camera0_rgb", **options)
    del numcodecs.registry.codec_registry[Jpegxl.codec_id]
    zarr_store._register_image_codec.cache_clear()
    episodes = read_episodes(path)
    assert list(map(shown, episodes)) == [expected(number) for number in range(3)]
    assert episodes[0].fps == 60


def test_a_zip_of_the_stores_folder_is_read(store, tmp_path):
    path = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, store.name)
    assert shown(read_episodes(path)[1]) == expected(1)


def test_a_missing_chunk_is_not_read_as_black_frames(store):
    (store / "data/img/2.0.0.0").unlink()
    episodes = read_episodes(store)
    assert list(map(shown, episodes)) == [expected(0), expected(2)]
    assert "data/img/2.0.0.0 is missing" in episodes.skipped["push_block/1"]


def test_a_missing_chunk_of_joints_is_not_read_as_zeros(store):
    (store / "data/state/0.0").unlink()
    episodes = read_episodes(store)
    assert [episode.joints for episode in episodes] == [None] * 3
    assert any("data/state/0.0 is missing" in note for note in episodes.notes)


def test_an_episode_that_ends_past_the_frames_is_skipped(store):
    zarr.open_group(store)["meta/episode_ends"][2] = 19
    assert "ends at frame 19" in read_episodes(store).skipped["push_block/2"]
    zarr.open_group(store)["meta/episode_ends"][2] = 6
    with pytest.raises(UserError, match="rising whole numbers"):
        read_episodes(store)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("data/img", {"compressor": {"id": "pickle"}}, "stored with pickle"),
        ("data/state", {"filters": [{"id": "pickle"}]}, "stored with pickle"),
        ("meta/episode_ends", {"dtype": "|O", "filters": [{"id": "pickle"}]}, "stored with pickle"),
        ("data/img", {"chunks": [10**6, 32, 64, 3]}, "limit is 256 MiB"),
        ("data/img", {"shape": [18, 32, 9000, 3]}, "8,192 on a side"),
        ("data/state", {"shape": [18, 10**9]}, "limit is 256 MiB"),
        ("meta/episode_ends", {"shape": [10**9]}, "limit is 1,000,000"),
    ],
)
def test_a_header_is_refused_before_its_array_is_unpacked(store, name, changes, cause):
    edit_header(store, name, **changes)
    with pytest.raises(UserError, match=cause):
        read_episodes(store)


def test_a_large_member_of_a_zip_is_refused_from_the_index(tmp_path):
    path = write_zarr(tmp_path / "push.zarr.zip")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data/img/9.0.0.0", b"small")
        archive.getinfo("data/img/9.0.0.0").file_size = 1 << 30
    with pytest.raises(UserError, match="limit is 256 MiB"):
        read_episodes(path)


def test_arrays_of_another_length_are_named_and_not_read(store):
    data = zarr.open_group(store)["data"]
    data.create_array("wrist_img", data=data["img"][...].repeat(2, axis=0) | 1)
    data.create_array("success", data=np.arange(12) == 11)
    data.create_array("robot_joint", data=np.ones((36, 7)))
    episodes = read_episodes(store)
    assert list(map(shown, episodes)) == [expected(number) for number in range(3)]
    assert {(e.cameras, e.labels.success, e.joints) for e in episodes} == {(("img",), None, None)}
    assert "data/success" in episodes[0].origin.doubt
    for misfit in ("wrist_img has 36 rows", "success has 12 rows", "robot_joint has 36 rows"):
        assert misfit in " ".join(episodes.notes)


def test_an_only_camera_at_another_rate_is_refused(store):
    data = zarr.open_group(store)["data"]
    data.create_array("img", data=data["img"][...].repeat(2, axis=0) | 1, overwrite=True)
    with pytest.raises(UserError, match="data/img has 36 rows, and the episodes have 18 frames"):
        read_episodes(store)


def test_a_takeover_is_read(store):
    zarr.open_group(store)["data"].create_array("is_intervention", data=np.arange(18) == 7)
    assert [episode.labels.assisted for episode in read_episodes(store)] == [False, True, False]
