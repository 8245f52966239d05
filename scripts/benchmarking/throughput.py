"""Each training script under a GPU recipe: its speed, its memory and its use of the arithmetic."""

import gc
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.module_tracker import ModuleTracker

from benchmarking.bench import (
    Bench,
    Line,
    answers_of_full_length,
    script,
    step_seconds,
    with_caches,
)

H100_TERAFLOPS = 989  # dense bf16, the SXM card
RUNS = {
    "PRM": ("prm", {}),
    "AutoEval-S": ("autoeval_s", {}),
    "AutoEval-P warm-up": ("autoeval_p", {"stages": "warmup"}),
    "AutoEval-P GRPO": ("autoeval_p", {"stages": "grpo"}),
}


class Flops:
    """Of the linear layers, forward and backward. Attention and recomputation are not counted."""

    def __init__(self) -> None:
        self.by_step, self._tracker = [0], ModuleTracker()

    def count(self, module: nn.Module, inputs: tuple[Tensor, ...], _: object) -> None:
        if isinstance(module, nn.Linear) and not self._tracker.is_bw:
            backward = inputs[0].requires_grad + module.weight.requires_grad
            passes = 1 + backward * torch.is_grad_enabled()
            self.by_step[-1] += 2 * passes * inputs[0].numel() * module.out_features


def measure(bench: Bench, peak_teraflops: float = H100_TERAFLOPS) -> Iterator[Line]:
    for name, (kind, options) in RUNS.items():
        is_grpo = options.get("stages") == "grpo"
        steps = 1 if bench.quick else 2 if is_grpo else 10
        small = {"dataloader_num_workers": 0, "gradient_accumulation_steps": 2}
        small |= {"max_completion_length": 8} if is_grpo else {"per_device_train_batch_size": 1}
        flags = bench.flags(config="qwen3_vl_4b", **options, **(small if bench.quick else {}))
        taken, flops, gigabytes = _run(bench, kind, flags, steps)
        memory = f", at most {gigabytes:.1f} GB of the GPU" if gigabytes else ""
        yield Line(
            f"{name}, % of {peak_teraflops:g} TFLOP/s",
            flops / taken / peak_teraflops / 1e10,
            "≥ 40 on an H100" if kind == "prm" else "",
            f"{taken / steps:.2f} s a step, {flops / taken / 1e12:.3g} TFLOP/s{memory}",
        )


def _run(bench: Bench, kind: str, flags: list[str], steps: int) -> tuple[float, int, float]:
    gc.collect()
    if on_gpu := torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    flops = Flops()
    with (
        answers_of_full_length(bench),
        with_caches(bench.empty_cache),
        register_module_forward_hook(flops.count),
        register_optimizer_step_post_hook(lambda *_: flops.by_step.append(0)),
    ):
        taken = sum(step_seconds(script(kind, flags), steps))
    return taken, sum(flops.by_step[1:]), torch.cuda.max_memory_allocated() / 1e9 if on_gpu else 0
