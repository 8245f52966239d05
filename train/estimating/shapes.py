"""The sizes that an estimate rests on: of a stack of layers, and of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import nn

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import Prompt

# A layer keeps about this many values for its backward pass, for each that its linear layers read
# or write. Without gradients it needs far fewer at a time.
_KEPT_PER_LINEAR_VALUE, _LIVE_PER_LINEAR_VALUE = 1.3, 0.6


@dataclass(frozen=True)
class Stack:
    """The language model's layers, or the tower's blocks."""

    layers: int
    width: int
    linear_values: float  # that one layer's linear maps read and write, for one token
    active_weights: float  # of all layers: those that one token is multiplied by
    itemsize: int

    @classmethod
    def of(cls, layers: nn.ModuleList, config: object, dtype: torch.dtype) -> "Stack":
        matrices = [(n, w) for n, w in layers.named_parameters() if w.ndim > 1 and "lora_" not in n]
        chosen = getattr(config, "num_experts_per_tok", 1)

        def count(name: str, weight: torch.Tensor) -> int:
            return chosen if "experts" in name and weight.ndim == 3 else 1

        values = sum(count(n, w) * sum(w.shape[-2:]) for n, w in matrices)
        active = sum(count(n, w) * w.shape[-2:].numel() for n, w in matrices)
        width = next(w.shape[-1] for _, w in matrices if w.ndim == 2)
        return cls(len(layers), width, values / len(layers), active, dtype.itemsize)

    def training_bytes(self, tokens: float, checkpointing: bool) -> float:
        kept = self.linear_values * _KEPT_PER_LINEAR_VALUE
        values = self.layers * self.width + kept if checkpointing else self.layers * kept
        return tokens * values * self.itemsize + self.inference_bytes(tokens)

    def inference_bytes(self, tokens: float) -> float:
        return tokens * self.linear_values * _LIVE_PER_LINEAR_VALUE * self.itemsize

    def forward_flops(self, tokens: float, length: float) -> float:
        return tokens * (2 * self.active_weights + 4 * self.layers * length * self.width)


@dataclass(frozen=True)
class BatchShape:
    tokens: int
    keys: float  # that a token attends to, on average
    images: int  # that the tower is given
    completions: int
    completion_tokens: int

    @classmethod
    def of(cls, backbone: Backbone, prompts: Sequence[Prompt], *, packed: bool) -> "BatchShape":
        counts = list(map(backbone.processor.count_tokens, prompts))
        if packed:
            tokens = sum(context + sum(branches) for context, branches in counts)
            cells = sum(c**2 / 2 + sum(b * (c + b / 2) for b in of_c) for c, of_c in counts)
            keys = cells / tokens
            images = len({image for p in prompts for image in _images(p.context, *p.branches)})
        else:  # each branch has a row, padded to the longest
            rows = [context + branch for context, branches in counts for branch in branches]
            tokens, keys = len(rows) * max(rows), max(rows)
            images = sum(len(_images(p.context, branch)) for p in prompts for branch in p.branches)
        completions = [len(ids) for prompt in prompts for ids in prompt.completions]
        return cls(tokens, keys, images, len(completions), sum(completions))


def _images(*pieces: Sequence[object]) -> list[bytes]:
    return [piece.tobytes() for piece in chain(*pieces) if isinstance(piece, np.ndarray)]


def patches_per_image(backbone: Backbone) -> int:
    """At the size that the processor gives the tower, which may not be the judge's."""
    side = backbone.image_size
    blank = Prompt("", [np.zeros((side, side, 3), np.uint8)], [[]])
    pixels = backbone.processor.batch([blank], torch.device("cpu")).inputs["pixel_values"]
    vision = backbone.model.config.vision_config
    return pixels.numel() // (3 * vision.patch_size**2 * getattr(vision, "temporal_patch_size", 1))
