"""How a model is run on this machine: its device, precision, threads and memory."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import psutil
import torch

from densejudge.errors import UserError

JUDGING_REMEDY = "Use fewer --cameras or a smaller judge, or free the GPU of other programs."

_BF16_MARGIN = 1.25  # a near tie goes to float32, so that noise does not change the choice
CACHE_SHARE = 0.2  # of the device's memory


@dataclass(frozen=True)
class Runtime:
    """The choices that belong to a machine or a launch. None of them is saved in a checkpoint."""

    device: torch.device
    cpu_bf16: bool | None = None  # by default, if it is measured to be faster
    packing: bool = True  # use the packed path and the feature cache, where they are exact
    runs_stock_model: bool = False  # TRL calls it too, on GRPO's plain path
    attention: str | None = None  # transformers' `attn_implementation`
    generation_cache_gb: float | None = None
    zero_stage: int | None = None
    load_weights: bool = True  # a dry run needs only their shapes

    @property
    def fastest_dtype(self) -> torch.dtype:
        chosen = self.cpu_bf16 if self.device.type == "cpu" else None
        in_bf16 = has_fast_bf16(self.device) if chosen is None else chosen
        return torch.bfloat16 if in_bf16 else torch.float32

    @property
    def language_dtype(self) -> torch.dtype:
        """On a CPU, float32 keeps a score from depending on what it was batched with."""
        return torch.float32 if self.device.type == "cpu" else self.fastest_dtype

    @property
    def tokens_per_pass(self) -> int:
        return tokens_per_pass(memory_bytes(self.device), self.device.type == "cuda")

    @property
    def kv_cache_budget(self) -> float:
        """The most that the key-value cache may take while answers are generated."""
        if self.generation_cache_gb is not None:
            return self.generation_cache_gb * 1e9
        return CACHE_SHARE * memory_bytes(self.device)


def tokens_per_pass(memory: float, is_gpu: bool) -> int:
    """How many prompt tokens a grader judges at once: about 500 for each gigabyte of a GPU."""
    return int(memory / 2e6) if is_gpu else 8192


@cache
def has_fast_bf16(device: torch.device) -> bool:
    """A CPU is timed, because bf16 can be slower even where its feature flags offer it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    return matmul_flops(device, torch.bfloat16) > _BF16_MARGIN * matmul_flops(device, torch.float32)


def matmul_flops(device: torch.device, dtype: torch.dtype, seconds: float = 0.1) -> float:
    """The best rate, in operations a second, that a linear layer reaches in about this long."""
    rows, width = (256, 768) if device.type == "cpu" else (4096, 4096)
    inputs, weight = (torch.ones(n, width, dtype=dtype, device=device) for n in (rows, width))
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < seconds:  # the first call also chooses a kernel
        began = time.perf_counter()
        with torch.autocast(device.type, enabled=False):
            torch.nn.functional.linear(inputs, weight)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * width**2 / min(times)


def memory_bytes(device: torch.device) -> float:
    """A GPU's memory, or this process's share of the main memory."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total / local_process_count()


def gpu_gigabytes() -> float:
    """The memory of the first GPU, or 0."""
    return memory_bytes(torch.device("cuda", 0)) / 1e9 if torch.cuda.is_available() else 0


def use_cpu_threads(threads: int | None) -> None:
    """`accelerate launch` leaves a process one thread. By default, take its share of the cores."""
    if threads is None:
        physical = psutil.cpu_count(logical=False) or 1
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical
        threads = max(1, min(physical, allowed) // local_process_count())
    torch.set_num_threads(threads)


@contextmanager
def explain_out_of_memory(remedy: str) -> Iterator[None]:
    """Turn running out of memory into a user's error that ends with the remedy."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only a GPU's allocator has an exception of its own.
        signs = ("out of memory", "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED")
        is_own = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not is_own and not any(sign in str(error) for sign in signs):
            raise
        raise UserError(f"there is not enough memory. {remedy}") from None


def local_process_count() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))
