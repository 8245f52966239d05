"""A run's recipe: a YAML file, with any key overridden by a flag of the same name.

A key is either a field of the judge's recipe class or one of the Trainer's own arguments.
"""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

from pydantic import TypeAdapter, ValidationError
from transformers import TrainingArguments

from densejudge.errors import UserError
from densejudge.folders import RECIPE_FILE, read_yaml
from densejudge.hub import without_revision
from densejudge.hub_dataset import pinned
from densejudge.models.hardware import gpu_gigabytes
from densejudge.models.shortcuts import SHORTCUTS
from densejudge.processes import process_count
from densejudge.settings import bad_value, means_none
from densejudge.train.runs.flags import RECIPES_FOLDER, parse_flags, require_known
from densejudge.train.runs.gpus import Gpus
from densejudge.train.runs.parent import with_settings_of_parent
from densejudge.train.runs.settings import RunSettings
from densejudge.train.runs.steps import split_global_batch

log = logging.getLogger(__name__)

CPU_RECIPE, GPU_RECIPE = "smolvlm2_cpu", "qwen3_vl_4b"
GPU_RECIPE_GIGABYTES = 22
LATEST = "latest"

_TRAINER_KEYS: dict[str, Any] = {
    "activation_checkpointing": bool | None,  # older Trainers have it under another name
    **{field.name: field.type for field in dataclasses.fields(TrainingArguments) if field.init},
}
_PATH_KEYS = (
    "model",
    "comparison_model",
    "labels",
    "wordings",
    "robopulse",
    "robopulse_plus_plus",
    "roboreward_bench",
    "eval_actions",
    "init_from",
)
# A flag among these sets by hand what the recipe's key would otherwise decide.
_OVERRULED_BY = {
    "max_epochs": ("max_steps", "sft_steps", "num_train_epochs"),
    "global_batch_size": ("per_device_train_batch_size", "gradient_accumulation_steps"),
}


R = TypeVar("R", bound=RunSettings)


@dataclass(frozen=True)
class Recipe(Generic[R]):
    settings: R
    trainer: dict[str, Any]  # the arguments of the transformers Trainer that were given
    cli_keys: frozenset[str] = frozenset()  # the keys that came from the command line
    is_from_resumed_run: bool = False  # the file is the one that the resumed run saved
    dry_run: bool = False
    gpus: Gpus | None = None  # that a dry run estimates for, in place of this machine

    @property
    def processes(self) -> int:
        return self.gpus.count if self.gpus else process_count()

    def resolved(self) -> dict[str, Any]:
        """Every key but output_dir and the resume flag, with absolute paths and Hub revisions."""
        values = self.settings.model_dump()
        values["data"] = [pinned(_absolute(path)) for path in values["data"]]
        values |= {key: _absolute(values[key]) for key in _PATH_KEYS if values.get(key)}
        if benchmark := values.get("eval_actions"):
            values["eval_actions"] = pinned(benchmark)
        if rewards := values.get("extra_rewards"):
            places = (reward.rpartition(":") for reward in rewards)
            values["extra_rewards"] = [f"{_absolute(file)}:{name}" for file, _, name in places]
        of_this_launch = ("output_dir", "resume_from_checkpoint")
        return values | {k: v for k, v in self.trainer.items() if k not in of_this_launch}


def parse_recipe(
    settings: type[R],
    kind: str,
    description: str | None,
    argv: Sequence[str] | None,
    *,
    will_train: bool = True,
) -> Recipe[R]:
    trainer_keys = _TRAINER_KEYS | settings.more_trainer_keys()
    flags = parse_flags(settings, kind, description, argv, trainer_keys)
    config, dry_run, named_gpus = flags.pop("config"), flags.pop("dry_run"), flags.pop("gpus")
    if named_gpus is not None and not dry_run:
        raise UserError(
            "--gpus only names the machine that --dry_run estimates for. To train on several GPUs, "
            "give `accelerate launch` their number as --num_processes."
        )
    gpus = None if named_gpus is None else Gpus.parse(named_gpus)
    path = _choose_file(kind, config, flags, gpus.gigabytes if gpus else gpu_gigabytes())
    written = read_yaml(path)
    known = [*settings.model_fields, *settings.retired_keys, *trainer_keys]
    for key in written:
        require_known(key, known, f"{path}: the key {key!r}")
    written = _without_replaced_keys(written, flags, settings)
    if "model" in flags and config is None and path.is_relative_to(RECIPES_FOLDER):
        written = _without_shortcuts(written, flags)
    values = written | flags
    where = {key: str(path) for key in written if key not in flags}

    if will_train:
        settings.refuse_retired(values, where)
    chosen = settings.taken_from(values, where)
    if chosen.data_weights and len(chosen.data_weights) != len(chosen.data):
        raise UserError(
            f"data_weights has {len(chosen.data_weights)} number(s), and data has "
            f"{len(chosen.data)} path(s). Give one weight for each path, in the same order."
        )
    if chosen.init_from is not None:
        chosen = with_settings_of_parent(chosen, kind, set(flags))
    if resumed := _resumed_recipe(flags):
        chosen = chosen.model_copy(update={"data": _as_resumed(chosen.data, resumed)})
    trainer = {
        key: _trainer_value(key, value, trainer_keys[key], where)
        for key, value in values.items()
        if key in trainer_keys
    }
    if chosen.global_batch_size is not None:
        size, parts = _OVERRULED_BY["global_batch_size"]
        trainer[size], trainer[parts] = split_global_batch(
            chosen.global_batch_size, trainer.get(size, 1), gpus.count if gpus else process_count()
        )
    if getattr(chosen, "vision_tuning", None) == "full":  # some of a tower's weights may go unused
        trainer.setdefault("ddp_find_unused_parameters", True)
    if "num_train_epochs" in flags and "max_steps" not in flags:
        trainer.pop("max_steps", None)  # the Trainer would let the file's steps win
    return Recipe(
        chosen,
        trainer,
        cli_keys=frozenset(flags),
        is_from_resumed_run=path.name == RECIPE_FILE and "resume_from_checkpoint" in flags,
        dry_run=dry_run,
        gpus=gpus,
    )


