"""What differs across the supported versions of transformers."""

from torch.serialization import register_package
from transformers import PreTrainedModel, TrainingArguments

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


def with_image_features_cast(model: PreTrainedModel) -> PreTrainedModel:
    """Under autocast, SmolVLM of transformers 5.17 mixes bf16 features with float32 embeddings."""
    if model.config.model_type == "smolvlm":
        dtype = model.get_input_embeddings().weight.dtype
        connector = model.get_submodule("model.connector")
        connector.register_forward_hook(lambda _module, _inputs, features: features.to(dtype))
    return model
