"""Measure what the judges cost, each against its alternative, in one run on a CPU or a GPU.

  scoring     a PRM against the bare backbone, and against the pairwise protocol
  caching     PRM training with the feature cache and without
  grpo        a GRPO step against TRL's stock trainer
  memory      a new frame with memory and without, early and late in a rollout
  serving     a served frame against a local one, and 8 clients against one
  scale       ten times the episodes, and ten times their length
  reading     opening 10,000 episodes, and the memory that a 4K video takes
  waste       padding, hidden attention and repeated work, with the 4B recipes' shapes
  workers     a loader worker's examples a second, against what an H100 would take
  first_step  the time from loading a model to its first step, on 1,000 episodes
  against     a PRM step, against the same in the checkout that --against names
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
    against,
    caching,
    dry_run,
    grpo,
    loading,
    memory,
    reading,
    scale,
    scoring,
    serving,
    throughput,
    waste,
)
from benchmarking.bench import Bench
from benchmarking.random_backbone import TEXT_SHAPES, save_random_qwen3_vl
from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.readers import SAMPLE
from densejudge.errors import UserError
from densejudge.models.hardware import has_fast_bf16, use_cpu_threads
from densejudge.models.settings import BackboneSettings
from densejudge.pretrained import chosen_device

MEASURES = {
    "scoring": scoring.measure,
    "caching": caching.measure,
    "grpo": grpo.measure,
    "memory": memory.measure,
    "serving": serving.measure,
    "scale": scale.measure,
    "reading": reading.measure,
    "waste": waste.measure,
    "workers": loading.measure_workers,
    "first_step": loading.measure_first_step,
}
ON_A_GPU = ["throughput", "dry_run"]


def main(argv: Sequence[str] | None = None) -> None:
    device = chosen_device()
    on_gpu = device.type == "cuda"
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=[*MEASURES, *ON_A_GPU, "against"])
    parser.add_argument("--data", type=Path, default=Path(SAMPLE), help="By default the sample.")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="Of another release.")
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
    add_threads_flag(parser)
    parser.add_argument("--quick", action="store_true", help="Only see that everything runs.")
    args = parser.parse_args(argv)
    names = args.only or [
        *MEASURES,
        *(ON_A_GPU if on_gpu else []),
        *(["against"] if args.against else []),
    ]
    if "against" in names and args.against is None:
        raise UserError(
            "--only against needs another checkout of densejudge. Give it as --against."
        )

    disable_progress_bar()
    use_cpu_threads(args.threads)
    machine = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    console.print(f"{args.model} on {machine}, in {'bf16' if has_fast_bf16(device) else 'float32'}")
    measures = dict(MEASURES)
    measures["throughput"] = partial(throughput.measure, peak_teraflops=args.peak_teraflops)
    measures["dry_run"] = dry_run.measure
    measures["against"] = lambda bench: against.measure(bench, args.against.resolve())

    with TemporaryDirectory() as scratch:
        if args.model in TEXT_SHAPES:
            folder = Path(scratch, "backbone")
            args.model = str(save_random_qwen3_vl(args.model, folder, layers=args.language_layers))
        data = args.data.resolve() if args.data.exists() else args.data
        bench = Bench(BackboneSettings.taken_from(vars(args)), Path(scratch), args.quick, data)
        for name in names:
            for what, value, goal, detail in measures[name](bench):
                console.print(f"{what:<60}{value:>7.2f}  {goal:<12} {detail}")


if __name__ == "__main__":
    run(main)
