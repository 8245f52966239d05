"""Whether a GPU would wait for data: a loader worker's rate, and the time to the first step."""

import pickle
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarking.bench import Bench, Line, StopTraining, quietly, script
from benchmarking.examples import gpu_recipe, grader_examples, prm_examples
from benchmarking.random_backbone import TINY, save_random_qwen3_vl
from benchmarking.scale import write_videos
from benchmarking.throughput import H100_TERAFLOPS
from densejudge.models import batched
from densejudge.models.backbone import parts
from densejudge.models.backbone.loading import load_backbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.hardware import Runtime
from densejudge.models.settings import BackboneSettings
from densejudge.train.estimating.shapes import BatchShape, Stack, patches_per_image
from densejudge.train.runs.recipe import GPU_RECIPE

EXAMPLES, EPISODES, MFU = 24, 1000, 0.4
_STAGES = {
    "PRM": ("prm", {}),
    "AutoEval-S": ("autoeval_s", {}),
    "AutoEval-P warm-up": ("autoeval_p", {"stages": "warmup"}),
    "AutoEval-P GRPO": ("autoeval_p", {"stages": "grpo"}),
}


def measure_workers(bench: Bench) -> Iterator[Line]:
    folder = save_random_qwen3_vl("random_qwen3_vl_4b", bench.new_folder(), with_weights=False)
    bench = replace(bench, backbone=BackboneSettings(model=str(folder), image_size=448))
    backbone = load_backbone(bench.backbone, Runtime(torch.device("cpu"), load_weights=False))
    language = Stack.of(parts.language_layers(backbone.model), None, torch.bfloat16)
    tower = Stack.of(parts.vision_blocks(backbone.model), None, torch.bfloat16)
    patches, count = patches_per_image(backbone), 1 if bench.quick else EXAMPLES

    for name, kind, examples in (
        ("PRM", "prm", prm_examples(bench)),
        ("Graders", "autoeval_s", grader_examples(bench)),
    ):
        seconds = flops = 0.0
        for number in range(count):
            began = time.process_time()  # which other programs do not add to
            example = examples.shuffled_example(number)
            pickle.dumps(example)  # as a worker sends it
            seconds += time.process_time() - began
            shape = BatchShape.of(backbone, _prompts(example), packed=True)
            flops += 2 * language.forward_flops(shape.tokens, shape.keys)  # forward and backward
            flops += tower.forward_flops(shape.images * patches, patches)
        supplied, consumed = count / seconds, count * MFU * H100_TERAFLOPS * 1e12 / flops
        yield Line(
            f"{name}: loader workers that an H100 at {MFU:.0%} MFU needs",
            consumed / supplied,
            f"≤ {gpu_recipe(kind).trainer['dataloader_num_workers']}",
            f"one gives {supplied:.2f} examples a second, and the GPU would take {consumed:.2f}",
        )


def _prompts(example: Any) -> list[Prompt]:
    if hasattr(example, "prompts"):
        return example.prompts
    return [Prompt(text, case.context, [[case.last_frame]]) for case, text, _ in example.cases]


def measure_first_step(bench: Bench) -> Iterator[Line]:
    """With a tiny model, so that the time is all else that comes before the first step."""
    episodes, size = (8, 64) if bench.quick else (EPISODES, 448)
    folder = save_random_qwen3_vl(TINY, bench.new_folder())
    data = write_videos(bench.new_folder(), episodes, frames=10)
    bench = replace(bench, backbone=BackboneSettings(model=str(folder), image_size=size), data=data)
    for name, (kind, options) in _STAGES.items():
        small = {"dataloader_num_workers": 0} if bench.quick else {}
        before, after = _seconds_around_loading(
            kind, bench.flags(config=GPU_RECIPE, **options, **small)
        )
        yield Line(
            f"{name}: seconds from loading to the first step",
            after,
            "≤ 120",
            f"reading and checking {episodes:,} episodes took {before:.0f} s before that",
        )


def _seconds_around_loading(kind: str, flags: list[str]) -> tuple[float, float]:
    train, times = script(kind, flags), []

    def loading(*args: Any) -> Any:
        times.append(time.perf_counter())
        return load_backbone(*args)

    def stop(*_: object) -> None:
        times.append(time.perf_counter())
        raise StopTraining

    began = time.perf_counter()
    with (
        patch.object(batched, "load_backbone", loading),
        register_optimizer_step_post_hook(stop),
        suppress(StopTraining),
        quietly(),
    ):
        train()
    loaded, stepped = times
    return loaded - began, stepped - loaded
