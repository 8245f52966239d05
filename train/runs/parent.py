"""What a run takes over from its parent, the judge that --init_from names."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

from densejudge.data_prep.episodes.kinematics import JointSettings
from densejudge.errors import UserError
from densejudge.hub import after_moving
from densejudge.models.checkpoint import JudgeCard, read_card
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.loading import checkpoint_folder, judge_class
from densejudge.models.prm.judge import PrmJudge
from densejudge.train.runs.settings import RunSettings

log = logging.getLogger(__name__)

R = TypeVar("R", bound=RunSettings)

# These may differ from the parent's, because they depend on the data.
_FREE_KEYS = (*JointSettings.model_fields, "max_completion_length", "route_instructions")


def with_settings_of_parent(settings: R, kind: str, flagged: Collection[str]) -> R:
    """The recipe's settings, with those that the parent's weights fix. A flag must agree."""
    name = str(settings.init_from)
    parent = read_card(checkpoint_folder(name))
    fixed, taken = _fixed_settings(parent, name, kind, dict(settings))
    for key, value in fixed.items():
        if key in flagged and not _is_same(getattr(settings, key), value):
            raise UserError(
                f"--{key} is {getattr(settings, key)}, but {name} was built with {value}. Leave "
                f"out --{key}, or --init_from."
            )
    log.info(f"Going on from {name}, with its {taken}.")
    return settings.model_copy(update=fixed | _memory_settings(parent, name, settings))


def _fixed_settings(
    parent: JudgeCard, name: str, kind: str, recipe: dict[str, Any]
) -> tuple[dict[str, Any], str]:
    """The settings that the parent fixes, and a few words for them."""
    # A parent from before a setting existed was built with that setting's default.
    built_with = judge_class(parent, Path(name)).settings_class.checked(parent.settings)
    free = {*_FREE_KEYS, *built_with.retired_keys}
    fixed = {key: value for key, value in built_with if key not in free}

    if (kind, parent.kind) == (PrmJudge.kind, FewShotJudge.kind):
        if recipe["memory_only"]:  # nothing would train a backbone, so none is added
            fixed["comparison_only"] = True
        else:  # the encoder resizes every image itself, so the recipe's size may differ
            del fixed["image_size"]
        return fixed, "comparison with the start image"
    if parent.kind != kind:
        raise UserError(f"{name}: it is a {parent.kind} judge. Start from a {kind}.")
    if kind == PrmJudge.kind:
        fixed["comparison_only"] = False
    return fixed, "backbone and input settings"


def _memory_settings(parent: JudgeCard, name: str, settings: RunSettings) -> dict[str, Any]:
    """A memory fits only the weights that it was trained on, so the run trains a new one."""
    if parent.memory is None:
        return {}
    chosen = settings.model_dump(exclude_unset=True)
    if chosen.get("memory") is False and not chosen.get("memory_only"):
        log.warning(f"{name} has a memory. This judge will have none, since memory is false.")
        return {}
    log.info(f"{name} has a memory, so this run trains a new one. --memory false does without.")
    return {"memory": True, "memory_rate": chosen.get("memory_rate", parent.memory.rate)}


def _is_same(given: Any, stored: Any) -> bool:
    """A checkpoint stores a local model by its absolute path, which may have moved since."""
    stored = after_moving(stored) if isinstance(stored, str) else stored
    path = Path(str(given)).expanduser()
    return given == stored or (path.exists() and str(path.resolve()) == stored)
