"""The names that differ across the supported versions of transformers."""

from transformers import TrainingArguments

_NEW, _OLD = "activation_checkpointing", "gradient_checkpointing"
CHECKPOINTING = _NEW if hasattr(TrainingArguments, _NEW) else _OLD


def trainer_key(key: str) -> str:
    """What the installed Trainer calls a recipe's key."""
    return key.replace(_NEW, CHECKPOINTING)
