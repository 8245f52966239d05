import json

import h5py
import numpy as np
import pytest

from densejudge import UserError, read_episodes
from tests.support.formats import expected, frames_of, shown, write_aloha, write_robomimic

MAIN = "data/demo_1/obs/agentview_image"


@pytest.fixture
def path(tmp_path):
    return write_robomimic(tmp_path / "can.hdf5")


def replace_main(path, **dataset):
    with h5py.File(path, "a") as file:
        del file[MAIN]
        file.create_dataset(MAIN, **dataset)


def cause_for_demo_1(path):
    episodes = read_episodes(path)
    assert list(map(shown, episodes)) == [expected(0), expected(2)]
    return episodes.skipped["can/demo_1"]


def test_robomimic_gives_cameras_joints_rate_and_task(path):
    episode = read_episodes(path)[1]
    assert (episode.id, episode.fps, episode.instruction) == ("can/demo_1", 25, "pick place can")
    assert episode.cameras == ("agentview_image", "robot0_eye_in_hand_image")
    assert shown(episode, "robot0_eye_in_hand_image") == expected(2)
    assert episode.joints.T.tolist() == [expected(1)] * 7
    assert read_episodes(path, joints="robot0_joint_vel")[1].joints[0, 0] == -10
    with pytest.raises(UserError, match=r"--joints names 'q'.*robot0_joint_pos"):
        read_episodes(path, joints="q")


@pytest.mark.parametrize(("convention", "step"), [("opengl", -1), ("opencv", 1)])
def test_libero_is_upright_and_has_its_instruction(path, convention, step):
    upright = frames_of(1)
    upright[:, :4] = (200, 0, 0)
    replace_main(path, data=upright[:, ::step])
    with h5py.File(path, "a") as file:
        file["data"].attrs["macros_image_convention"] = convention
        file["data"].attrs["problem_info"] = json.dumps({"language_instruction": '"open it"'})
    episode = read_episodes(path)[1]
    assert np.array_equal(episode.frames(range(6)), upright)
    assert episode.instruction == "open it"


@pytest.mark.parametrize("compress", [False, True])
def test_aloha_keeps_red_red(tmp_path, compress):
    frames = frames_of(1)
    frames[:, :8] = (250, 0, 0)
    write_aloha(tmp_path / "transfer_cube/episode_0.hdf5", frames, compress)
    episodes = read_episodes(tmp_path / "transfer_cube")
    (episode,) = episodes
    assert episode.frames([0])[0, 2, 2].tolist() == pytest.approx([250, 0, 0], abs=12)
    assert (episode.cameras[0], shown(episode)) == ("cam_high", expected(1))
    assert (episode.fps, episode.instruction) == (50, "transfer cube")
    assert episode.joint_names[6::7] == ("left_gripper", "right_gripper")
    assert any("50 frames a second is assumed" in note for note in episodes.notes)


@pytest.mark.parametrize(
    "store",
    [lambda f: f / 255, lambda f: f / 127.5 - 1, np.float32, lambda f: np.moveaxis(f, 3, 1) / 255],
)
def test_floats_and_channels_first_give_the_same_pixels(path, store):
    frames = frames_of(1)
    frames[:, :4] = (200, 90, 7)
    frames[1] = 1  # alone, this frame would pass for white on a scale of 0 to 1
    replace_main(path, data=store(frames))
    episode = read_episodes(path)[1]
    assert np.array_equal(episode.frames(range(6)), frames)
    assert episode.frames([1]).max() == 1


