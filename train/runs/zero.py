"""What DeepSpeed's ZeRO needs. It is imported only under a launch that uses it."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from transformers import Trainer, TrainingArguments
from transformers.integrations.deepspeed import set_hf_deepspeed_config, unset_hf_deepspeed_config

from densejudge.errors import UserError


def is_asked_for(given: Mapping[str, Any]) -> bool:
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


def load_models_whole() -> None:
    """Under ZeRO-3, transformers would partition a model as it loads, vision tower and all."""
    unset_hf_deepspeed_config()


def begin(trainer: Trainer) -> None:
    """Once the engine is built."""
    set_hf_deepspeed_config(trainer.accelerator.state.deepspeed_plugin.hf_ds_config)
    # The Trainer asks for this only for a PeftModel, and would save the backbone at every step.
    engine: Any = trainer.deepspeed
    engine.save_checkpoint = partial(engine.save_checkpoint, exclude_frozen_parameters=True)


@contextmanager
def gathered(trainer: Trainer) -> Iterator[None]:
    """Each process has the whole model for a while, so that it can judge at its own pace."""
    if stage(trainer.args) != 3:
        yield
        return
    import deepspeed
    from trl.models.utils import add_hooks, remove_hooks

    engine: Any = trainer.deepspeed
    with deepspeed.zero.GatheredParameters(list(engine.parameters())):
        remove_hooks(engine)
        try:
            yield
        finally:
            add_hooks(engine)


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
    for weight in trainer.model.parameters():  # type: ignore[union-attr]
        weight.data = torch.empty(0)  # others may still refer to the model
        vars(weight).pop("ds_tensor", None)
    vars(trainer).update(dict.fromkeys(("deepspeed", "model_wrapped", "optimizer", "ref_model")))
    trainer.callback_handler.optimizer = trainer.lr_scheduler = None
    del engine
    gc.collect()
    load_models_whole()
