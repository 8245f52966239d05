"""Instructions in names and in files beside the recordings, and outcomes in recorders' names."""

import json

import h5py
import numpy as np
import pytest

from densejudge import read_episodes
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.readers.naming.task_names import instruction_in_name
from tests.support.datasets import write_jsonl, write_video
from tests.support.formats import (
    encoded,
    frames_of,
    write_aloha,
    write_gif,
    write_images,
    write_rlds,
)

TASK = "put the pen in the cup"


def videos(folder, *names):
    for number, name in enumerate(names):
        write_video(folder / f"{name}.mp4", frames_of(number))
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *("act", "crl_3", "pi0_fast", "diffusion_policy", "act_with_wrist_cam", "openvla-7b"),
        *("traj_group0", "my_dataset", "demo_clean", "test_set", "monday_lab_2", "hand_cam"),
        *("3fa85f64-5717-4562-b3fc-2c963f66afa6", "01eb83b1", "sim_to_real", "CartPole-v1"),
        *("lift_cube_grasped_True_4", "lift_cube_timeout", "lift_failed_cube", "lift_ok_False"),
    ],
)
def test_a_name_that_states_no_task_or_gives_the_outcome_away_is_no_instruction(name):
    assert instruction_in_name(name) == ""


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("wipe_3", "wipe"),
        ("clean_table_02", "clean table"),
        ("wiping_desk", "wiping desk"),
        ("carrot_on_plate", "carrot on plate"),
        ("juggle_the_oranges", "juggle the oranges"),
        ("act_lift_cube_3", "lift cube"),
        ("lift_cube_pi0.5_ep2", "lift cube"),
        ("lift_cube_4_reward=0.25", "lift cube"),
        ("lift_cube_3fa85f64-5717-4562-b3fc-2c963f66afa6", "lift cube"),
        ("PickCube-v1", "pick cube"),
        ("ep2--task=coffee", "coffee"),
        ("打开抽屉_2", "打开抽屉"),
        ("öffne_tür", "öffne tür"),
    ],
)
def test_a_name_that_states_a_task_is_its_instruction(name, instruction):
    assert instruction_in_name(name) == instruction


def test_a_policys_folder_gives_no_instruction_in_any_format(tmp_path):
    videos(tmp_path / "v/act", "episode")
    write_aloha(tmp_path / "h/act/episode_0.hdf5", frames_of(1))
    write_images(tmp_path / "i/act/ep0", frames_of(1))
    write_gif(tmp_path / "g/act/0.gif", frames_of(1))
    assert [read_episodes(tmp_path / name)[0].instruction for name in "vhig"] == [""] * 4
    assert "'act' state no task" in read_episodes(tmp_path / "v").notes[0]


def outcomes(path):
    return [episode.labels.success for episode in assume_demonstrations(read_episodes(path))]


@pytest.mark.parametrize("ending", ["s{}", "success{}", "s{}_g1"])
def test_groots_names_give_outcomes_and_no_instruction(tmp_path, ending):
    uuid = "0c9e77a{}-11d2-4b0e-9f3a-5be2d1c0ffee_"
    videos(tmp_path, *(uuid.format(n) + ending.format(flag) for n, flag in enumerate([0, 1, 0])))
    assert outcomes(tmp_path) == [False, True, False]
    assert {episode.instruction for episode in read_episodes(tmp_path)} == {""}


def test_s0_and_s1_elsewhere_are_in_doubt_until_an_s2_shows_seeds(tmp_path):
    assert outcomes(videos(tmp_path, "lift_s0", "lift_s1")) == [None, None]
    assert outcomes(videos(tmp_path, "lift_s2")) == [True] * 3
    assert {episode.instruction for episode in read_episodes(tmp_path)} == {"lift"}


def test_a_name_that_ends_in_true_or_false_is_no_demonstration(tmp_path):
    assert outcomes(videos(tmp_path, "lift_0_True", "lift_1_False")) == [None, None]


@pytest.mark.parametrize("place", ["episode_{}", "-0.35_0.{}"])
def test_simplers_names_give_outcomes_of_the_one_task_that_their_folder_names(tmp_path, place):
    folder = tmp_path / "PutSpoonOnTableClothInScene-v0/rob_0.1_0.2_rgb_overlay_None"
    names = [
        f"{outcome}_obj_{place.format(n)}_moved_obj_True_src_on_target_{outcome == 'success'}"
        for n, outcome in enumerate(["failure", "success", "success"])
    ]
    videos(folder, *names)
    assert outcomes(tmp_path) == [False, True, True]
    assert {e.instruction for e in read_episodes(tmp_path)} == {"put spoon on table cloth"}


