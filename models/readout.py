"""What the judges' networks share: their base classes, and the features that their heads read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import torch
from einops import rearrange
from torch import Tensor, nn

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates
from densejudge.models.hardware import Runtime

POOLED_WIDTH = 256
REGIONS = 4  # an image is pooled into a square grid with this many regions on a side
_REGION_WIDTH = 32


class Pretrained(Protocol):
    """The downloaded model that a judge is built on: a backbone, or a patch encoder."""

    model: Any  # as transformers loads it
    runtime: Runtime
    device: torch.device
    image_size: int

    def image_features(self, images: Sequence[Pixels]) -> Tensor:
        """[images, rows, columns, width]"""


class JudgeModel(nn.Module, ABC):
    @property
    @abstractmethod
    def pretrained(self) -> Pretrained: ...

    @abstractmethod
    def predict(self, inputs: Any) -> Any:
        """The forward pass. Judging calls it directly, as a Trainer wraps `forward` in autocast."""

    def forward(self, inputs: Any) -> Any:
        return self.predict(inputs)

    def activation_checkpointing_enable(self, **options: Any) -> None:
        """The Trainer calls this. Only a backbone keeps enough activations to gain from it."""

    def gradient_checkpointing_enable(self, **options: Any) -> None:
        """The name that the Trainer calls before transformers 5.23."""
        self.activation_checkpointing_enable(**options)


class BackboneModel(JudgeModel):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    @property
    def pretrained(self) -> Backbone:
        return self.backbone

    def with_heads_on_device(self) -> Self:
        """Move all but the backbone, whose loader has already placed each of its weights."""
        if self.backbone.runtime.load_weights:
            for module in self.children():
                if module is not self.backbone:
                    module.to(self.backbone.device)
        return self

    def activation_checkpointing_enable(self, **options: Any) -> None:
        self.backbone.enable_checkpointing(options)


class Float32Linear(nn.Linear):
    """Computes in float32, under mixed precision and when DeepSpeed has cast it to bf16.

    In bf16, progress near 1 would move in steps of 0.004.
    """

    def forward(self, input: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.float()
        with torch.autocast(input.device.type, enabled=False):
            return nn.functional.linear(input.float(), self.weight.float(), bias)


class Readout(nn.Module):
    """Pools a branch from its last token, and from regions of its image to keep positions.

    The instruction gates the result, since one image can mean opposite things under two tasks, and
    a shortened backbone's later tokens barely differ between them. The gate takes the maximum over
    the instruction's tokens, because a mean would lose the one word that tells two tasks apart.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.region = Float32Linear(hidden, _REGION_WIDTH)
        self.neck = Float32Linear(hidden + REGIONS**2 * _REGION_WIDTH, POOLED_WIDTH)
        self.gate = Float32Linear(hidden, POOLED_WIDTH)
        self.mix = Float32Linear(POOLED_WIDTH, POOLED_WIDTH)

    def regions(self, states: BranchStates) -> Tensor:
        regions = rearrange(self.region(normalised(states.image)), "n h w c -> n c h w")
        return nn.functional.adaptive_avg_pool2d(regions, REGIONS).flatten(1)

    def forward(self, states: BranchStates, regions: Tensor | None = None) -> Tensor:
        regions = self.regions(states) if regions is None else regions
        features = self.neck(torch.cat([normalised(states.last_token), regions], dim=1))
        gated = nn.functional.gelu(features) * self.gate(normalised(states.instruction)).amax(dim=1)
        return nn.functional.gelu(self.mix(gated))


def normalised(hidden: Tensor) -> Tensor:
    return nn.functional.layer_norm(hidden.float(), hidden.shape[-1:])