def _as_resumed(data: Sequence[str], resumed: Path) -> list[str]:
    """A Hub dataset that is not pinned keeps the revision that the resumed run began with."""
    stored = {without_revision(path): path for path in read_yaml(resumed).get("data", [])}
    return [stored.get(path, path) for path in data]


def _without_replaced_keys(
    written: Mapping[str, Any], flags: Mapping[str, Any], settings: type[RunSettings]
) -> dict[str, Any]:
    """The file's keys, but for those that belong to something that a flag replaces."""
    dropped = {key for key, by in _OVERRULED_BY.items() if flags.keys() & by}
    if resumed := _resumed_recipe(flags):
        # A bundled recipe may have gained keys since that run began. It goes on without them.
        dropped |= settings.model_fields.keys() - read_yaml(resumed).keys()
    if "comparison_model" in flags:
        dropped.add("comparison_revision")
    if "model" in flags:
        dropped |= {"revision", "comparison_only"}
    weights = written.get("data_weights")
    if "data" in flags and isinstance(weights, list) and len(weights) != len(flags["data"]):
        dropped.add("data_weights")
    return {key: value for key, value in written.items() if key not in dropped}


def _without_shortcuts(default: dict[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """If --model replaces the default recipe's model, drop that recipe's shortcuts."""
    unchosen = [key for key in SHORTCUTS if default.get(key) and key not in flags]
    if flags["model"] == default["model"] or not unchosen:
        return default
    log.info(
        f"--model is not that recipe's, so its shortcuts are left out: {', '.join(unchosen)}. To "
        "have them, give them as flags, or name the recipe with --config."
    )
    if "route_instructions" in unchosen:
        unchosen.append("paraphrase_weight")  # which a recipe lowers only because it routes
    return {key: value for key, value in default.items() if key not in unchosen}


def _resumed_recipe(flags: Mapping[str, Any]) -> Path | None:
    resume = flags.get("resume_from_checkpoint")
    folder = flags.get("output_dir") if resume == LATEST else resume
    return Path(folder, RECIPE_FILE) if folder and Path(folder, RECIPE_FILE).is_file() else None


def _choose_file(kind: str, config: str | None, flags: Mapping[str, Any], gigabytes: float) -> Path:
    if config is not None:
        bundled = RECIPES_FOLDER / kind / f"{config.removeprefix(f'recipes/{kind}/')}"
        for path in (Path(config).expanduser(), bundled, Path(f"{bundled}.yaml")):
            if path.is_file():
                return path
        raise UserError(f"{config}: there is no such recipe. Give a YAML file, or see --help.")
    if resumed := _resumed_recipe(flags):
        log.info(f"Recipe: {resumed}, of the run that is being resumed.")
        return resumed
    on_gpu = gigabytes >= GPU_RECIPE_GIGABYTES
    name = GPU_RECIPE if on_gpu else CPU_RECIPE
    log.info(
        f"Recipe: {name}, the default {'with' if on_gpu else 'without'} a GPU "
        f"of {GPU_RECIPE_GIGABYTES} GB or more."
    )
    return RECIPES_FOLDER / kind / f"{name}.yaml"


def _trainer_value(key: str, value: Any, annotation: Any, where: Mapping[str, str]) -> Any:
    if isinstance(value, str) and str in (annotation, *get_args(annotation)):
        return value  # the Trainer reads these itself: JSON, names, `none`
    try:
        return (
            None
            if means_none(value, annotation)
            else TypeAdapter(annotation).validate_python(value)
        )
    except ValidationError as error:
        raise bad_value(key, value, error, where) from None


def _absolute(path: str) -> str:
    local = Path(path).expanduser()
    return str(local.resolve()) if local.exists() else path
