"""Send images through the vision tower: each distinct one once, and several at a time."""

import hashlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.feature_cache import FeatureCache

_CPU_BATCH, GPU_BATCH = 12, 32


class ImageEncoder:
    def __init__(
        self,
        run_tower: Callable[[Sequence[Pixels]], Tensor],
        cache: FeatureCache,
        device: torch.device,
    ) -> None:
        self.run_tower, self.cache, self.device = run_tower, cache, device
        self.batch_size = _CPU_BATCH if device.type == "cpu" else GPU_BATCH
        self._batches_are_exact: bool | None = None

    @torch.no_grad()
    def encode(self, images: Sequence[Pixels]) -> Tensor:
        keys = list(map(_key, images))
        distinct = dict(zip(keys, images, strict=True))
        found = {key: known for key in distinct if (known := self.cache.get(key)) is not None}
        new = [key for key in distinct if key not in found]
        run = self._run_batch_invariant if self.device.type == "cpu" else self.run_tower
        for start in range(0, len(new), self.batch_size):
            batch = new[start : start + self.batch_size]
            with torch.autocast(self.device.type, enabled=False):
                features = run([distinct[key] for key in batch])
            found |= zip(batch, features, strict=True)
            for key, on_cpu in zip(batch, features.cpu(), strict=True):
                self.cache.put(key, on_cpu.contiguous())
        return torch.stack([found[key].to(self.device) for key in keys])

    def encode_without_cache(self, images: Sequence[Pixels]) -> Tensor:
        """For a tower that is being trained: with gradients, and in one call, as ZeRO-3 needs."""
        self.cache.clear()
        keys = list(map(_key, images))
        distinct = dict(zip(keys, images, strict=True))
        rows = {key: row for row, key in enumerate(distinct)}
        return self.run_tower([*distinct.values()])[[rows[key] for key in keys]]

    def _run_batch_invariant(self, images: Sequence[Pixels]) -> Tensor:
        """On a CPU, an image's features must not depend on what it was encoded with.

        A batch is faster, but some processors round it differently. The first batch shows which.
        """
        if len(images) == _CPU_BATCH and self._batches_are_exact is not False:
            batch = self.run_tower(images)
            if self._batches_are_exact is None:
                self._batches_are_exact = torch.equal(batch[-1:], self.run_tower(images[-1:]))
            if self._batches_are_exact:
                return batch
        return torch.cat([self.run_tower([image]) for image in images])


def _key(image: Pixels) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()
