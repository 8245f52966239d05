"""Count the work that the 4B recipes would waste on a GPU. None of these counts needs one.

The model is as deep as Qwen3-VL-4B and makes as many tokens of an image, but is very narrow.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.attention.bias import CausalBias
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarking.bench import Bench, Line, script, step_seconds
from benchmarking.examples import prm_examples
from benchmarking.random_backbone import TINY, save_random_qwen3_vl
from benchmarking.scale import write_videos
from densejudge.models.backbone.loading import load_backbone
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.backbone.sampling import Sampling
from densejudge.models.hardware import Runtime
from densejudge.models.settings import BackboneSettings
from densejudge.train.runs.recipe import GPU_RECIPE

EXAMPLES, LAYERS, PROMPTS, SAMPLES = 24, 36, 4, 8
_CPU = torch.device("cpu")


def measure(bench: Bench) -> Iterator[Line]:
    folder = save_random_qwen3_vl(TINY, bench.new_folder(), layers=2 if bench.quick else LAYERS)
    size = 64 if bench.quick else 448
    whole = BackboneSettings(model=str(folder), image_size=size, vision_layers=1, lora_rank=32)
    bench = replace(bench, backbone=whole.model_copy(update={"language_layers": 1}))
    yield from _prm_pass(bench)
    yield _prompt_readings(bench)
    yield _operations_per_token(whole)


class _AttentionCells(TorchFunctionMode):
    """Query-key pairs that are handed to the kernel, and those that a causal kernel then skips."""

    given = skipped = 0

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is scaled_dot_product_attention:
            (rows, _, queries, _), keys = args[0].shape, args[1].shape[2]
            self.given += rows * queries * keys
            if kwargs.get("is_causal") or any(isinstance(arg, CausalBias) for arg in args):
                self.skipped += rows * queries * (queries - 1) // 2
        return function(*args, **kwargs)


@torch.no_grad()
def _prm_pass(bench: Bench) -> Iterator[Line]:
    backbone: Any = load_backbone(bench.backbone, Runtime(_CPU))
    examples, cells, counts = prm_examples(bench), _AttentionCells(), Counter[str]()
    run_language = backbone.language.forward

    def counted(inputs_embeds: torch.Tensor, **options: Any) -> Any:
        counts["computed"] += inputs_embeds.shape[:2].numel()
        with cells:
            return run_language(inputs_embeds=inputs_embeds, **options)

    backbone.language.forward, count = counted, 2 if bench.quick else EXAMPLES
    for number in range(count):
        prompts = examples.shuffled_example(number).prompts
        backbone.hidden_states(prompts)
        for context, *branches in ([*map(len, blocks)] for blocks in backbone._blocks(prompts)):
            counts["real"] += context + sum(branches)
            counts["visible"] += sum(n * (n + 1) // 2 for n in (context, *branches))
            counts["visible"] += context * sum(branches)
    yield Line(
        "The PRM's pass: padding, in % of tokens",
        100 * (1 - counts["real"] / counts["computed"]),
        "≤ 3",
        f"{counts['real'] / count:,.0f} real tokens an example, over {count} examples",
    )
    yield Line(
        "The PRM's pass: attention computed, over visible",
        (cells.given - cells.skipped) / counts["visible"],
        "≤ 1.5",
        f"{cells.given / counts['visible']:.2f} with the half that a causal kernel skips",
    )


def _prompt_readings(bench: Bench) -> Line:
    """In two steps of the recipe, which has a pass to generate, for the reference and to learn."""
    readings, to_blocks = Counter[bool](), PackedBackbone._blocks

    def counted(backbone: PackedBackbone, prompts: Sequence[Prompt]) -> Any:
        readings[torch.is_grad_enabled()] += len(prompts)
        return to_blocks(backbone, prompts)

    options = {"stages": "grpo", "max_completion_length": 8, "max_steps": 3}
    data = write_videos(bench.new_folder(), episodes=12, frames=10)  # the count is that of any data
    flags = bench.flags(config=GPU_RECIPE, data=data, **options)
    with patch.object(PackedBackbone, "_blocks", counted):
        step_seconds(script("autoeval_p", flags), 1)
    prompts = 2 * PROMPTS
    return Line(
        "GRPO: readings of a prompt in the gradient pass",
        readings[True] / prompts,
        "1",
        f"and {readings[False] / prompts / 2:.2f} in each of the two passes without gradients",
    )


class _Operations(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += 1
        return function(*args, **kwargs or {})


def _operations_per_token(settings: BackboneSettings) -> Line:
    """The difference between a longer and a shorter answer, which leaves out the prompt."""

    def count(rank: int, *, packing: bool) -> float:
        backbone = load_backbone(
            settings.model_copy(update={"lora_rank": rank}), Runtime(_CPU, packing=packing)
        )
        backbone.processor.stop_token_ids = [backbone.lm_head.out_features]  # which is no token
        image = np.zeros((backbone.image_size, backbone.image_size, 3), np.uint8)
        backbone.image_features([image])
        prompts = [Prompt("move it " * (1 + number), [image], [[]]) for number in range(PROMPTS)]
        rows, totals = [prompt for prompt in prompts for _ in range(SAMPLES if packing else 1)], []
        for tokens in (2, 6):
            with _Operations() as operations:
                backbone.generate(rows, Sampling(tokens))
            totals.append(operations.count)
        return (totals[1] - totals[0]) / 4

    adapted, bare, stock = (
        count(settings.lora_rank, packing=True),
        count(0, packing=True),
        count(0, packing=False),
    )
    return Line(
        "A generated token's operations, over those without adapters",
        adapted / bare,
        "≤ 1.15",
        f"{adapted:,.0f} against {bare:,.0f}; the stock model's own generation takes {stock:,.0f}",
    )
