"""A few steps of each trainer from its GPU recipe, against its dry run's estimates."""

import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib import import_module

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarking.bench import Bench, Line, in_new_process, now, peak_gigabytes, quietly
from benchmarking.scale import write_videos
from benchmarking.throughput import require_a_grade

STEPS = 3
# A CPU has less than a hundredth of a GPU's arithmetic, so there the batches are the smallest.
_ONE_EXAMPLE = {"gradient_accumulation_steps": 1, "dataloader_num_workers": 0}
_CPU_SIZES = {
    "prm": _ONE_EXAMPLE | {"frames_per_example": 2},
    "autoeval_s": _ONE_EXAMPLE | {"key_frames": 1},
    "autoeval_p": _ONE_EXAMPLE
    | {"key_frames": 1, "sft_accumulation_steps": 1, "max_completion_length": 32}
    | {"num_generations": 4, "per_device_train_batch_size": 4},
}


def measure(bench: Bench) -> Iterator[Line]:
    data = write_videos(bench.new_folder(), episodes=6, frames=20)
    for kind, sizes in _CPU_SIZES.items():
        judge = bench.new_folder()
        flags = bench.flags(
            config="qwen3_vl_2b",
            data=data,
            output_dir=judge,
            max_steps=STEPS,
            save_steps=STEPS,
            scored_frames=2,
            max_scored_episodes=1,
            **({} if torch.cuda.is_available() else sizes),
        )
        estimates = in_new_process(_dry_run, kind, flags, cache=bench.new_folder())
        gigabytes, step_seconds = in_new_process(_train, kind, flags, cache=bench.new_folder())
        in_new_process(require_a_grade, judge, data, cache=bench.new_folder())
        estimated = max(map(float, re.findall(r"Peak memory about (\S+) GB", estimates)))
        yield Line(
            f"{kind}: estimated memory over measured",
            estimated / gigabytes,
            "0.75 to 1.25",
            f"{estimated:.1f} GB against {gigabytes:.1f} GB; the last step took "
            f"{step_seconds:.3g} s, against {re.findall(r'or (.+) s a step', estimates)[-1]} s "
            "estimated; the judge reloads",
        )


def _dry_run(kind: str, flags: list[str]) -> str:
    with redirect_stdout(io.StringIO()) as output:
        import_module(f"densejudge.train.{kind}").main([*flags, "--dry_run"])
    return output.getvalue()


def _train(kind: str, flags: list[str]) -> tuple[float, float]:
    """The whole run's peak memory, scorecards included, and the seconds of its last step."""
    ends: list[float] = []
    with register_optimizer_step_post_hook(lambda *_: ends.append(now())), quietly():
        import_module(f"densejudge.train.{kind}").main(flags)
    return peak_gigabytes(), ends[-1] - ends[-2]
