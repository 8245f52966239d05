"""What holds for each of HDF5, Zarr, RLDS, folders of images and GIFs."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from densejudge import read_episodes
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.eval.rollouts.reading import dataset_paths
from tests.support.datasets import numbers_on, write_video
from tests.support.formats import (
    WRITERS,
    expected,
    frames_of,
    shown,
    write_aloha,
    write_gif,
    write_images,
    write_robomimic,
)

COUNT = 12
EVERY_EPISODE = [expected(number) for number in range(COUNT)]


@pytest.fixture(scope="module", params=WRITERS)
def folder(request, tmp_path_factory):
    WRITERS[request.param](root := tmp_path_factory.mktemp("data"), COUNT)
    return root


def test_episodes_and_frames_come_in_numeric_order(folder):
    episodes = read_episodes(folder)
    assert not episodes.skipped
    assert list(map(shown, episodes)) == EVERY_EPISODE
    assert numbers_on(episodes[1].frames([4, 0, 4, 5])) == [14, 10, 14, 15]
    assert all(e.instruction and e.labels.success is None for e in episodes)


def test_an_audit_reads_the_frames_also_beside_a_label_table(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "labels.csv").write_text(f"episode,success\n{read_episodes(copy)[2].id},false\n")
    episodes = read_episodes(copy, need_video=False)
    assert (shown(episodes[2]), episodes[2].labels.success) == (expected(2), False)


def test_an_audit_finds_a_policys_folder_that_has_no_label_table(tmp_path):
    for policy in ("act", "pi"):
        write_robomimic(tmp_path / policy / "can.hdf5")
    (tmp_path / "act/labels.csv").write_text("episode,success\ncan/demo_0,true\n")
    assert dataset_paths([str(tmp_path)]) == [str(tmp_path / "act"), str(tmp_path / "pi")]


def test_fingerprints_follow_the_content_and_not_the_path(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "other")
    fingerprints = [episode.fingerprint for episode in read_episodes(folder)]
    assert [episode.fingerprint for episode in read_episodes(copy)] == fingerprints
    assert len(set(fingerprints)) == COUNT


@pytest.mark.forks
def test_threads_and_forked_workers_read_the_right_frames(folder):
    before = psutil.Process().num_fds()
    episodes = list(read_episodes(folder))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(shown, pickle.loads(pickle.dumps(episodes)))) == EVERY_EPISODE
    assert psutil.Process().num_fds() <= before + 5
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map_async(shown, episodes, 1).get(60) == EVERY_EPISODE


@pytest.mark.slow
def test_a_library_is_imported_only_when_its_format_is_met(tmp_path):
    write_robomimic(tmp_path / "can.hdf5")
    code = (
        f"import sys, densejudge; densejudge.read_episodes({str(tmp_path)!r});"
        "print(*{'torch', 'h5py', 'zarr', 'imagecodecs', 'google.protobuf'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["h5py"]


def test_videos_beside_other_files_are_still_read_as_videos(tmp_path):
    write_video(tmp_path / "lift_pen.mp4", frames_of(1))
    write_images(tmp_path / "previews", frames_of(2))
    write_images(tmp_path, frames_of(2)[:1], "goal.jpg")
    write_robomimic(tmp_path / "raw.hdf5")
    episodes = read_episodes(tmp_path)
    assert [(e.id, shown(e)) for e in episodes] == [("lift_pen", expected(1))]
    assert "such as raw.hdf5, are not read" in episodes.notes[-1]


def test_previews_and_thumbnails_do_not_hide_the_recordings(tmp_path):
    write_aloha(tmp_path / "aloha/episode_0.hdf5", frames_of(1))
    write_video(tmp_path / "aloha/episode_0_video.mp4", frames_of(2))
    write_gif(tmp_path / "gifs/lift_pen.gif", frames_of(1))
    write_images(tmp_path / "gifs", frames_of(2)[:2])
    for name in ("aloha", "gifs"):
        assert list(map(shown, read_episodes(tmp_path / name))) == [expected(1)]


@pytest.mark.parametrize(
    ("name", "success"),
    [("failure", False), ("can_FAILED", False), ("失败", False), ("rollout_can", None)],
)
def test_a_folders_name_keeps_its_episodes_from_being_demonstrations(
    folder, tmp_path, name, success
):
    episodes = assume_demonstrations(read_episodes(shutil.copytree(folder, tmp_path / name)))
    assert [episode.labels.success for episode in episodes] == [success] * COUNT
