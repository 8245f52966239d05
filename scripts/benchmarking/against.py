"""A PRM step of the 2B recipe, against the same step in another checkout of densejudge."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarking.bench import Bench, Line
from densejudge.errors import UserError

_THIS_CHECKOUT = Path(__file__).resolve().parents[2]
# It uses nothing of densejudge but the training command, so that any release can run it. A CPU is
# timed by this process's own time. On a GPU the first step, which chooses kernels, is not timed.
_PROGRAM = """
import os, sys, time, torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import Trainer
from densejudge.train import prm

on_gpu, starts, take_step = torch.cuda.is_available(), [], Trainer.get_batch_samples

def now():
    if on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter() if on_gpu else time.process_time()

def timed(*args, **options):
    global images
    batches = take_step(*args, **options)
    prompts = [p for batch in batches[0] for example in batch["examples"] for p in example.prompts]
    pieces = [piece for p in prompts for part in (p.context, *p.branches) for piece in part]
    images = sum(not isinstance(piece, str) for piece in pieces)
    starts.append(now())
    return batches

def stop(*_):
    if len(starts) > on_gpu:
        print("\\nseconds", now() - starts[-1], images, flush=True)
        os._exit(0)

Trainer.get_batch_samples = timed
register_optimizer_step_post_hook(stop)
prm.main(sys.argv[1:])
"""


def measure(bench: Bench, checkout: Path) -> Iterator[Line]:
    recipe = checkout / "recipes/prm/qwen3_vl_2b.yaml"  # for both, so that the examples are alike
    if not recipe.is_file():
        raise UserError(f"{checkout}: this is not a checkout of densejudge. Give one as --against.")
    (other, its_images), (ours, images) = (
        _step(bench, at, recipe) for at in (checkout, _THIS_CHECKOUT)
    )
    yield Line(
        f"A PRM step in {checkout.name}, over ours",
        other / ours,
        "≥ 1.25",
        f"{other:.1f} s for {its_images} images against {ours:.1f} s for {images}, uncached",
    )


def _step(bench: Bench, checkout: Path, recipe: Path) -> tuple[float, int]:
    """Its seconds without decoding, and the images in its prompts."""
    # Earlier recipes had a comparison beside the backbone, which is left out on both sides.
    options = {"config": recipe, "comparison_model": None, "dataloader_num_workers": 0}
    flags = bench.flags(**options, max_steps=10, save_steps=10)
    result = subprocess.run(
        [sys.executable, "-c", _PROGRAM, *flags],
        cwd=checkout,  # which puts that checkout first on the path
        env=os.environ | {"DENSEJUDGE_CACHE": str(bench.new_folder())},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise RuntimeError(f"training in {checkout} failed: {result.stderr[-2000:]}")
    seconds, images = result.stdout.rpartition("seconds")[2].split()
    return float(seconds), int(images)
