"""The vision tower's outputs, kept in memory and on disk, so that an image is encoded once.

An entry's name is a digest of all that its contents depend on, so none can go stale. It starts with
a checksum, so one that is half written, or being written by another process, reads as absent.
"""

import hashlib
import logging
import os
import shutil
from collections import OrderedDict
from contextlib import suppress
from math import isfinite
from pathlib import Path

import safetensors.torch
import torch
from platformdirs import user_cache_path
from torch import Tensor

from densejudge.errors import UserError

log = logging.getLogger(__name__)

FOLDER_VARIABLE, SIZE_VARIABLE = "DENSEJUDGE_CACHE", "DENSEJUDGE_CACHE_GB"
DEFAULT_GIGABYTES = 20

_MEMORY_BYTES = 256 << 20  # the system keeps more of the files in memory, when it has room
_LEFT_FREE = 10e9  # for checkpoints, which may share the disk
_SWEPT_SHARE = 0.1  # of the limit: freed by a sweep, and written before the next
_SUFFIX = ".features"


class _Memory:
    """The entries used last, which all have one shape, in one block.

    As tensors of their own they would each pin a piece of the heap forty times their size.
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


class FeatureCache:
    def __init__(self, folder: Path, most_bytes: float, memory_bytes: int = _MEMORY_BYTES) -> None:
        self.folder, self.most_bytes = folder, most_bytes
        self._memory = _Memory(memory_bytes)
        self._room = 0.0  # the bytes that may be written before a sweep
        # Past the limit, a process would only push out its own entries before it used them again.
        self._allowance = most_bytes

    @classmethod
    def from_environment(cls) -> "FeatureCache":
        """Where a machine has room belongs to the machine, and so to no recipe or checkpoint."""
        folder = os.environ.get(FOLDER_VARIABLE) or user_cache_path("densejudge")
        size = os.environ.get(SIZE_VARIABLE) or DEFAULT_GIGABYTES
        with suppress(ValueError):
            if isfinite(gigabytes := float(size)) and gigabytes >= 0:
                return cls(Path(folder).expanduser() / "features", gigabytes * 1e9)
        raise UserError(f"{SIZE_VARIABLE} is {size!r}. Give a number of gigabytes, or 0 for none.")

    def get(self, key: str) -> Tensor | None:
        features = self._memory.get(key)
        if features is None and self.most_bytes and (features := self._read(key)) is not None:
            self._memory.put(key, features)
        return features

    def put(self, key: str, features: Tensor) -> None:
        self._memory.put(key, features)
        self._allowance -= features.nbytes
        if self._allowance < 0:
            return
        try:
            self._write(key, safetensors.torch.save({"features": features}))
        except OSError as error:
            self._allowance = 0
            log.warning(
                f"{self.folder}: {error.strerror}, so no more image features are kept there. Name "
                f"another folder as {FOLDER_VARIABLE}."
            )

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}{_SUFFIX}"

    def _read(self, key: str) -> Tensor | None:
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
        if len(entry) > self._room:
            self._sweep()
        if len(entry) <= self._room:
            if shutil.disk_usage(self.folder).free < _LEFT_FREE:
                raise OSError(0, f"Under {_LEFT_FREE / 1e9:g} GB is free")
            path.write_bytes(entry)
            self._room -= len(entry)

    def _sweep(self) -> None:
        """Make room by deleting the entries that were used longest ago."""
        entries = []
        for path in self.folder.glob(f"??/*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # another process may be sweeping too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        self._room, kept = self.most_bytes * _SWEPT_SHARE, 0
        for _, size, path in sorted(entries, reverse=True):
            kept += size
            if kept > self.most_bytes - self._room:
                path.unlink(missing_ok=True)


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
