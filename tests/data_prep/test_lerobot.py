import pickle
import shutil

import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densejudge import UserError, read_episodes
from tests.support.datasets import (
    change_column,
    change_info,
    numbered_frames,
    numbers_on,
    png,
    write_jsonl,
    write_lerobot,
    write_packed_lerobot,
    write_video,
)

TOP, WRIST = "observation.images.top", "wrist_cam"


def episodes(count=3, length=6, **columns):
    return [
        {"frames": numbered_frames(length, 10 * n), "task": f"task {n}", **columns}
        for n in range(count)
    ]


def test_every_stamped_frame_comes_back_with_its_own_number(real_data):
    read = read_episodes(real_data / "stamped-v3")
    assert [len(episode) for episode in read] == [40, 31, 57, 45, 33]
    for episode in reversed(read):
        assert len(episode.cameras) == 2
        order = np.random.default_rng(0).permutation(len(episode))
        expected = [int(episode.id) << 12 | frame for frame in order]
        assert episode.joints.tolist() == [[int(episode.id), f] for f in range(len(episode))]
        for camera in episode.cameras:
            together = episode.frames(order, camera)
            alone = np.concatenate([episode.frames([frame], camera) for frame in order])
            for frames in (together, alone):
                bits = frames[:, 16, 4::8, 0] > 127
                assert (bits << np.arange(15, -1, -1)).sum(axis=1).tolist() == expected


def test_real_v2_demonstrations(real_data):
    read = read_episodes(real_data / "cr5-banana")
    first = read[0]
    assert (len(read), sum(map(len, read))) == (81, 18039)
    assert (first.id, first.instruction, first.fps) == ("0", "put the banana on the plate", 10)
    assert first.joints.shape == (197, 6)
    assert first.frames([0, 196]).shape == (2, 240, 320, 3)
    assert (first.labels.success, first.labels.progress, first.goal) == (None, None, None)


def test_the_task_text_may_be_only_the_index_of_tasks_parquet(real_data, tmp_path):
    copy = shutil.copytree(real_data / "piper-pen", tmp_path / "pen", copy_function=shutil.copyfile)
    listing = copy / "meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pq.read_table(listing).drop(["tasks"]), listing)
    assert read_episodes(copy)[0].instruction == "pick up the pen"


def test_a_dataset_without_its_videos_is_refused(real_data):
    with pytest.raises(UserError, match=r"reachy-no-video: every video .* is missing.*videos/"):
        read_episodes(real_data / "reachy-no-video")


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
@pytest.mark.parametrize("dtype", ["video", "image"])
def test_video_and_image_cameras_give_exact_frames(tmp_path, version, dtype):
    write_lerobot(tmp_path, episodes(2, 150), version=version, dtype=dtype, cameras=[WRIST, TOP])
    episode = pickle.loads(pickle.dumps(read_episodes(tmp_path)[1]))  # as for a loader's worker
    assert (episode.cameras, episode.instruction) == ((TOP, WRIST), "task 1")
    assert numbers_on(episode.frames([149, 0, 69, 70, 64, 0], WRIST)) == [159, 10, 79, 80, 74, 10]


@pytest.mark.parametrize("pattern", ["*1.mp4", "*1.parquet"])
@pytest.mark.parametrize("contents", [None, b"junk"])
def test_a_missing_or_broken_file_skips_its_episode_by_name(tmp_path, caplog, pattern, contents):
    [file] = write_lerobot(tmp_path, episodes()).rglob(pattern)
    file.unlink() if contents is None else file.write_bytes(contents)
    read = read_episodes(tmp_path)
    assert [episode.id for episode in read] == ["0", "2"]
    assert list(read.skipped) == ["1"]
    assert f"Skipped episode 1: {file}" in caplog.text


def test_a_declared_camera_with_no_videos_and_stale_totals_are_noted(tmp_path):
    write_lerobot(tmp_path, episodes(), cameras=[TOP, WRIST])
    shutil.rmtree(tmp_path / "videos/chunk-000" / WRIST)
    read = read_episodes(change_info(tmp_path, total_episodes=50))
    assert [episode.cameras for episode in read] == [(TOP,)] * 3
    assert [WRIST in read.notes[0], "counts 50 episodes" in read.notes[1]] == [True, True]


def test_joints_are_found_under_other_names_but_never_taken_from_actions(tmp_path):
    columns = {"action.joints": np.zeros((6, 2)), "observation.joint_position": np.ones((6, 3))}
    write_lerobot(tmp_path, episodes(**columns))
    assert read_episodes(tmp_path)[0].joints.shape == (6, 3)
    assert read_episodes(tmp_path, joints="action.joints")[0].joints.shape == (6, 2)


def test_progress_in_percent_is_refused(tmp_path):
    write_lerobot(tmp_path, episodes(progress=np.linspace(0, 100, 6)))
    with pytest.raises(UserError, match="progress is 20 at frame 1"):
        read_episodes(tmp_path)


def test_a_success_column_is_an_outcome_even_if_it_is_never_true(tmp_path):
    never = episodes(**{"next.success": [False] * 5 + [None]})
    once = [never[0] | {"next.success": [False] * 5 + [True]}, never[1]]
    read = read_episodes(
        [write_lerobot(tmp_path / "a", once), write_lerobot(tmp_path / "b", never)]
    )
    assert [episode.labels.success for episode in read] == [True, False, False, False, False]


def test_a_hub_id_is_downloaded_as_a_dataset(tmp_path, monkeypatch):
    stand_in = {("lab/pens", "dataset"): write_lerobot(tmp_path, episodes())}
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda id, repo_type, **_: stand_in[id, repo_type]
    )
    assert len(read_episodes("lab/pens")) == 3


