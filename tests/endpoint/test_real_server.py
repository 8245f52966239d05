"""SmolVLM2 behind `transformers serve`, which the test starts on this machine."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import pandas as pd
import pytest

from densejudge import UserError, audit, load_judge
from densejudge.eval import checkpoint, label
from densejudge.models.checkpoint import read_card
from densejudge.pretrained import MODEL_FILES
from densejudge.train import autoeval_p
from tests.support.datasets import graded_blocks, write_jsonl, write_video
from tests.support.hub import online_environment
from tests.support.runs import ROOT, free_port

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
NAME = "openai:small,image_size=64,max_tokens=12,concurrency=2"
DOWNLOAD = f"""
from huggingface_hub import snapshot_download
snapshot_download({MODEL!r}, allow_patterns={MODEL_FILES!r})
"""


@pytest.fixture
def server(no_endpoint_of_the_users, tmp_path, monkeypatch):
    def python(*words):
        command = [sys.executable, *map(str, words)]
        return subprocess.run(command, env=online_environment(), capture_output=True, text=True)

    if (download := python("-c", DOWNLOAD)).returncode:
        pytest.skip(f"SmolVLM2 could not be downloaded: {download.stderr.splitlines()[-1]}")
    made = python(ROOT / "scripts/small_smolvlm.py", tmp_path / "small", "--image_size", 64)
    assert made.returncode == 0, made.stderr

    port, log = free_port(), tmp_path / "server.log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", "small"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=tmp_path, stdout=file, stderr=file) as process,
    ):
        try:
            deadline = time.monotonic() + 300
            while not is_up(port):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
            yield
        finally:
            process.terminate()


def is_up(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


@pytest.mark.cpu
@pytest.mark.usefixtures("server", "in_a_hurry")
def test_it_audits_sits_a_scorecard_and_teaches_a_reasoner(flags, tmp_path):
    hidden, known = [], []
    for number, (frames, task, _, labels) in enumerate(graded_blocks(8)):
        write_video(tmp_path / f"data/{number}.mp4", frames)
        hidden.append({"video": f"{number}.mp4", "task": task, "policy": "ab"[number % 2]})
        known.append(hidden[-1] | {"success": labels["success"]})
    hidden = str(write_jsonl(tmp_path / "data/hidden.jsonl", hidden))
    known = str(write_jsonl(tmp_path / "data/known.jsonl", known))
    with pytest.raises(UserError, match="no such model"):
        load_judge("openai:smal")

    verdicts = audit(known, NAME, rate=0.1).episodes["judged_success"]
    assert verdicts.notna().all()
    card = tmp_path / "card"
    checkpoint.main(
        [NAME, "--data", known, "--sections", "eval_actions", "--output_dir", str(card)]
    )
    section = json.loads((card / "scorecard.json").read_text())["eval_actions"]
    right = verdicts == [True, True, False, False] * 2
    assert (section["n"], section["success"]["accuracy"]["value"]) == (8, right.mean())

    table = tmp_path / "taught.csv"
    label.main([hidden, "--judge", NAME, "--output", str(table)])
    taught = pd.read_csv(table)
    assert (taught["model_success"].tolist(), taught["success"].count()) == (verdicts.tolist(), 0)

    run = tmp_path / "run"
    quick = {"frames_per_example": None, "key_frames": 1, "connector_frames": 0, "sft_steps": 2}
    quick |= {"max_completion_length": 8, "per_device_train_batch_size": 8, "max_steps": 1}
    autoeval_p.main(flags(run, data=hidden, labels=table, **quick))
    assert read_card(run).training.model_labelled == 6
    scorecard = json.loads((run / "scorecard.json").read_text())
    assert scorecard["verdict"]["success"]["level"] == "untested"
