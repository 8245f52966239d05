"""The installed package, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.runs import ROOT, free_port

FOLDERS = ["data_prep", "models", "deploy", "eval", "train", "recipes"]

USE = """
import contextlib, sys, threading, time
import densejudge
from densejudge.cli import main

site, model, data, video, port = sys.argv[1:]
assert densejudge.__file__.startswith(site)
quick = "--config quickstart --image_size 32 --max_steps 1 --robopulse none --output_dir judge"
main(["train", "prm", "--data", data, "--model", model, *quick.split()])
main(["eval", "audit", data, *"--judge judge --held_out --output_dir audit".split()])
main(["eval", "score", video, *"--judge judge --instruction move --output_dir score".split()])

threading.Thread(target=main, args=[["serve", "judge", "--port", port]], daemon=True).start()
for _ in range(600):
    with contextlib.suppress(densejudge.UserError):
        served = densejudge.load_judge(f"http://127.0.0.1:{port}")
        break
    time.sleep(0.1)
print("served", len(served.progress(densejudge.read_episodes(data)[0], [1, 2, 3])))
"""


def files_in(folder):
    found = (path for name in FOLDERS for path in (folder / name).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


@pytest.mark.slow
def test_a_wheel_holds_every_file_and_trains_audits_scores_and_serves(backbones, blocks, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in [*FOLDERS, "densejudge"]:
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, source)
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([sys.executable, "-m", *install, site, source], check=True, capture_output=True)
    assert files_in(site / "densejudge") == files_in(ROOT)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "densejudge"}

    video = next(blocks.rglob("*.mp4"))
    result = subprocess.run(
        [sys.executable, "-c", USE, site, backbones["smolvlm"], blocks, video, str(free_port())],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "audit/report.html").stat().st_size > 50_000
    assert (tmp_path / "score/progress.png").exists()
    assert result.stdout.endswith("served 3\n")
