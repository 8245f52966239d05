"""Build the judge that a run trains, for the machine and launch that it runs under."""

import logging
from pathlib import Path
from typing import Any, TypeVar

import torch
from transformers import TrainingArguments, set_seed

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import JudgeCard, load_weights, read_card
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.hardware import Runtime
from densejudge.models.loading import checkpoint_folder
from densejudge.models.shortcuts import describe_shortcuts
from densejudge.train.runs import zero
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)

JudgeT = TypeVar("JudgeT", bound=BatchedJudge[Any, Any])


def build_judge(
    judge_class: type[JudgeT],
    card: JudgeCard,
    recipe: Recipe[Any],
    arguments: TrainingArguments,
    *,
    runs_stock_model: bool = False,
) -> JudgeT:
    """The judge with the weights of --init_from, or else new ones. A dry run loads no weights."""
    settings = recipe.settings
    runtime = Runtime(
        arguments.device,
        cpu_bf16=recipe.trainer.get("bf16"),
        packing=settings.packing,
        runs_stock_model=runs_stock_model,
        attention=settings.attn_implementation,
        generation_cache_gb=getattr(settings, "generation_cache_gb", None),
        zero_stage=zero.stage(arguments),
        load_weights=not recipe.dry_run,
    )
    set_seed(arguments.seed)
    judge = judge_class(card, runtime)
    if settings.init_from is not None and runtime.load_weights:
        _load_parent(checkpoint_folder(settings.init_from), judge.model)

    precision = "bf16" if runtime.fastest_dtype == torch.bfloat16 else "float32"
    where = "" if recipe.dry_run else f" on {runtime.device} in {precision}"
    log.info(f"{_describe_pretrained(judge)}{where}.")
    if shortcuts := describe_shortcuts(judge.card.settings):
        log.info(f"Shortcuts: {'; '.join(shortcuts)}.")
    return judge


def _describe_pretrained(judge: BatchedJudge[Any, Any]) -> str:
    pretrained, name = judge.model.pretrained, judge.card.base_model
    if not isinstance(pretrained, Backbone):
        return f"Patch encoder, with no backbone: {name}"
    if type(pretrained) is Backbone:
        return f"Backbone: {name}, by the slower plain path,"
    return f"Backbone: {name}"


def _load_parent(folder: Path, model: torch.nn.Module) -> None:
    if read_card(folder).kind == FewShotJudge.kind:  # it has weights only for the comparison
        model = torch.nn.ModuleDict({"comparison": model.get_submodule("comparison")})
    # A memory fits only the weights that it was trained on, so the run trains a new one.
    load_weights(folder, model, without=("memory.",))
