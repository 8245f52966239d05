"""What the packed path must know about a family. The plain path needs none of this.

To make another family faster, subclass `Family` and list it in `_FAMILIES`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels


@dataclass(frozen=True)
class Family(ABC):
    model: Any
    processor: Any
    device: torch.device

    @abstractmethod
    def image_markers(self) -> tuple[str, str]:
        """The special tokens that come before and after an image's own."""

    @abstractmethod
    def run_tower(self, images: Sequence[Pixels]) -> Tensor:
        """[images, levels, tokens, hidden]. Level 0 is the embedding; others feed deeper layers."""

    def image_positions(self, side: int) -> Tensor:
        """[axes, tokens]: each image token's position, counted from the first's."""
        return torch.arange(side**2)[None]

    def position_arguments(self, position_ids: Tensor) -> dict[str, Any]:
        return {"position_ids": position_ids[0]}

    def deep_feature_arguments(self, is_image: Tensor, levels: Tensor) -> dict[str, Any]:
        """How the language model takes the levels after the first: [levels, tokens, hidden]."""
        return {}


class SmolVLM(Family):
    def image_markers(self) -> tuple[str, str]:
        around = self.processor.fake_image_token
        return around + self.processor.global_image_token, around

    def run_tower(self, images: Sequence[Pixels]) -> Tensor:
        inputs = self.processor.image_processor([list(images)], return_tensors="pt")
        output = self.model.base_model.get_image_features(inputs["pixel_values"].to(self.device))
        features = torch.cat([*output.pooler_output])
        return features.view(len(images), 1, -1, features.shape[-1])


class Qwen25VL(Family):
    def image_markers(self) -> tuple[str, str]:
        return "<|vision_start|>", "<|vision_end|>"

    def run_tower(self, images: Sequence[Pixels]) -> Tensor:
        # With `device`, the images are scaled and cut into patches there, and not on the CPU.
        inputs = self.processor.image_processor(
            list(images), return_tensors="pt", device=self.device
        ).to(self.device)
        output = self.model.base_model.get_image_features(
            inputs["pixel_values"], inputs["image_grid_thw"]
        )
        levels = [output.pooler_output, *getattr(output, "deepstack_features", [])]
        shape = (len(images), *output.pooler_output[0].shape)
        return torch.stack([torch.cat([*level]).view(shape) for level in levels], dim=1)

    def image_positions(self, side: int) -> Tensor:
        """M-RoPE places a token by time, row and column."""
        tokens = torch.arange(side**2)
        return torch.stack([torch.zeros_like(tokens), tokens // side, tokens % side])

    def position_arguments(self, position_ids: Tensor) -> dict[str, Any]:
        return {"position_ids": position_ids}


class Qwen3VL(Qwen25VL):
    """Also adds features from inside the tower to its first language layers (deepstack)."""

    def deep_feature_arguments(self, is_image: Tensor, levels: Tensor) -> dict[str, Any]:
        return {"visual_pos_masks": is_image, "deepstack_visual_embeds": list(levels)}


_FAMILIES: dict[str, type[Family]] = {
    "qwen2_5_vl": Qwen25VL,
    "qwen3_vl": Qwen3VL,
    "qwen3_vl_moe": Qwen3VL,
    "smolvlm": SmolVLM,
}


def packable_family(config: Any, attention: str | None) -> type[Family] | None:
    """The model's family, if packing would be exact for it under this attention kernel.

    The packed path puts its own full attention, which calls `sdpa`, in place of the model's. With
    linear attention, one branch would leak into the next, and a sliding window would be lost.
    """
    text = config.get_text_config()
    if layer_types := getattr(text, "layer_types", None):
        is_full = set(layer_types) == {"full_attention"}
    else:
        is_full = not getattr(text, "sliding_window", None)
    return _FAMILIES.get(config.model_type) if is_full and attention in (None, "sdpa") else None
