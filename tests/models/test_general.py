"""The bundled general judge."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from densejudge.data_prep.tables.rows import read_rows
from densejudge.eval import audit
from densejudge.models.checkpoint import read_card
from densejudge.models.loading import GENERAL_FOLDER, checkpoint_folder
from tests.support.datasets import block_frames, write_jsonl, write_video
from tests.support.hub import online_environment

DOWNLOAD = """
import sys
from huggingface_hub import hf_hub_download

for name in ("config.json", "model.safetensors"):
    hf_hub_download(sys.argv[1], name, revision=sys.argv[2])
"""
ANSWERS = """
import sys

from densejudge import load_judge, read_episodes
from densejudge.models import hardware

hardware.has_fast_bf16 = lambda _: False  # the stored answers are from float32
judge, episode = load_judge(sys.argv[1], device="cpu"), read_episodes("sample")[0]
print([*judge.progress(episode, [2, 6, -1]).tolist(), judge.grade(episode).p_success])
"""


def test_it_is_small_pinned_and_credits_its_data():
    folder = checkpoint_folder("general")
    assert sum(path.stat().st_size for path in folder.iterdir()) < 20e6
    assert len(read_card(folder).settings["comparison_revision"]) == 40
    card = (folder / "README.md").read_text()
    assert all(words in card for words in ("DROID", "CC BY 4.0", "RoboCOIN", "What it cannot do"))


def test_a_users_own_judge_called_general_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "general").mkdir()
    assert checkpoint_folder("general") == GENERAL_FOLDER
    (tmp_path / "general/model.safetensors").touch()
    assert checkpoint_folder("general").resolve() == tmp_path / "general"


@pytest.mark.parametrize(("flags", "tried"), [([], True), (["--judge", "none"], False)])
def test_with_no_network_an_audit_uses_the_labels_and_says_why(tmp_path, capsys, flags, tried):
    write_video(tmp_path / "a.mp4", block_frames([0.5, 0.7, 1], 0))
    case = {"task": "push", "video": "a.mp4", "label": "success"}
    manifest = write_jsonl(tmp_path / "cases.jsonl", [case])
    audit.main([str(manifest), *flags, "--output_dir", str(tmp_path / "out")])
    output = " ".join(capsys.readouterr().out.split())
    assert "no progress curves" in output
    assert ("The general judge could not be used" in output) == tried


def python_online(*words):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, env=online_environment(), capture_output=True, text=True)


@pytest.fixture(scope="module")
def encoder():
    """The Hub's own client fetches DINOv2, so that no fault of densejudge's can cause a skip."""
    settings = json.loads((GENERAL_FOLDER / "judge.json").read_text())["settings"]
    result = python_online(
        "-c", DOWNLOAD, settings["comparison_model"], settings["comparison_revision"]
    )
    if result.returncode:
        pytest.skip(f"DINOv2 could not be downloaded: {result.stderr.splitlines()[-1]}")


@pytest.mark.slow
@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        ("general", [0.0669, 0.1462, 0.5112, 0.0736]),
        (Path(__file__).parents[1] / "releases/general_2", [0.0442, 0.0847, 0.5023, 0.1678]),
    ],
    ids=["today's", "that of format 2"],
)
def test_it_gives_the_answers_that_it_gave_when_it_was_released(judge, expected):
    result = python_online("-c", ANSWERS, judge)
    assert result.returncode == 0, result.stderr
    answers = json.loads(result.stdout.splitlines()[-1])
    assert answers == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("encoder")
def test_it_is_an_audits_default_and_sees_progress_on_a_robot_it_never_saw(real_data, tmp_path):
    cases = [
        {"task": "move it", "video": str(video)}
        for video in sorted((real_data / "bridge-rollouts/carrot").glob("*success*.mp4"))[:2]
    ]
    manifest = write_jsonl(tmp_path / "cases.jsonl", cases)
    flags = ["--rate", "1", "--output_dir", tmp_path / "out"]
    result = python_online("-m", "densejudge.eval.audit", manifest, *flags)
    assert result.returncode == 0, result.stderr
    assert "the curves are the general judge's" in " ".join(result.stdout.split())
    rows = read_rows(tmp_path / "out/episodes.csv", "mp")
    assert [float(row.text("mp")) > 0.4 for row in rows] == [True, True]
