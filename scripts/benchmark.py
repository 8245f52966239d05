"""Measure what the judges cost, each against its alternative, in one run on a CPU or a GPU.

  scoring     a PRM against the bare backbone, and against the pairwise protocol
  caching     PRM training with the feature cache and without
  grpo        a GRPO step against TRL's stock trainer
  memory      a new frame with memory and without, early and late in a rollout
  serving     a served frame against a local one, and 8 clients against one
  scale       ten times the episodes, and ten times their length
  reading     opening 10,000 episodes, and the memory that a 4K video takes
  throughput  every training script under its GPU recipe; by default only on a GPU
  dry_run     the same scripts against their dry runs' estimates; by default only on a GPU

Close other programs first.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers.utils.logging import disable_progress_bar

from benchmarking import (
    caching,
    dry_run,
    grpo,
    memory,
    reading,
    scale,
    scoring,
    serving,
    throughput,
)
from benchmarking.bench import Bench
from benchmarking.random_backbone import TEXT_SHAPES, save_random_qwen3_vl
from densejudge.command import console, new_parser, run
from densejudge.models.hardware import has_fast_bf16, use_cpu_threads
from densejudge.models.settings import BackboneSettings
from densejudge.pretrained import chosen_device

MODULES = {
    "scoring": scoring,
    "caching": caching,
    "grpo": grpo,
    "memory": memory,
    "serving": serving,
    "scale": scale,
    "reading": reading,
}


def main(argv: Sequence[str] | None = None) -> None:
    device = chosen_device()
    on_gpu = device.type == "cuda"
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=[*MODULES, "throughput", "dry_run"])
    parser.add_argument(
        "--model",
        default="random_qwen3_vl_4b" if on_gpu else "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        help=f"A backbone, or {' or '.join(TEXT_SHAPES)} to build one with no network. By "
        "default %(default)s.",
    )
    parser.add_argument("--image_size", type=int, default=448 if on_gpu else 256)
    parser.add_argument("--vision_layers", type=int, help="By default all.")
    parser.add_argument("--language_layers", type=int, help="By default all.")
    parser.add_argument("--peak_teraflops", type=float, default=throughput.H100_TERAFLOPS)
    parser.add_argument("--quick", action="store_true", help="Only see that everything runs.")
    args = parser.parse_args(argv)

    disable_progress_bar()
    use_cpu_threads(None)
    machine = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    console.print(f"{args.model} on {machine}, in {'bf16' if has_fast_bf16(device) else 'float32'}")
    measures = {name: module.measure for name, module in MODULES.items()}
    measures["throughput"] = partial(throughput.measure, peak_teraflops=args.peak_teraflops)
    measures["dry_run"] = dry_run.measure

    with TemporaryDirectory() as scratch:
        if args.model in TEXT_SHAPES:
            args.model = str(save_random_qwen3_vl(args.model, Path(scratch, "backbone")))
        bench = Bench(BackboneSettings.taken_from(vars(args)), Path(scratch), args.quick)
        for name in args.only or (measures if on_gpu else MODULES):
            for what, value, goal, detail in measures[name](bench):
                console.print(f"{what:<60}{value:>7.2f}  {goal:<12} {detail}")


if __name__ == "__main__":
    run(main)
