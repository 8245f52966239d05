"""Find the parts of any stock image-text model, whatever its family calls them."""

from typing import Any

from torch import nn


def language_layers(model: Any) -> nn.ModuleList:
    return _main_stack(model.get_decoder())


def vision_blocks(model: Any) -> nn.ModuleList:
    return _main_stack(model.get_encoder(modality="image"))


def tower_modules(model: Any) -> dict[str, nn.Module]:
    """The vision tower and its projector, by name: all that lies beside the language model."""
    children = model.base_model.named_children()
    return {name: child for name, child in children if child is not model.get_decoder()}


def linear_names(stack: nn.ModuleList) -> list[str]:
    """The names that the stack's linear layers go by, such as `q_proj`."""
    linear = (name for name, module in stack.named_modules() if isinstance(module, nn.Linear))
    return sorted({name.rpartition(".")[2] for name in linear})


def count_weights(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


def _main_stack(module: nn.Module) -> nn.ModuleList:
    """The first list of layers. Later ones are extras, such as Qwen3-VL's deepstack mergers."""
    return next(child for child in module.modules() if isinstance(child, nn.ModuleList))
