"""What the judges' models share: the backbone, and the summary that their heads read."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn

from densejudge.models.backbone import Backbone
from densejudge.models.packing import BranchStates

SUMMARY_WIDTH = 256
_REGIONS = 4  # a side
_REGION_WIDTH = 32


class JudgeModel(nn.Module, ABC):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    @abstractmethod
    def read(self, inputs: Any) -> Any:
        """`forward`, but never under the mixed precision that a Trainer wraps that in."""

    def forward(self, inputs: Any) -> Any:
        return self.read(inputs)

    def activation_checkpointing_enable(self, **options: Any) -> None:
        self.backbone.language.activation_checkpointing_enable(**options)


class ExactLinear(nn.Linear):
    """Computes in float32, under mixed precision and when DeepSpeed has cast it to bf16.

    In bf16, progress near 1 would move in steps of 0.004.
    """

    def forward(self, input: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.float()
        with torch.autocast(input.device.type, enabled=False):
            return nn.functional.linear(input.float(), self.weight.float(), bias)


class Readout(nn.Module):
    """Sums up a branch from its last token and from regions of its image, which say where.

    The task gates the summary, since one picture can mean opposite things under two instructions,
    and a shortened backbone's later tokens barely differ between them. The gate takes the maximum
    over the task's tokens, because a mean drowns the one word that tells two tasks apart.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.region = ExactLinear(hidden, _REGION_WIDTH)
        self.neck = ExactLinear(hidden + _REGIONS**2 * _REGION_WIDTH, SUMMARY_WIDTH)
        self.gate = ExactLinear(hidden, SUMMARY_WIDTH)
        self.mix = ExactLinear(SUMMARY_WIDTH, SUMMARY_WIDTH)

    def forward(self, states: BranchStates) -> Tensor:
        regions = rearrange(self.region(_normalised(states.image)), "n h w c -> n c h w")
        regions = nn.functional.adaptive_avg_pool2d(regions, _REGIONS).flatten(1)
        seen = self.neck(torch.cat([_normalised(states.answer), regions], dim=1))
        gated = nn.functional.gelu(seen) * self.gate(_normalised(states.task)).amax(dim=1)
        return nn.functional.gelu(self.mix(gated))


def _normalised(hidden: Tensor) -> Tensor:
    return nn.functional.layer_norm(hidden.float(), hidden.shape[-1:])