@pytest.mark.parametrize(
    ("rewards", "outcomes", "rollouts"),
    [
        ([[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], [True, False, None], True),
        ([[0, 0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 1]], [True, False, True], None),
        ([[0, 0, 0, 1]] * 3, [None] * 3, False),
        ([[0, 0, 0, 0]] * 3, [None] * 3, True),
        ([[1, 1, 1, 1]] * 3, [None] * 3, True),
        ([[0, 0.2, 0.7, 1]] * 3, [None] * 3, True),
    ],
)
def test_rewards_give_only_the_outcomes_that_they_show(tmp_path, rewards, outcomes, rollouts):
    episodes = read_episodes(write_robomimic(tmp_path / "can.hdf5", rewards=rewards))
    assert [episode.labels.success for episode in episodes] == outcomes
    assert rollouts in (None, episodes[0].origin.holds_rollouts)


def test_masks_and_attributes_give_outcomes_but_valid_is_none(path):
    with h5py.File(path, "a") as file:
        file["mask/valid"], file["mask/failed"] = [b"demo_0"], [b"demo_1"]
        file["data/demo_2"].attrs["success"] = True
    assert [episode.labels.success for episode in read_episodes(path)] == [None, False, True]


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        ({"shape": (6, 9000, 64, 3), "dtype": "u1"}, "8,192 on a side"),
        ({"shape": (10**9, 32, 64, 3), "dtype": "u1", "chunks": True}, "limit of 200,000"),
        ({"shape": (6, 8000, 8000, 3), "dtype": "u1", "chunks": (6, 8000, 8000, 3)}, "256 MiB"),
        ({"shape": (6, 32, 64, 3), "dtype": "u1", "chunks": (1, 32, 64, 3)}, "never written"),
        ({"data": frames_of(1) / 60 - 2.1}, "values run from -2.1"),
    ],
)
def test_a_bad_array_skips_only_its_episode(path, dataset, cause):
    replace_main(path, **dataset)
    assert cause in cause_for_demo_1(path)


@pytest.mark.parametrize("kind", ["link", "link by way of a soft link", "virtual", "storage"])
def test_other_files_are_not_followed(path, tmp_path, kind):
    other = str(write_robomimic(tmp_path / "other.hdf5"))
    (raw := tmp_path / "raw").write_bytes(frames_of(1).tobytes())
    shape = frames_of(1).shape
    with h5py.File(path, "a") as file:
        del file[MAIN]
        if kind == "link":
            file[MAIN] = h5py.ExternalLink(other, MAIN)
        elif kind == "virtual":
            layout = h5py.VirtualLayout(shape, "u1")
            layout[:] = h5py.VirtualSource(other, MAIN, shape)
            file.create_virtual_dataset(MAIN, layout)
        elif kind == "storage":
            file.create_dataset(MAIN, shape, "u1", external=[(str(raw), 0, raw.stat().st_size)])
        else:
            file["outside"] = h5py.ExternalLink(other, "/")
            file[MAIN] = h5py.SoftLink(f"/outside/{MAIN}")
    assert "not followed" in cause_for_demo_1(path)


def test_a_cut_file_is_named_and_the_others_are_read(path, tmp_path):
    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:5000])
    episodes = read_episodes(tmp_path)
    assert len(episodes) == 3
    assert "cut.h5: it cannot be read as HDF5" in episodes.skipped["cut"]


def test_frames_that_a_recorder_never_reached_are_named(path):
    frames = frames_of(1)
    frames[3:] = 0
    replace_main(path, data=frames)
    assert "frames 3 to 5 are black" in cause_for_demo_1(path)


def test_compressed_frames_that_were_never_written_are_named(tmp_path):
    with h5py.File(path := write_aloha(tmp_path / "0.hdf5", frames_of(1), True), "a") as file:
        file["observations/images/cam_high"][4:] = 0
    with pytest.raises(UserError, match="never written"):
        read_episodes(path)


@pytest.mark.parametrize(("written", "note"), [(0, "only zeros in"), (3, "rows of zeros in")])
def test_joints_that_were_never_written_are_named_and_not_read(path, written, note):
    with h5py.File(path, "a") as file:
        file["data/demo_1/obs/robot0_joint_pos"][written:] = 0
    episodes = read_episodes(path)
    assert [episode.joints is None for episode in episodes] == [False, True, False]
    assert f"{note} robot0_joint_pos, so no joints are read: can/demo_1." in episodes.notes[-1]


def test_joints_that_move_to_zero_are_read(path):
    with h5py.File(path, "a") as file:
        file["data/demo_1/obs/robot0_joint_pos"][...] = np.array([3, 2, 1, 0, 0, 0])[:, None]
    assert read_episodes(path)[1].joints[:, 0].tolist() == [3, 2, 1, 0, 0, 0]


def test_a_takeover_is_read(path):
    with h5py.File(path, "a") as file:
        file["data/demo_0/interventions"] = np.zeros(6, bool)
        file["data/demo_1/interventions"] = np.arange(6) == 2
    assert [episode.labels.assisted for episode in read_episodes(path)] == [False, True, None]
