"""The vision tower's outputs, kept in memory and on disk, so that an image is encoded once.

A file's name is a digest of all that its contents depend on, so none can go stale. It starts with
a checksum, so one that is half written, or being written by another process, reads as absent.
"""

import hashlib
import logging
import os
import shutil
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import isfinite, nan
from pathlib import Path

import safetensors.torch
import torch
from platformdirs import user_cache_path
from torch import Tensor

from densejudge.errors import UserError

log = logging.getLogger(__name__)

FOLDER_VARIABLE, SIZE_VARIABLE = "DENSEJUDGE_CACHE", "DENSEJUDGE_CACHE_GB"
DEFAULT_GIGABYTES = 20

MEMORY_BYTES = 256 << 20  # the system keeps more of the files in memory, when it has room
GPU_MEMORY_BYTES = 1 << 30  # of main memory, with no disk: the images of a GRPO step, and more
_LEFT_FREE = 10e9  # for checkpoints, which may share the disk
_SWEPT_SHARE = 0.1  # of the limit: freed by a sweep, and written before the next
_SUFFIX = ".features"


class _MemoryCache:
    """The entries used last, which all have one shape, in one block.

    Kept as separate tensors, they fragment the heap until it is forty times their size.
    """

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._block: Tensor | None = None
        self._rows: OrderedDict[str, int] = OrderedDict()

    def get(self, key: str) -> Tensor | None:
        if self._block is None or key not in self._rows:
            return None
        self._rows.move_to_end(key)
        return self._block[self._rows[key]].clone()

    def put(self, key: str, features: Tensor) -> None:
        if self._block is None:
            with torch.inference_mode(False):  # or it could not be written outside that mode
                rows = self.most_bytes // features.nbytes
                self._block = torch.empty(rows, *features.shape, dtype=features.dtype, device="cpu")
        if len(self._block) and key not in self._rows:
            is_full = len(self._rows) == len(self._block)
            self._rows[key] = self._rows.popitem(last=False)[1] if is_full else len(self._rows)
            self._block[self._rows[key]] = features

    def clear(self) -> None:
        self._rows.clear()


class FeatureCache:
    """Features by the key of their image: in memory, and behind that on a disk if one is given."""

    def __init__(self, disk: "DiskCache | None" = None, memory_bytes: int = MEMORY_BYTES) -> None:
        self.disk, self._memory = disk, _MemoryCache(memory_bytes)

    @classmethod
    def from_environment(cls, tower_digest: Callable[[], bytes]) -> "FeatureCache":
        """The disk's folder and size belong to the machine, and so to no recipe or checkpoint."""
        folder = Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("densejudge"))
        size = os.environ.get(SIZE_VARIABLE)
        gigabytes = nan
        with suppress(ValueError):
            gigabytes = float(size or DEFAULT_GIGABYTES)
        if not (isfinite(gigabytes) and gigabytes >= 0):
            raise UserError(
                f"{SIZE_VARIABLE} is {size!r}. Give a number of gigabytes, or 0 for none."
            )
        if not gigabytes:
            return cls()
        folder = folder.expanduser() / "features"
        return cls(DiskCache(folder, gigabytes * 1e9, tower_digest))

    def get(self, key: str) -> Tensor | None:
        features = self._memory.get(key)
        if features is None and self.disk and (features := self.disk.get(key)) is not None:
            self._memory.put(key, features)
        return features

    def put(self, key: str, features: Tensor) -> None:
        self._memory.put(key, features)
        if self.disk:
            self.disk.put(key, features)

    def clear(self) -> None:
        """Forget what is in memory."""
        self._memory.clear()


class DiskCache:
    def __init__(
        self,
        folder: Path,
        most_bytes: float,
        tower_digest: Callable[[], bytes] = bytes,
    ) -> None:
        self.folder, self.most_bytes = folder, most_bytes
        self._tower_digest = cache(tower_digest)  # not known until the tower has its precision
        self._bytes_until_sweep = 0.0
        # A process writes one full cache at most. More would only push out its own entries.
        self._write_budget = most_bytes

    def put(self, key: str, features: Tensor) -> None:
        self._write_budget -= features.nbytes
        if self._write_budget < 0:
            return
        try:
            self._write(key, safetensors.torch.save({"features": features}))
        except OSError as error:
            self._write_budget = 0
            log.warning(
                f"{self.folder}: {error.strerror}, so no more image features are kept there. Name "
                f"another folder as {FOLDER_VARIABLE}."
            )

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(self._tower_digest() + key.encode()).hexdigest()
        return self.folder / name[:2] / f"{name}{_SUFFIX}"

    def get(self, key: str) -> Tensor | None:
        try:
            checksum, _, contents = self._path(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != _checksum(contents):
            return None
        with suppress(OSError):  # a cache that is read-only still serves
            os.utime(self._path(key))
        return safetensors.torch.load(contents)["features"]

    def _write(self, key: str, contents: bytes) -> None:
        path, entry = self._path(key), _checksum(contents) + b"\n" + contents
        path.parent.mkdir(parents=True, exist_ok=True)
        if len(entry) > self._bytes_until_sweep:
            self._sweep()
        if len(entry) <= self._bytes_until_sweep:
            if shutil.disk_usage(self.folder).free < _LEFT_FREE:
                raise OSError(0, f"Under {_LEFT_FREE / 1e9:g} GB is free")
            path.write_bytes(entry)
            self._bytes_until_sweep -= len(entry)

    def _sweep(self) -> None:
        """Make room by deleting the entries that were used longest ago."""
        entries = []
        for path in self.folder.glob(f"??/*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # another process may be sweeping too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._bytes_until_sweep, kept = self.most_bytes * _SWEPT_SHARE, 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self.most_bytes - self._bytes_until_sweep:
                path.unlink(missing_ok=True)


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
