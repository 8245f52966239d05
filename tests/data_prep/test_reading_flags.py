"""--episodes, --fps, --flip and --swap_red_blue."""

import argparse
import json
import pickle

import h5py
import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.readers.settings import ReadSettings
from tests.support.datasets import numbered_frames, png, write_jsonl, write_lerobot, write_video
from tests.support.formats import WRITERS, frames_of, write_aloha, write_images, write_robomimic

RED = (250, 0, 0)


def marked_frames(episode=1):
    """Frames with a red band along the top."""
    frames = frames_of(episode)
    frames[:, :8] = RED
    return frames


def is_upright_and_red(episode, camera=None):
    return episode.frames([0], camera)[0, 2, 2].tolist() == pytest.approx(RED, abs=15)


def write_videos(folder, *names):
    for number, name in enumerate(names):
        write_video(folder / f"{name}.mp4", marked_frames(number))
    return folder


def from_flags(*words):
    parser = argparse.ArgumentParser()
    ReadSettings.add_flags(parser)
    return ReadSettings.taken_from(vars(parser.parse_args(words)))


EVERY_FORMAT = WRITERS | {
    "videos": lambda root, _: write_videos(root, "0", "1"),
    "lerobot": lambda root, count: write_lerobot(
        root, [{"frames": marked_frames(n), "task": "lift"} for n in range(count)]
    ),
}


@pytest.mark.parametrize("format", EVERY_FORMAT)
def test_the_flags_work_in_every_format_and_leave_the_fingerprint_alone(tmp_path, format):
    EVERY_FORMAT[format](tmp_path, 2)
    stored = read_episodes(tmp_path, swap_red_blue=False)[1]
    read = read_episodes(tmp_path, episodes=stored.id, fps=7.5, flip=True, swap_red_blue=True)
    [episode] = pickle.loads(pickle.dumps(list(read)))
    for camera in stored.cameras:
        expected = stored.frames([0, 3], camera)[:, ::-1, :, ::-1]
        assert np.array_equal(episode.frames([0, 3], camera), expected)
        assert np.array_equal([*read_in_order(episode.streams[camera], [0, 3])], expected)
        # Caches of pictures are keyed by this one, so it must change.
        assert episode.streams[camera].fingerprint() != stored.streams[camera].fingerprint()
    assert episode.fingerprint == read_episodes(tmp_path)[1].fingerprint
    assert (episode.fps, episode.seconds([3]).tolist()) == (7.5, [0.4])
    assert not any("assumed" in note for note in read.notes)


def test_a_flag_describes_the_file_so_a_known_layout_is_not_corrected_twice(tmp_path):
    with h5py.File(write_robomimic(libero := tmp_path / "libero.hdf5", 1), "a") as file:
        file["data/demo_0/obs/agentview_image"][...] = marked_frames()[:, ::-1]
        file["data"].attrs["macros_image_convention"] = "opengl"
    aloha = write_aloha(tmp_path / "aloha.hdf5", marked_frames(), compress=True)
    for path, flag in [(libero, "flip"), (aloha, "swap_red_blue")]:
        upright = [
            is_upright_and_red(read_episodes(path, **{flag: v})[0]) for v in (None, True, False)
        ]
        assert upright == [True, True, False]


def test_libero_with_no_attributes_names_the_flag_that_turns_it(tmp_path):
    with h5py.File(path := tmp_path / "lift_the_pen_demo.hdf5", "w") as file:
        file["data/demo_0/obs/agentview_rgb"] = marked_frames()[:, ::-1]
    assert any("give --flip" in note for note in read_episodes(path).notes)
    flipped = read_episodes(path, flip=True)
    assert is_upright_and_red(flipped[0])
    assert not any("--flip" in note for note in flipped.notes)


def test_alohas_jpegs_with_no_attribute_name_the_flag_that_swaps_them(tmp_path):
    with h5py.File(path := write_aloha(tmp_path / "0.hdf5", marked_frames(), True), "a") as file:
        del file.attrs["compress"]
    assert any("give --swap_red_blue" in note for note in read_episodes(path).notes)
    assert is_upright_and_red(read_episodes(path, swap_red_blue=True)[0])


def test_a_goal_image_is_corrected_with_its_frames(tmp_path):
    (write_videos(tmp_path, "a") / "goal.png").write_bytes(png(marked_frames()[0, ::-1, :, ::-1]))
    manifest = write_jsonl(tmp_path / "m.jsonl", [{"video": "a.mp4", "goal_image": "goal.png"}])
    assert tuple(read_episodes(manifest, flip=True, swap_red_blue=True)[0].goal[0, 0]) == RED


