"""The ways to make a small judge train on a laptop. Each is off unless a recipe or flag asks.

A run's log, its scorecard and its model card all name the ones that are in use.
"""

from collections.abc import Mapping
from typing import Any

from densejudge.models.backbone import parts
from densejudge.models.settings import BackboneSettings

# Each recipe key, and what to say when it is set.
SHORTCUTS = {
    "vision_layers": "the vision tower is cut to its first {} layers",
    "language_layers": "the language model is cut to its first {} layers",
    "route_instructions": "text models route an instruction to one that it was trained on",
    "answer_vocabulary": "its output layer is cut to the words of its warm-up",
    "glance": "small heads tell the language model their verdict (glance)",
    "comparison_model": "a small network compares each frame with the start (the comparison)",
    "connector_frames": "a small network sums up {} frames and the joints for the language model "
    "(the connector)",
    "joint_head": "a small network reads the joints beside the backbone, and alone gives the "
    "source (the joint head)",
}


def describe_shortcuts(settings: Mapping[str, Any]) -> list[str]:
    if "model" not in settings:  # a shortcut cuts or helps a backbone, and this judge has none
        return []
    return [text.format(settings[key]) for key, text in SHORTCUTS.items() if settings.get(key)]


def remove_layers(model: Any, settings: BackboneSettings) -> None:
    if settings.vision_layers is not None:
        del parts.vision_blocks(model)[settings.vision_layers :]
    if settings.language_layers is not None:
        layers, config = parts.language_layers(model), model.config.get_text_config()
        del layers[settings.language_layers :]
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: len(layers)]
        config.num_hidden_layers = len(layers)
