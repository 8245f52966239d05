"""Operations that some families need a faster kernel for on a GPU."""

import logging
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

_LINEAR_ATTENTION_PACKAGES = {"fla": "flash-linear-attention", "causal_conv1d": "causal-conv1d"}


class _PatchProjection(nn.Conv3d):
    """A convolution over inputs that are each one patch, which is a matrix product."""

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[2:] != self.kernel_size:
            return super().forward(input)
        output = nn.functional.linear(input.flatten(1), self.weight.flatten(1), self.bias)
        return output[..., None, None, None]


def fuse_patch_embedding(model: nn.Module) -> None:
    """Qwen embeds patches with a Conv3d, which some versions of torch and cuDNN run very slowly.

    transformers' `fusion_config` does the same, but renames the weight. Stored checkpoints, PEFT
    and vLLM all need the stock name.
    """
    for module in model.modules():
        if type(module) is nn.Conv3d:
            is_plain = module.padding == (0, 0, 0) and module.dilation == (1, 1, 1)
            if is_plain and module.groups == 1:
                module.__class__ = _PatchProjection


def warn_of_slow_linear_attention(config: Any, device: torch.device) -> None:
    layer_types = getattr(config.get_text_config(), "layer_types", None) or ()
    if device.type != "cuda" or "linear_attention" not in layer_types:
        return
    if missing := [
        name for module, name in _LINEAR_ATTENTION_PACKAGES.items() if not find_spec(module)
    ]:
        log.warning(
            f"This backbone has linear attention, which is far slower without "
            f"{' and '.join(missing)}. Run pip install {' '.join(missing)}."
        )
