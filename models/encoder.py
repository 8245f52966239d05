"""Send images through the vision tower: each distinct one once, and several at a time."""

import hashlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.feature_cache import FeatureCache

_CPU_BATCH, _GPU_BATCH = 12, 32


class Encoder:
    def __init__(
        self, run_tower: Callable[[Sequence[Pixels]], Tensor], digest: bytes, device: torch.device
    ) -> None:
        """`digest` is of all that an image's features depend on, but the image."""
        self.run_tower, self.digest, self.device = run_tower, digest, device
        self.cache = FeatureCache.from_environment()
        self._batches_are_exact: bool | None = None

    @torch.no_grad()
    def encode(self, images: Sequence[Pixels]) -> Tensor:
        keys = [hashlib.sha256(self.digest + image.tobytes()).hexdigest() for image in images]
        distinct = dict(zip(keys, images, strict=True))
        found = {key: known for key in distinct if (known := self.cache.get(key)) is not None}
        new = [key for key in distinct if key not in found]
        on_cpu = self.device.type == "cpu"
        run, at_once = (self._run_exactly, _CPU_BATCH) if on_cpu else (self.run_tower, _GPU_BATCH)
        for start in range(0, len(new), at_once):
            some = new[start : start + at_once]
            with torch.autocast(self.device.type, enabled=False):
                batch = run([distinct[key] for key in some])
            for key, features in zip(some, batch, strict=True):
                found[key] = features
                self.cache.put(key, features.to("cpu", copy=True).contiguous())
        return torch.stack([found[key].to(self.device) for key in keys])

    def _run_exactly(self, images: Sequence[Pixels]) -> Tensor:
        """On a CPU, an image's features never depend on what it was encoded with.

        A batch is faster, but some processors round it differently. The first one tells.
        """
        if len(images) == _CPU_BATCH and self._batches_are_exact is not False:
            batch = self.run_tower(images)
            if self._batches_are_exact is None:
                self._batches_are_exact = torch.equal(batch[-1:], self.run_tower(images[-1:]))
            if self._batches_are_exact:
                return batch
        return torch.cat([self.run_tower([image]) for image in images])
