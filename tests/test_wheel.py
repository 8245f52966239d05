"""The installed package, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ["data_prep", "models", "eval", "train", "recipes"]

USE = """
import sys
import densejudge
from densejudge.cli import main

assert densejudge.__file__.startswith(sys.argv[1])
quick = "--config quickstart --image_size 32 --max_steps 1 --max_scored_episodes 1"
main(f"train prm {quick} --robopulse none --output_dir judge".split() + ["--model", sys.argv[2]])
main("eval audit sample --judge judge --held_out --rate 0.5 --output_dir audit".split())
"""


def files_in(folder):
    found = (path for name in FOLDERS for path in (folder / name).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def test_a_wheel_holds_every_file_and_trains_and_audits_by_itself(backbones, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in [*FOLDERS, "densejudge"]:
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, source)
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    subprocess.run([sys.executable, "-m", *install, site, source], check=True, capture_output=True)
    assert files_in(site / "densejudge") == files_in(ROOT)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "densejudge"}

    result = subprocess.run(
        [sys.executable, "-c", USE, site, backbones["smolvlm"]],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "audit/report.html").stat().st_size > 50_000