def test_bridges_raw_folders_have_their_own_lang_txt(tmp_path):
    texts = [f"{TASK}\ndrop the pen in\nconfidence: 1\n", "\ufeffopen the drawer\r\n", None]
    for number, text in enumerate(texts):
        folder = write_images(tmp_path / f"raw/traj_group0/traj{number}/images0", frames_of(number))
        if text:
            (folder.parent / "lang.txt").write_text(text, encoding="utf-8")
    read = read_episodes(tmp_path)
    assert [episode.instruction for episode in read] == [TASK, "open the drawer", ""]
    assert [wording.text for wording in read[0].wordings] == ["drop the pen in"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("instruction.txt", "put the pen\nin the cup\n"),
        ("metadata.json", json.dumps({"fps": 3, "language_instruction": TASK})),
        ("day1/lift_0.json", json.dumps({"instruction": TASK})),
    ],
)
def test_a_file_beside_a_video_overrules_its_name(tmp_path, name, text):
    (videos(tmp_path, "day1/lift_0") / name).write_text(text)
    assert read_episodes(tmp_path)[0].instruction == TASK


def test_a_text_above_the_dataset_is_not_its_instruction(tmp_path):
    (tmp_path / "instruction.txt").write_text("how to install")
    assert read_episodes(videos(tmp_path / "data", "lift_0"))[0].instruction == "lift"


def test_an_hdf5_instruction_keeps_its_quotation_marks_and_must_be_utf8(tmp_path):
    texts = [
        'Press "go"',
        '"a" before "b"',
        "Schließe".encode("latin-1"),
        np.bytes_("抽屉".encode("gbk")),
    ]
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for number, text in enumerate([*texts, None]):
            file[f"data/demo_{number}/obs/agentview_image"] = frames_of(number)
            name = "instruction" if text else "problem_info"
            file[f"data/demo_{number}"].attrs[name] = text or np.bytes_(b'{"lang": "T\xfcr"}')
    read = read_episodes(tmp_path)
    assert [episode.instruction for episode in read] == texts[:2]
    assert ["is not UTF-8" in cause for cause in read.skipped.values()] == [True] * 3
    # An audit writes these into its tables.
    " ".join([*read.skipped.values(), *(r.instruction for r, _ in read.unopened)]).encode()


def test_other_instructions_that_are_not_utf8_skip_their_episode(tmp_path):
    texts = [b"lift", b"\xd6ffne"]
    rlds = write_rlds(tmp_path / "r", 2, lambda n: {"steps/language_instruction": [texts[n]] * 6})
    rows = [{"video": "a.mp4", "task": text.decode(errors="surrogateescape")} for text in texts]
    manifest = write_jsonl(videos(tmp_path / "m", "a") / "m.jsonl", rows)
    (videos(tmp_path / "v", "a/0", "b/0") / "b/lang.txt").write_bytes(texts[1])
    for path in (rlds, manifest, tmp_path / "v"):
        read = read_episodes(path)
        [cause] = read.skipped.values()
        assert len(read) == 1
        assert "not UTF-8" in cause


def test_robotwin_has_its_cameras_joints_colours_and_wordings(tmp_path):
    frames = frames_of(1)
    frames[:, :8] = (250, 0, 0)
    for folder in ("data", "instructions"):
        (tmp_path / folder).mkdir()
    for number in range(2):
        with h5py.File(tmp_path / f"data/episode{number}.hdf5", "w") as file:
            for camera in ("front_camera", "head_camera", "left_camera"):
                file[f"observation/{camera}/rgb"] = np.array(
                    [encoded(f[..., ::-1]) for f in frames]
                )
                file[f"observation/{camera}/intrinsic_cv"] = np.ones((6, 3, 3))
            file["joint_action/left_arm"] = np.ones((6, 6))
            file["joint_action/vector"] = np.ones((6, 14))
        wordings = {"seen": [f"{TASK} {number}", "stow it"], "unseen": ["tidy up"]}
        (tmp_path / f"instructions/episode{number}.json").write_text(json.dumps(wordings))
        videos(tmp_path / "video", f"episode{number}")
    first, second = read_episodes(tmp_path)
    assert second.cameras == ("head_camera", "front_camera", "left_camera")
    assert second.frames([0])[0, 2, 2].tolist() == pytest.approx([250, 0, 0], abs=12)
    assert (second.joints.shape, second.instruction) == ((6, 14), f"{TASK} 1")
    assert [(w.text, w.use) for w in second.wordings] == [("stow it", "train"), ("tidy up", "test")]
    assert first.task == second.task
    assert read_episodes(tmp_path / "data/episode1.hdf5")[0].instruction == second.instruction


def test_robopulse_plus_plus_takes_its_instructions_from_its_rows(tmp_path):
    rows = [{"image_dir": f"images/ep00{n}", "task_instruction": f"{TASK} {n}"} for n in (1, 2, 3)]
    for row in rows[:2]:
        for view in (1, 2):
            write_images(tmp_path / row["image_dir"], frames_of(view), f"{{:03}}_view{view}.png", 0)
    for path in (tmp_path, write_jsonl(tmp_path / "RoboPulsePlusPlus.jsonl", rows)):
        read = read_episodes(path)
        assert [(e.id, len(e), e.cameras, e.instruction) for e in read] == [
            (f"images/ep00{n}", 6, ("view1", "view2"), f"{TASK} {n}") for n in (1, 2)
        ]
        assert list(read.skipped) == ["images/ep003"]
        assert outcomes(path) == [None, None]
