"""Write a judge's adapter as stock PEFT opens it, with the heads in a file beside it."""

import re
from pathlib import Path

import torch
from peft import LoraConfig
from safetensors.torch import save_file

from densejudge.errors import UserError
from densejudge.models.backbone import parts
from densejudge.models.checkpoint import read_card, read_weights, trained_weights
from densejudge.models.hardware import Runtime
from densejudge.models.loading import judge_class
from densejudge.models.readout import BackboneModel

ADAPTER_FILE, HEADS_FILE = "adapter_model.safetensors", "heads.safetensors"
_PEFT_PREFIX = "base_model.model."


def require_adapter(source: Path) -> None:
    settings = read_card(source).settings
    if settings.get("full_fine_tuning") or not settings.get("lora_rank"):
        raise UserError(
            f"{source}: its language model was not trained with LoRA, so it has no adapter. Leave "
            "out --peft."
        )


def write_adapter(source: Path, target: Path, base_model: str | None) -> None:
    """`base_model` is the backbone's Hub id, if it has one."""
    card, stored = read_card(source), read_weights(source)
    judge = judge_class(card, source)(card, Runtime(torch.device("cpu"), load_weights=False))
    assert isinstance(judge.model, BackboneModel)
    backbone, settings = judge.model.backbone, judge.model.backbone.settings
    stock_names = {id(weight): name for name, weight in backbone.model.named_parameters()}

    adapter, heads = {}, {}
    for name, weight in trained_weights(judge.model).items():
        if id(weight) in stock_names:
            # PEFT leaves the adapter's own name, `default`, out of its files.
            adapter[stock_names[id(weight)].replace(".default.", ".")] = stored[name]
        else:
            heads[name] = stored[name]

    # By full name, so that layers which the judge left out or left frozen get no adapter.
    adapted = sorted({name.partition(".lora_")[0] for name in adapter if ".lora_" in name})
    whole = {
        "last_blocks": list(parts.vision_blocks(backbone.model))[-settings.vision_tuned_blocks :],
        "full": list(parts.tower_modules(backbone.model).values()),
    }.get(settings.vision_tuning, [])
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,  # type: ignore[arg-type]
        target_modules="|".join(map(re.escape, adapted)),
        modules_to_save=[n for n, m in backbone.model.named_modules() if m in whole] or None,
        base_model_name_or_path=base_model,
        revision=settings.revision,
        inference_mode=True,
    )
    target.mkdir(parents=True, exist_ok=True)
    config.save_pretrained(str(target))
    save_file({_PEFT_PREFIX + name: w for name, w in adapter.items()}, target / ADAPTER_FILE)
    save_file(heads, target / HEADS_FILE)
