"""A reasoner's scorecard, against the last release that judged one episode at a time."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarking.bench import Bench, Line

RELEASE = "c0bb28c"
ROOT = Path(__file__).resolve().parents[2]
# Runs a command of whichever checkout it is started in, and times all but the imports.
_TIMED = """
import importlib, sys, time
main = importlib.import_module(sys.argv[1]).main
start = time.perf_counter()
main(sys.argv[2:])
print(time.perf_counter() - start)
"""


def measure(bench: Bench) -> Iterator[Line]:
    release, judge = _check_out_release(bench.new_folder()), bench.new_folder()
    # The release trains the judge, so that both sides can open it. It has the CPU recipe's sizes,
    # and enough of a warm-up for its answers to parse and to have their usual length.
    _run(
        release,
        bench.new_folder(),
        "train.autoeval_p",
        *("--config", "smolvlm2_cpu", "--model", bench.backbone.model, "--stages", "warmup"),
        *("--image_size", bench.backbone.image_size, "--max_scored_episodes", 1),
        *("--robopulse", "none", "--output_dir", judge),
        *("--sft_steps", 1 if bench.quick else 120, "--max_train_images", 400),
        *("--test_share", 0.05),  # the episodes that are timed
    )
    caches = {release: bench.new_folder(), ROOT: bench.new_folder()}
    command = ("eval.checkpoint", judge, "--robopulse", "none")
    for images in ("on new images", "on cached images"):
        folders = {checkout: bench.new_folder() for checkout in caches}
        before, now = (
            _run(checkout, cache, *command, "--output_dir", folders[checkout])
            for checkout, cache in caches.items()
        )
        old, new = (_graded(folder) for folder in folders.values())
        yield Line(
            f"A reasoner's scorecard {images}, {RELEASE} over now",
            before / now,
            "≥ 2",
            f"{before:.0f} s against {now:.0f} s for {new['n']} episodes; Rℓ2 "
            f"{old['rl2']['value']:.3f} and {new['rl2']['value']:.3f}, and "
            f"{new['parsed']['value']:.0%} of the answers parse",
        )


def _check_out_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def _run(checkout: Path, cache: Path, module: str, *words: object) -> float:
    output = subprocess.check_output(
        [sys.executable, "-c", _TIMED, f"densejudge.{module}", *map(str, words)],
        cwd=checkout,
        env=os.environ | {"DENSEJUDGE_CACHE": str(cache)},
        text=True,
    )
    return float(output.split()[-1])


def _graded(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "scorecard.json").read_text())["eval_actions"]
