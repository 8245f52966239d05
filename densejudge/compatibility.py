"""What differs across the supported versions of transformers."""

from torch.serialization import register_package
from transformers import TrainingArguments

_NEW, _OLD = "activation_checkpointing", "gradient_checkpointing"
CHECKPOINTING = _NEW if hasattr(TrainingArguments, _NEW) else _OLD

# To resume several CPU processes, transformers 5.17 loads the optimiser's state onto "cpu:0", which
# torch does not take for the CPU.
register_package(
    priority=11,
    tagger=lambda storage: None,
    deserializer=lambda storage, location: storage if location.startswith("cpu:") else None,
)


def trainer_key(key: str) -> str:
    """What the installed Trainer calls a recipe's key."""
    return key.replace(_NEW, CHECKPOINTING)
