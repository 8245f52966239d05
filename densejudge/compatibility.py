"""The names that differ across the supported versions of transformers."""

from inspect import signature

from transformers import LlamaModel, TrainingArguments

# Older versions would take `cache` into their **kwargs, and ignore it.
CACHE_ARGUMENT = (
    "cache" if "cache" in signature(LlamaModel.forward).parameters else "past_key_values"
)

_NEW, _OLD = "activation_checkpointing", "gradient_checkpointing"
CHECKPOINTING = _NEW if hasattr(TrainingArguments, _NEW) else _OLD


def trainer_key(key: str) -> str:
    """What the installed Trainer calls a recipe's key."""
    return key.replace(_NEW, CHECKPOINTING)
