import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

from densejudge import read_episodes
from densejudge.data_prep.simulate import main
from densejudge.data_prep.simulation import lerobot_writer, workers
from densejudge.data_prep.simulation.lerobot_writer import Recording, write_dataset
from densejudge.data_prep.simulation.video import encode_clip
from densejudge.errors import UserError

needs_simulator = pytest.mark.skipif(find_spec("metaworld") is None, reason="needs the sim extra")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@needs_simulator
@pytest.mark.slow
def test_the_folder_reads_back_and_is_the_same_for_any_workers(tmp_path, monkeypatch):
    from densejudge.data_prep.simulation import operators, policies

    quick = [replace(policies.POLICY_CONFIGS[0], demonstrations=2, epochs=20)]
    monkeypatch.setattr(policies, "POLICY_CONFIGS", quick)
    monkeypatch.setattr(operators, "OPERATORS", operators.OPERATORS[:1])
    for count in ("1", "2"):
        main(["--output_dir", str(tmp_path / count), "--episodes", "2", "--workers", count])
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert (tmp_path / "1/wordings.csv").exists()
    episodes = read_episodes(tmp_path / "1")
    assert [episode.labels.source for episode in episodes] == ["teleop", "policy"]
    first, last = episodes[1].frames([0, len(episodes[1]) - 1]).astype(float)
    assert first.shape == (256, 256, 3)
    assert np.abs(first - last).mean() > 2


def test_frames_and_rows_stay_in_step_across_files(tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_writer, "EPISODES_PER_FILE", 2)
    shades = [np.array([20, 60, 100]), np.array([140, 180]), np.array([220, 40, 120, 200])]
    recordings = [
        Recording(
            instruction="Open the drawer.",
            clip=encode_clip((np.full((256, 256, 3), shade, np.uint8) for shade in episode), 10),
            fps=10,
            pixels=np.zeros((1, 3)),
            columns={"progress": episode / 255},
            labels={"success": "false"},
        )
        for episode in shades
    ]
    recordings[1] = replace(recordings[1], instruction="Close the drawer.")
    write_dataset(tmp_path, recordings)
    episodes = read_episodes(tmp_path)
    assert len(list(tmp_path.rglob("*.mp4"))) == 2
    for episode, recording, expected in zip(episodes, recordings, shades, strict=True):
        assert episode.instruction == recording.instruction
        assert episode.labels.progress == pytest.approx(expected / 255)
        shown = episode.frames(range(len(episode))).mean(axis=(1, 2, 3))
        assert shown == pytest.approx(expected, abs=6)


def test_a_folder_that_is_not_empty_is_refused_and_left_alone(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(UserError, match="is not empty"):
        main(["--output_dir", str(tmp_path)])
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="no folder can be written here"):
        main(["--output_dir", str(tmp_path / "file")])


@pytest.mark.parametrize(("flag", "value"), [("episodes", 0), ("seed", -1), ("workers", 0)])
def test_a_number_out_of_range_is_named(tmp_path, flag, value):
    with pytest.raises(UserError, match=f"--{flag} is {value}"):
        main(["--output_dir", str(tmp_path), f"--{flag}={value}"])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install 'densejudge\[sim\]'"):
        main(["--output_dir", str(tmp_path)])


@needs_simulator
def test_a_missing_renderer_names_the_system_package(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(UserError, match="libosmesa6"):
        main(["--output_dir", str(tmp_path)])


@pytest.mark.slow
def test_help_loads_neither_torch_nor_mujoco():
    command = [sys.executable, "-X", "importtime", "-m", "densejudge.data_prep.simulate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "mujoco"}
