"""What DeepSpeed's ZeRO needs. DeepSpeed itself is imported only under a launch that uses it."""

import gc
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer, TrainingArguments
from transformers.integrations.deepspeed import set_hf_deepspeed_config, unset_hf_deepspeed_config

from densejudge.errors import UserError
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import load_weights
from densejudge.models.hardware import memory_bytes
from densejudge.models.readout import JudgeModel
from densejudge.processes import all_gather, in_lockstep

log = logging.getLogger(__name__)

_MAX_GATHERED_SHARE = 0.4  # of a GPU, which also holds its share of the training state


def is_requested(given: Mapping[str, Any]) -> bool:
    """By the launch config, or by the Trainer's own argument."""
    launched = os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true"
    if not (launched or given.get("deepspeed")):
        return False
    if find_spec("deepspeed") is None:
        raise UserError("ZeRO needs DeepSpeed. Run pip install deepspeed.")
    return True


def stage(arguments: TrainingArguments) -> int | None:
    plugin = arguments.deepspeed_plugin
    return (
        None if plugin is None else int(plugin.hf_ds_config.get_value("zero_optimization.stage", 0))
    )


def disable_partitioning_on_load() -> None:
    """Under ZeRO-3, transformers would partition a model as it loads, frozen tower and all."""
    unset_hf_deepspeed_config()


def should_gather(model: nn.Module, arguments: TrainingArguments, chosen: bool | None) -> bool:
    """Whether each GPU holds the whole model while it validates or generates."""
    if stage(arguments) != 3:
        return True
    size = sum(weight.nbytes for weight in model.parameters())
    fits = all(all_gather(size < _MAX_GATHERED_SHARE * memory_bytes(arguments.device)))
    if chosen is None and not fits:
        log.info("The model is too large to gather on one GPU, so all of them judge together.")
    return fits if chosen is None else chosen


def partition(model: nn.Module, trainer: Trainer) -> None:
    """Under ZeRO-3, move a share of each weight to each GPU, one weight at a time.

    Left to itself, DeepSpeed would first move the whole model to every GPU.
    """
    if stage(trainer.args) != 3:
        return
    import deepspeed

    arguments = trainer.args
    dtype = torch.bfloat16 if arguments.bf16 else torch.float16 if arguments.fp16 else torch.float32
    for weight in model.parameters():
        weight.data = weight.data.to(dtype)
    config = trainer.accelerator.state.deepspeed_plugin.deepspeed_config
    deepspeed.zero.Init(module=model, config_dict_or_path=config, dtype=dtype)


def after_engine_is_built(trainer: Trainer) -> None:
    # transformers and TRL read this to know that ZeRO-3 is on, and loading had to unset it.
    set_hf_deepspeed_config(trainer.accelerator.state.deepspeed_plugin.hf_ds_config)
    # Leave frozen weights out of DeepSpeed's checkpoints. The Trainer does so only for PEFT.
    engine: Any = trainer.deepspeed
    engine.save_checkpoint = partial(engine.save_checkpoint, exclude_frozen_parameters=True)


@contextmanager
def judging(trainer: Trainer, *, gather: bool) -> Iterator[None]:
    """Let a model that ZeRO-3 is training judge episodes.

    With `gather`, each process has the whole model for a while, and judges its own share. Without,
    the model stays partitioned and all processes judge every episode together.
    """
    if stage(trainer.args) != 3:
        yield
        return
    import deepspeed
    from trl.models.utils import add_hooks, remove_hooks

    engine: Any = trainer.deepspeed
    if not gather:
        with in_lockstep():
            yield
        return
    with deepspeed.zero.GatheredParameters(list(engine.parameters())):
        remove_hooks(engine)
        try:
            yield
        finally:
            add_hooks(engine)


@contextmanager
def reloaded(
    judge: BatchedJudge[Any, Any], checkpoint: Path, trainer: Trainer, *, gather: bool
) -> Iterator[None]:
    """Give the judge a new model with a checkpoint's weights, since DeepSpeed's is released."""

    def reload(zero_stage: int | None) -> None:
        runtime = replace(judge.model.pretrained.runtime, zero_stage=zero_stage)
        _free_weights(judge.model)
        judge.load_model(runtime)
        load_weights(checkpoint, judge.model)

    if gather:
        reload(zero_stage=None)
        yield
        return
    reload(zero_stage=3)
    engine = partitioned_for_inference(judge.model, trainer)
    with in_lockstep():
        yield
    engine.destroy()
    reload(zero_stage=3)  # for a next stage to train


def partitioned_for_inference(model: nn.Module, trainer: Trainer) -> Any:
    """A ZeRO-3 engine with no optimiser. The model then gathers each layer as it runs it."""
    import deepspeed

    memory = model._modules.pop("memory", None)  # a PRM's is small, and stays whole on the CPU
    partition(model, trainer)
    config = dict(trainer.accelerator.state.deepspeed_plugin.deepspeed_config)
    config["zero_optimization"] = config["zero_optimization"] | {"offload_optimizer": None}
    config = {key: value for key, value in config.items() if key not in ("optimizer", "scheduler")}
    engine, *_ = deepspeed.initialize(model=model, config=config)
    engine.eval()
    if memory is not None:
        model.memory = memory
    return engine


def master_copy(weight: Tensor) -> Tensor:
    """The optimiser's float32 value, put together from its parts. Every process must ask."""
    from deepspeed.utils import safe_get_full_fp32_param

    master = safe_get_full_fp32_param(weight)
    return weight if master is None else master


def release(trainer: Trainer) -> None:
    """Free the engine and its model, which cannot be trained or loaded into a second time."""
    if (engine := trainer.deepspeed) is not None:
        engine.destroy()
    trainer.accelerator.free_memory()
    vars(trainer).update(dict.fromkeys(("deepspeed", "model_wrapped", "optimizer", "ref_model")))
    trainer.callback_handler.optimizer = trainer.lr_scheduler = None
    del engine
    gc.collect()
    disable_partitioning_on_load()


def _free_weights(model: JudgeModel) -> None:
    """Deleting the model would not do, since the Trainer and DeepSpeed still refer to it."""
    for weight in (*model.parameters(), *model.pretrained.model.parameters()):
        weight.data = torch.empty(0)
        vars(weight).pop("ds_tensor", None)
