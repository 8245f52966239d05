"""Check that this machine can train, and see how fast. It needs no network.

Each trainer takes a few steps of its default GPU recipe on a Qwen3-VL-4B with random weights, and
saves a judge, which then reloads and grades. It takes 12 GB of disk in TMPDIR for a while.
"""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from transformers.utils.logging import disable_progress_bar

from benchmarking import throughput
from benchmarking.bench import Bench
from benchmarking.random_backbone import TINY, save_random_qwen3_vl
from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.errors import UserError
from densejudge.gpu import require_triton_compiler
from densejudge.models.hardware import Runtime, matmul_flops, use_cpu_threads
from densejudge.models.settings import BackboneSettings
from densejudge.pretrained import chosen_device
from densejudge.train.runs.gpus import CARD_NAMES, Gpus


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument(
        "--tiny", action="store_true", help="Use a tiny model, which a CPU can run."
    )
    parser.add_argument(
        "--peak_teraflops",
        type=float,
        help="What MFU is a share of. By default the card's nominal rate, or else a measured one.",
    )
    add_threads_flag(parser)
    args, began, device = parser.parse_args(argv), time.monotonic(), chosen_device()
    if args.peak_teraflops is not None and not args.peak_teraflops > 0:
        raise UserError(f"--peak_teraflops is {args.peak_teraflops:g}. Give a rate above 0.")
    if device.type == "cuda":
        require_triton_compiler()
    elif not args.tiny:
        raise UserError("no GPU was found. To try this script on the CPU, give --tiny.")
    name = torch.cuda.get_device_name() if device.type == "cuda" else "the CPU"
    model, size = (TINY, 64) if args.tiny else ("random_qwen3_vl_4b", 448)
    console.print(f"{model} on {name}, with torch {torch.__version__}")
    peak = args.peak_teraflops or _peak_teraflops(name, device)

    disable_progress_bar()
    use_cpu_threads(args.threads)
    # Random features would only push real ones out of the user's cache.
    with TemporaryDirectory() as scratch, patch.dict(os.environ, DENSEJUDGE_CACHE=scratch):
        folder = save_random_qwen3_vl(model, Path(scratch, "backbone"))
        backbone = BackboneSettings(model=str(folder), image_size=size)
        for what, share, _, detail in throughput.measure(
            Bench(backbone, Path(scratch), args.tiny), peak
        ):
            console.print(f"{what:<50}{share:>6.1f}   {detail}")
    seconds = time.monotonic() - began
    console.print(f"All three judges trained, saved, reloaded and graded, in {seconds:.0f} s.")


def _peak_teraflops(name: str, device: torch.device) -> float:
    words = re.split("[ -]", name.upper().replace("RTX 4090", "RTX4090"))
    card = next((card for card in CARD_NAMES.split(", ") if card in words), None)
    if card is not None and not {"PCIE", "NVL"} & set(words):  # those are slower than the SXM card
        return Gpus.parse(card).teraflops
    console.print("Its nominal rate is not known, so MFU is a share of its best measured one.")
    return float(f"{matmul_flops(device, Runtime(device).fastest_dtype, 0.5) / 1e12:.3g}")


if __name__ == "__main__":
    run(main)