def test_a_hub_id_that_cannot_be_had_is_one_line():
    with pytest.raises(UserError, match=r"^lab/pens: .*could not be downloaded[^\n]*$"):
        read_episodes("lab/pens")


def test_a_folder_of_datasets_is_not_misread_as_plain_videos(tmp_path):
    write_lerobot(tmp_path / "one", episodes())
    with pytest.raises(UserError, match="Give the path of each"):
        read_episodes(tmp_path)


def test_a_packed_episode_that_lacks_frames_does_not_borrow_the_next_ones(real_data, tmp_path):
    copy = shutil.copytree(real_data / "stamped-v3", tmp_path / "s", copy_function=shutil.copyfile)
    listing = copy / "meta/episodes/chunk-000/file-000.parquet"
    rows = pq.read_table(listing).to_pylist()
    rows[1]["videos/observation.images.front/to_timestamp"] -= 2 / 30
    pq.write_table(pa.Table.from_pylist(rows), listing)
    assert "29 frames for this episode's 31 rows" in read_episodes(copy).skipped["1"]


def test_a_packed_video_at_another_rate_is_not_read_out_of_step(tmp_path):
    [video] = write_packed_lerobot(tmp_path, [6, 6]).rglob("*.mp4")
    write_video(video, numbered_frames(24), milliseconds=range(0, 1200, 50))
    with pytest.raises(UserError, match="frames for this episode's 6 rows"):
        read_episodes(tmp_path)


def test_what_macos_leaves_beside_the_files_is_passed_over(tmp_path):
    for file in list(write_packed_lerobot(tmp_path, [2, 1]).rglob("*.*")):
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\x16\7")
    read = read_episodes(tmp_path)
    assert ([len(episode) for episode in read], read.notes) == ([2, 1], [])


def test_a_stale_list_of_episodes_is_noted_and_a_repeated_one_refused(tmp_path):
    listing = write_lerobot(tmp_path, episodes()) / "meta/episodes.jsonl"
    first = {"episode_index": 0, "tasks": ["task 0"], "length": 6}
    write_jsonl(listing, [first])
    assert "2 data file(s), such as episode_000001.parquet" in read_episodes(tmp_path).notes[1]
    write_jsonl(listing, [first, first])
    with pytest.raises(UserError, match="episode 0 is listed twice"):
        read_episodes(tmp_path)


def test_a_depth_camera_is_known_by_its_flag_too(tmp_path):
    depth = {"dtype": "video", "info": {"video.is_depth_map": True}}
    write_lerobot(tmp_path, episodes(1), cameras=["zed", TOP])
    change_info(tmp_path, features={"zed": depth, TOP: {"dtype": "video"}})
    assert read_episodes(tmp_path)[0].cameras == (TOP,)


@pytest.mark.parametrize("names", [[["a", "b"]], {"motors": ["a", "b"]}, {"b": 1, "a": 0}])
def test_joint_names_are_read_however_they_are_nested(tmp_path, names):
    write_lerobot(tmp_path, episodes(1, state=np.zeros((6, 2))))
    features = {TOP: {"dtype": "video"}, "state": {"dtype": "float32", "names": names}}
    assert read_episodes(change_info(tmp_path, features=features))[0].joint_names == ("a", "b")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fps": 0}, "fps is 0"),
        ({"chunks_size": 0}, "chunks_size is 0"),
        ({"features": {TOP: {}}}, f"features.{TOP}.dtype is missing"),
        ({"video_path": None}, "no video_path"),
        ({"data_path": "data/{0}.parquet"}, "cannot be filled in"),
    ],
)
def test_a_wrong_value_in_info_json_is_named(tmp_path, changes, message):
    with pytest.raises(UserError, match=rf"info\.json: .*{message}"):
        read_episodes(change_info(write_lerobot(tmp_path, episodes(1)), **changes))


@pytest.mark.parametrize("outside", ["../mine", "videos/../../mine", "{tmp_path}/mine"])
def test_a_dataset_cannot_name_files_outside_its_folder(tmp_path, outside):
    outside = outside.format(tmp_path=tmp_path)
    write_video(tmp_path / "mine.mp4", numbered_frames(6))
    (tmp_path / "mine.png").write_bytes(png(numbered_frames(1)[0]))
    filmed = change_info(write_lerobot(tmp_path / "a", episodes(1)), video_path=f"{outside}.mp4")
    [data] = write_lerobot(tmp_path / "b", episodes(1), dtype="image").rglob("*.parquet")
    change_column(data, TOP, [{"bytes": None, "path": f"{outside}.png"}] * 6)
    for root in (filmed, tmp_path / "b"):
        with pytest.raises(UserError, match="not a path inside the dataset's folder"):
            read_episodes(root)


def test_a_dataset_of_links_as_in_the_hubs_cache_is_read(tmp_path):
    root = write_packed_lerobot(tmp_path / "snapshot", [2, 3])
    for number, file in enumerate([file for file in root.rglob("*") if file.is_file()]):
        file.symlink_to(file.rename(tmp_path / f"blob{number}"))
    assert numbers_on(read_episodes(root)[1].frames([0, 2])) == [2, 4]


def test_an_image_may_be_bare_bytes_or_a_file_in_the_dataset(tmp_path):
    first, second = sorted(write_lerobot(tmp_path, episodes(2), dtype="image").rglob("*.parquet"))
    (tmp_path / "frame.png").write_bytes(png(numbered_frames(1, 9)[0]))
    change_column(first, TOP, [png(numbered_frames(1, 8)[0])] * 6)
    change_column(second, TOP, [{"bytes": None, "path": "frame.png"}] * 6)
    assert [numbers_on(episode.frames([5])) for episode in read_episodes(tmp_path)] == [[8], [9]]
