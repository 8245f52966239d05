"""Choose which of a backbone's weights train, and merge its adapters for generation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import nn

from densejudge.models.backbone import parts
from densejudge.models.settings import BackboneSettings


def select_trained_weights(model: Any, settings: BackboneSettings) -> None:
    """Freeze the model, and then add adapters or unfreeze layers as the settings say."""
    model.requires_grad_(False)
    layers, blocks = parts.language_layers(model), parts.vision_blocks(model)
    if settings.full_fine_tuning:  # but not the word embeddings: few words are ever seen
        layers.requires_grad_(True)
    elif settings.lora_rank:
        _add_lora(layers, settings)

    if settings.vision_tuning == "lora":
        _add_lora(blocks, settings)
    elif settings.vision_tuning == "last_blocks":
        blocks[-settings.vision_tuned_blocks :].requires_grad_(True)
    elif settings.vision_tuning == "full":
        for module in parts.tower_modules(model).values():
            module.requires_grad_(True)


def _add_lora(stack: nn.ModuleList, settings: BackboneSettings) -> None:
    """On every nn.Linear. A mixture's experts and router are not such, and get no adapters."""
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,  # type: ignore[arg-type]
        target_modules=parts.linear_names(stack),
    )
    inject_adapter_in_model(config, stack)
    # PEFT would copy each bf16 input to float32, only for autocast to copy it back.
    for layer in stack.modules():
        if isinstance(layer, lora.Linear):
            layer.cast_input_dtype_enabled = False


@contextmanager
def merged_adapters(stack: nn.Module) -> Iterator[None]:
    """For a while, put a plain linear layer with the same result in place of each adapted one.

    Generating a token is many small operations, and adapters would double their number. The merged
    weights are copies, since merging in place and undoing it would round the frozen weights.
    """
    adapted = [(n, layer) for n, layer in stack.named_modules() if isinstance(layer, lora.Linear)]
    try:
        for name, layer in adapted:
            base = cast(nn.Linear, layer.get_base_layer())
            weight = base.weight + layer.get_delta_weight("default")
            merged = nn.Linear(base.in_features, base.out_features, bias=False, device="meta")
            merged.weight, merged.bias = (
                nn.Parameter(weight.to(base.weight.dtype), False),
                base.bias,
            )
            stack.set_submodule(name, merged)
        yield
    finally:
        for name, layer in adapted:
            stack.set_submodule(name, layer)
