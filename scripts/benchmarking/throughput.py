"""Each trainer under its default GPU recipe: a few steps, and then its judge reloads and grades.

Only useful work is counted: no padding, no attention that a mask hides, and no recomputation.
"""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarking.bench import Bench, Line, now, peak_gigabytes, quietly
from densejudge import load_judge, read_episodes
from densejudge.models.backbone import parts
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.train.estimating.shapes import Stack, patches_per_image
from densejudge.train.runs.recipe import GPU_RECIPE

H100_TERAFLOPS = 989  # dense bf16, the SXM card
STAGES = {
    "prm": ["PRM"],
    "autoeval_s": ["AutoEval-S"],
    "autoeval_p": ["AutoEval-P warm-up", "AutoEval-P GRPO"],
}
_EPISODES = 64


class _Totals(NamedTuple):
    """Since the run began, at the end of an optimiser step."""

    seconds: float
    tokens: int  # that were trained on
    flops: float
    gigabytes: float  # the peak


class UsefulWork:
    """Counts what the language model's layers and the tower do, but not the output layer."""

    def __init__(self) -> None:
        self.tokens, self.flops = 0, 0.0
        self.by_stage: dict[object, list[_Totals]] = defaultdict(list)  # by its optimiser
        self._shapes: tuple[Stack, Stack, int] | None = None

    @contextmanager
    def counting(self) -> Iterator[None]:
        run_language, run_tower = PackedBackbone._run_language, PackedBackbone._run_tower

        def language(backbone: Any, embeddings: Tensor, *args: Any, **options: Any) -> Tensor:
            self._count_language(backbone, embeddings.shape[:2].numel(), attention=args[1])
            return run_language(backbone, embeddings, *args, **options)

        def tower(backbone: Any, images: Any) -> Tensor:
            _, stack, patches = self._shapes_of(backbone)
            self.flops += stack.forward_flops(len(images) * patches, patches)
            return run_tower(backbone, images)

        def after_step(optimiser: object, *_: object) -> None:
            totals = _Totals(now(), self.tokens, self.flops, peak_gigabytes())
            self.by_stage[optimiser].append(totals)

        with (
            patch.multiple(PackedBackbone, _run_language=language, _run_tower=tower),
            register_optimizer_step_post_hook(after_step),
        ):
            yield

    def _count_language(self, backbone: Any, tokens: int, attention: object) -> None:
        spans = getattr(attention, "spans", ())  # a generated token's attention is left out
        visible = sum(count * length * (context + length / 2) for count, length, context in spans)
        forward = self._shapes_of(backbone)[0].forward_flops(tokens, visible / tokens)
        # With frozen weights, the backward pass costs as much as the forward one.
        self.flops += forward * (2 if torch.is_grad_enabled() else 1)
        self.tokens += tokens if torch.is_grad_enabled() else 0

    def _shapes_of(self, backbone: Any) -> tuple[Stack, Stack, int]:
        if self._shapes is None:
            self._shapes = (
                Stack.of(
                    parts.language_layers(backbone.model), backbone.text_config, torch.bfloat16
                ),
                Stack.of(parts.vision_blocks(backbone.model), None, torch.bfloat16),
                patches_per_image(backbone),
            )
        return self._shapes


def measure(bench: Bench, peak_teraflops: float = H100_TERAFLOPS) -> Iterator[Line]:
    for kind, names in STAGES.items():
        judge = bench.new_folder()
        stages = _train(kind, bench.flags(output_dir=judge, **_options(bench, kind)))
        require_a_grade(judge, bench.data)
        for name, (first, *later) in zip(names, stages, strict=True):  # the first chooses kernels
            last = later[-1]
            seconds, flops = last.seconds - first.seconds, last.flops - first.flops
            yield Line(
                f"{name}: MFU, in % of {peak_teraflops:g} TFLOP/s",
                flops / seconds / peak_teraflops / 1e10,
                "≥ 40 on an H100" if kind == "prm" else "",
                f"{(last.tokens - first.tokens) / seconds:,.0f} tokens a second, "
                f"{seconds / len(later):.2f} s a step, {last.gigabytes:.1f} GB at the peak",
            )


def require_a_grade(folder: Path, data: Path) -> None:
    with quietly():
        grade = load_judge(folder).grade(read_episodes(data)[0])
    if grade.p_success is None and grade.error is None:  # a random reasoner's answer is broken
        raise RuntimeError(f"the judge in {folder} gave {grade}")


def _options(bench: Bench, kind: str) -> dict[str, object]:
    """The recipe's own batches and sizes, with few steps and a short scorecard."""
    steps, ids = 2 if bench.quick else 6, [e.id for e in read_episodes(bench.data)]
    (chosen := bench.new_folder() / "episodes.txt").write_text(
        "\n".join(ids[:: max(1, len(ids) // (12 if bench.quick else _EPISODES))])
    )
    options: dict[str, object] = {"config": GPU_RECIPE, "episodes": chosen, "max_steps": steps}
    options |= {"save_steps": steps, "max_scored_episodes": 2, "scored_frames": 2}
    options |= {"sections": "progress" if kind == "prm" else "eval_actions"}
    if kind == "prm":
        options |= {"few_shot_baseline": False}  # it needs a download
    if kind == "autoeval_p":
        options |= {"sft_steps": steps, "max_steps": min(steps, 3)}
    if bench.quick:
        options |= {"dataloader_num_workers": 1}
        options |= {"max_completion_length": 8} if kind == "autoeval_p" else {}
    return options


def _train(kind: str, flags: list[str]) -> list[list[_Totals]]:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    work = UsefulWork()
    with work.counting(), quietly():
        import_module(f"densejudge.train.{kind}").main(flags)
    if not work.tokens:
        raise RuntimeError("useful work is counted on the packed path, which this model lacks")
    return list(work.by_stage.values())
