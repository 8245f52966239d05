"""Which device and precision suit this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from densejudge.errors import UserError

JUDGING_REMEDY = "Use fewer --cameras or a smaller judge, or free the GPU of other programs."


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 is several times slower than float32, so only native support counts."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(map(capabilities.get, ("avx512_bf16", "amx_bf16")))


def gpu_gigabytes() -> float:
    """The memory of the first GPU, or 0."""
    return (
        torch.cuda.get_device_properties(0).total_memory / 1e9 if torch.cuda.is_available() else 0
    )


def use_cpu_threads(threads: int | None) -> None:
    """`accelerate launch` leaves a process one thread. By default, take its share of the cores."""
    if threads is None:
        physical = int(torch.cpu.get_capabilities().get("num_physical_cores") or 1)
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical
        threads = max(1, min(physical, allowed) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    torch.set_num_threads(threads)


@contextmanager
def short_of_memory(remedy: str) -> Iterator[None]:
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
