"""Build the judge that a run trains, for the machine and launch that it runs under."""

import logging
from pathlib import Path
from typing import Any, TypeVar

import torch
from transformers import TrainingArguments, set_seed

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import JudgeCard, load_weights, read_card
from densejudge.models.hardware import Runtime
from densejudge.models.loading import checkpoint_folder
from densejudge.models.shortcuts import describe_shortcuts
from densejudge.train.runs import zero
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)

JudgeT = TypeVar("JudgeT", bound=BatchedJudge[Any, Any])


def build_judge(
    judge_class: type[JudgeT], card: JudgeCard, recipe: Recipe[Any], arguments: TrainingArguments
) -> JudgeT:
    """With the weights of --init_from, or else new ones from the seed. A dry run loads none."""
    settings = recipe.settings
    runtime = Runtime(
        arguments.device,
        cpu_bf16=recipe.trainer.get("bf16"),
        packing=settings.packing,
        attention=settings.attn_implementation,
        generation_cache_gb=getattr(settings, "generation_cache_gb", None),
        zero_stage=zero.stage(arguments),
        load_weights=not recipe.dry_run,
    )
    set_seed(arguments.seed)
    judge = judge_class(card, runtime)
    if settings.init_from is not None and runtime.load_weights:
        _load_parent(checkpoint_folder(settings.init_from), judge.model)

    is_plain = type(judge.model.backbone) is Backbone
    way = ", by the slower plain path," if is_plain else ""
    precision = "bf16" if runtime.fastest_dtype == torch.bfloat16 else "float32"
    log.info(f"Backbone: {judge.settings.model}{way} on {runtime.device} in {precision}.")
    if shortcuts := describe_shortcuts(judge.card.settings):
        log.info(f"Shortcuts: {'; '.join(shortcuts)}.")
    return judge


def _load_parent(folder: Path, model: torch.nn.Module) -> None:
    """A parent with no backbone has weights for the comparison with the start image alone."""
    if read_card(folder).settings.get("comparison_only"):
        model = torch.nn.ModuleDict({"comparison": model.get_submodule("comparison")})
    # A memory fits only the weights that it was trained on, so a run trains its own.
    load_weights(folder, model, without=("memory.",))
