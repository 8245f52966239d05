"""A copy of a checkpoint that holds what using it takes, and no path of this machine."""

import shutil
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.splits import SPLIT_FILE
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import SCORECARD_FILE, write_scorecard
from densejudge.eval.scorecard.section import OK, Scorecard, not_run
from densejudge.folders import RECIPE_FILE, read_yaml, write_yaml
from densejudge.hub import is_hub_id
from densejudge.models.checkpoint import CARD_FILE, WEIGHTS_FILE, read_card, write_card
from densejudge.text import read_json
from densejudge.train.runs.peft_export import write_adapter
from densejudge.train.runs.recipe import PATH_KEYS

# A local file's path, or the name of an account or of a run that is being tracked.
_PRIVATE_KEYS = (
    "deepspeed",
    "fsdp_config",
    "accelerator_config",
    "logging_dir",
    "run_name",
    "hub_",
)


def write_public_copy(source: Path, target: Path, base_model: str | None) -> None:
    card = read_card(source)
    for name in (WEIGHTS_FILE, SPLIT_FILE, RECIPE_FILE, SCORECARD_FILE):
        if not (source / name).is_file():
            raise UserError(f"{source}: there is no {name}. Give the folder of a finished run.")
    own = card.settings["model"]
    if is_hub_id(own) and base_model not in (None, own):
        raise UserError(f"{source}: it was trained on {own}. Leave out --base_model.")
    if not is_hub_id(base_model or own):
        raise UserError(
            f"{source}: its backbone is the folder {own}, which others do not have. Give that "
            "model's Hugging Face id as --base_model."
        )
    if (encoder := card.settings.get("comparison_model")) and not is_hub_id(encoder):
        raise UserError(
            f"{source}: its comparison_model is the folder {encoder}, which others do not have. "
            f"Write that model's Hugging Face id in its place in {CARD_FILE}."
        )
    card.settings["model"] = base_model or own
    recipe = _public_recipe(read_yaml(source / RECIPE_FILE)) | card.settings
    scorecard = _public_scorecard(read_json(source / SCORECARD_FILE), card.settings["model"])

    write_scorecard(scorecard, target)
    write_yaml(target / RECIPE_FILE, recipe)
    for name in (WEIGHTS_FILE, SPLIT_FILE):  # by the split, a judge knows its training episodes
        shutil.copyfile(source / name, target / name)
    write_card(target, card)


def _public_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    def is_public(key: str, value: Any) -> bool:
        if key in ("data", "data_weights"):
            return not any(Path(path).is_absolute() for path in recipe["data"])
        if key == "outcomes":
            return "/" not in str(value)  # it may name folders by their whole paths
        is_local = key in PATH_KEYS and value is not None and Path(value).is_absolute()
        return not is_local and not key.startswith(_PRIVATE_KEYS)

    return {key: value for key, value in recipe.items() if is_public(key, value)}


def _public_scorecard(scorecard: Scorecard, base_model: str) -> Scorecard:
    """The counts of what was left out stay. The causes go, since they name files."""
    public = scorecard | {"judge": scorecard["judge"] | {"base_model": base_model}}
    if "skipped_episodes" in public:
        public["skipped_episodes"] = dict.fromkeys(public["skipped_episodes"], "skipped")
    for name in ("progress", "robopulse", "eval_actions", "paraphrase"):
        ran = public[name]["status"] == OK
        public[name] = (
            public[name] | {"dropped_causes": {}}
            if ran
            else not_run("its run did not measure this. Use `densejudge eval checkpoint`.")
        )
    return public


def write_export(source: Path, target: Path, base_model: str | None, peft: bool) -> None:
    """An adapter needs no Hub id, since PEFT is handed its backbone. The judge's own files do."""
    backbone = base_model or read_card(source).settings["model"]
    is_public = base_model is not None or is_hub_id(backbone)
    if is_public or not peft:
        write_public_copy(source, target, base_model)
    if peft:
        write_adapter(source, target, backbone if is_public else None)
