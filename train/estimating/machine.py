"""The machine that a dry run estimates for: this one, or the GPUs that --gpus names."""

from dataclasses import dataclass
from functools import cache

import psutil
import torch

from densejudge.models.hardware import CACHE_SHARE, Runtime, matmul_flops, memory_bytes
from densejudge.processes import process_count
from densejudge.train.runs.gpus import Gpus

_CUDA_CONTEXT_BYTES = 1e9
# The share of the measured matrix rate that a whole pass reaches. The GPU's is a guess.
_CPU_EFFICIENCY, _GPU_EFFICIENCY = 0.75, 0.45
SHARE_OF_PEAK = 0.35  # the same guess, for a GPU of which only the nominal rate is known
_CPU_BYTES_PER_SECOND, _GPU_BYTES_PER_SECOND = 15e9, 1e12


@dataclass(frozen=True)
class Machine:
    runtime: Runtime  # of the dry run itself
    gpus: Gpus | None = None

    @property
    def name(self) -> str:
        return f"{self.gpus.count} × {self.gpus.name}" if self.gpus else str(self.runtime.device)

    @property
    def is_gpu(self) -> bool:
        return self.gpus is not None or self.runtime.device.type == "cuda"

    @property
    def processes(self) -> int:
        return self.gpus.count if self.gpus else process_count()

    @property
    def memory_bytes(self) -> float:
        """Of one process."""
        return self.gpus.gigabytes * 1e9 if self.gpus else memory_bytes(self.runtime.device)

    @property
    def program_bytes(self) -> float:
        return _CUDA_CONTEXT_BYTES if self.is_gpu else psutil.Process().memory_info().rss

    @property
    def kv_cache_budget(self) -> float:
        given = self.runtime.generation_cache_gb
        return CACHE_SHARE * self.memory_bytes if given is None else given * 1e9

    @property
    def bytes_per_second(self) -> float:
        if self.gpus:
            return self.gpus.terabytes_per_second * 1e12
        return _GPU_BYTES_PER_SECOND if self.is_gpu else _CPU_BYTES_PER_SECOND

    def dtype(self, here: torch.dtype) -> torch.dtype:
        """The precision of what has this one in the dry run. Every named card has bf16."""
        return torch.bfloat16 if self.gpus else here

    def flops(self, dtype: torch.dtype) -> float:
        """The rate of a whole pass."""
        if self.gpus:
            return SHARE_OF_PEAK * self.gpus.teraflops * 1e12
        efficiency = _GPU_EFFICIENCY if self.is_gpu else _CPU_EFFICIENCY
        return efficiency * _measured_flops(self.runtime.device, dtype)


@cache
def _measured_flops(device: torch.device, dtype: torch.dtype) -> float:
    return matmul_flops(device, dtype, 0.5)