def test_each_path_can_have_a_value_of_its_own(tmp_path):
    paths = [write_images(tmp_path / name, marked_frames()) for name in ("sim", "real")]
    read = read_episodes(paths, fps="15, sim=5", flip={"sim": True})
    assert [(episode.fps, is_upright_and_red(episode)) for episode in read] == [
        (5, False),
        (15, True),
    ]


@pytest.mark.parametrize(
    "options",
    [
        *({"fps": value} for value in (0, -3, "nan", 1e-320, "fast", "29,97", True)),
        *({"flip": "sideways"}, {"swap_red_blue": "a=maybe"}, {"fps": "other=10"}),
    ],
)
def test_a_bad_value_is_refused_with_its_flag(tmp_path, options):
    with pytest.raises(UserError, match=f"--{next(iter(options))} (is|names) "):
        read_episodes(write_videos(tmp_path / "a", "0"), **options)


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    return write_robomimic(tmp_path_factory.mktemp("twelve") / "can.hdf5", 12)


def numbers_chosen(path, choice):
    return [int(e.id.rpartition("_")[2]) for e in read_episodes(path, episodes=choice)]


@pytest.mark.parametrize(
    ("choice", "numbers"),
    [
        ("can/demo_10", [10]),
        (0, [0]),
        ("9-11, 002,", [2, 9, 10, 11]),
        ("can/10–99", [10, 11]),
        (range(2), [0, 1]),
        ([4, "1-2", "CAN/Demo_7"], [1, 2, 4, 7]),
    ],
)
def test_episodes_are_chosen_by_id_and_by_range(twelve, choice, numbers):
    assert numbers_chosen(twelve, choice) == numbers


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("some.txt", "\ufeffcan/demo_3\r\n\r\n5\r\n"),
        ("episodes.json", json.dumps([3, 5])),
        ("some.csv", "Note;Episode\nfine;can/demo_3\n;5.0\n"),
    ],
)
def test_episodes_are_chosen_by_a_file(twelve, tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert numbers_chosen(twelve, tmp_path / name) == [3, 5]


def test_a_row_of_the_file_with_no_episode_is_refused(twelve, tmp_path):
    (tmp_path / "some.csv").write_text("episode,note\n3,fine\n,lost\n")
    with pytest.raises(UserError, match="row 3: episode is"):
        read_episodes(twelve, episodes=tmp_path / "some.csv")


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("3,12", "'12' matches no episode"),
        ("5-3", "'5-3' matches no episode"),
        ("0:4", "ranges such as 0-9"),
        ([], "names no episode"),
        ("absent.txt", "absent.txt: No such file"),
    ],
)
def test_a_choice_that_matches_nothing_is_refused(twelve, choice, message):
    with pytest.raises(UserError, match=message):
        read_episodes(twelve, episodes=choice)


def test_choosing_is_counted_and_changes_nothing_about_the_chosen(tmp_path):
    episodes = [
        {
            "frames": numbered_frames(4, n),
            "task": "lift",
            "observation.state": np.full((4, 2), n + 1),
        }
        for n in range(3)
    ]
    (write_lerobot(tmp_path, episodes) / "labels.csv").write_text("episode,success\n2,no\n")
    next(tmp_path.rglob("000001.mp4")).unlink()
    read = read_episodes(tmp_path, episodes="0")
    assert (len(read), read.skipped) == (1, {})
    assert any("chooses 1 of its 3" in note for note in read.notes)
    assert read[0].origin.joints.peaks == (3, 3)
    assert assume_demonstrations(read)[0].labels.success is None


def test_with_several_paths_a_range_is_of_each_unless_it_names_one(tmp_path):
    paths = [write_videos(tmp_path / name, "0", "1", "2") for name in ("act", "pi")]
    assert [e.id for e in read_episodes(paths, episodes="1")] == ["act/1", "pi/1"]
    assert [e.id for e in read_episodes(paths, episodes="pi/1-2")] == ["pi/1", "pi/2"]


def test_the_flags_become_recipe_values_that_can_be_typed_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = from_flags(
        "--fps", "15", "--flip", "--swap_red_blue", "a=true", "--episodes", "k.txt"
    )
    assert settings.model_dump(exclude_defaults=True) == {
        "fps": 15,
        "flip": True,
        "swap_red_blue": "a=true",
        "episodes": str(tmp_path / "k.txt"),
    }
    assert from_flags(*settings.as_flags()) == settings
    assert settings.for_other_data() == ReadSettings()
    typed = ReadSettings(fps={"a": 5}, episodes=[1, "4-6"], flip=False, joints="q")
    assert " ".join(typed.as_flags({"joints"})) == "--episodes 1,4-6 --fps a=5.0 --flip false"
