"""Whether a run may go on from a checkpoint. With other settings or data, it would mix two runs."""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from transformers import TrainerState, TrainingArguments

from densejudge.data_prep.episodes.splits import Split, read_split
from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import UserError
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.folders import RECIPE_FILE, read_yaml
from densejudge.hub import after_moving
from densejudge.models.checkpoint import weights_digest
from densejudge.models.loading import checkpoint_folder
from densejudge.processes import process_count, share_out
from densejudge.text import read_json
from densejudge.train.runs import zero
from densejudge.train.runs.folder import CONDITIONS_FILE, STATE_FILE
from densejudge.train.runs.recipe import Recipe
from densejudge.train.runs.steps import has_stalled

STARTING_WEIGHTS, NO_WEIGHTS = "starting weights", "none"

# These may differ on resuming: they change how long a run goes, or where and how it is watched.
_MAY_DIFFER = (
    *("max_steps", "sft_steps", "num_train_epochs", "max_epochs", "early_stopping_patience"),
    "global_batch_size",  # the sizes that it leads to are compared instead
    *("threads", "activation_checkpointing", "packing", "attn_implementation"),
    *("generation_cache_gb", "zero3_gather", "report_to", "run_name", "disable_tqdm"),
    *("data", "labels", "wordings", "init_from"),  # may have moved; the split is compared instead
    *("wording_model", "max_written_instructions"),  # a resumed run reads what was written
    "episodes",  # may be a file that has moved; the split is compared instead
    "outcomes",  # the labels that it gives are compared instead
    *("revision", "comparison_revision", "closes_thinking"),  # the checkpoint's are used
    *ScorecardSettings.model_fields,
)
_PREFIXES_THAT_MAY_DIFFER = (
    "save_",
    "eval_",
    "log",
    "dataloader_",
    "ddp_",
    "memory",
    *("vllm_server_", "vllm_group_", "vllm_gpu_"),
)
# Listed explicitly, so that adding a label field does not change the digests of old runs.
_TRAINED_LABELS = attrgetter(
    "progress", "success", "done_frame", "score", "source", "reasoning", "hops"
)


def conditions_of(
    split: Split, arguments: TrainingArguments, init_from: str | None
) -> dict[str, str]:
    """The values outside the recipe that must match on resuming."""
    labels = [(episode.instruction, *_TRAINED_LABELS(episode.labels)) for episode in split.train]
    stage = zero.stage(arguments)
    conditions = {
        "labels": digest(json.dumps(labels, default=lambda values: values.tolist()).encode()),
        "processes": f"{process_count()}" + ("" if stage is None else f" with ZeRO-{stage}"),
    }
    if init_from is not None:
        conditions[STARTING_WEIGHTS] = weights_condition(checkpoint_folder(init_from))
    return conditions


def weights_condition(checkpoint: Path) -> str:
    """A digest of its weights. One process computes it, since the file may be tens of gigabytes."""
    return share_out([checkpoint], lambda paths: [weights_digest(path)[:20] for path in paths])[0]


def write_conditions(conditions: Mapping[str, str], folder: Path) -> None:
    (folder / CONDITIONS_FILE).write_text(json.dumps(conditions, indent=1))


def require_same_run(
    checkpoint: Path,
    recipe: Recipe[Any],
    split: Split,
    conditions: Mapping[str, str],
    may_differ: Collection[str] = (),
) -> None:
    def refusal(difference: str) -> UserError:
        return UserError(
            f"{checkpoint}: it was trained {difference}. Resume with the same, or start a new run "
            "with --init_from."
        )

    defaults = type(recipe.settings)().model_dump()  # for keys that are newer than the run
    before, now = defaults | read_yaml(checkpoint / RECIPE_FILE), recipe.resolved()
    for recorded in (before, now):
        moved = [key for key in ("model", "comparison_model") if recorded.get(key)]
        recorded |= {key: after_moving(recorded[key]) for key in moved}
    # A stored recipe may list keys that are retired, or that its kind of judge made no use of.
    of_trainer = {field.name for field in fields(TrainingArguments)}
    trainer_keys = before.keys() & {*of_trainer, *recipe.settings.more_trainer_keys()}
    ignored = {*_MAY_DIFFER, *may_differ, *recipe.settings.retired_keys}
    for key in sorted((now.keys() | trainer_keys) - ignored):
        if not key.startswith(_PREFIXES_THAT_MAY_DIFFER) and before.get(key) != now.get(key):
            raise refusal(f"with {key} {before.get(key)}, not {now.get(key)}")
    if read_split(checkpoint) != split.record():
        raise refusal("on other episodes")
    stored = {STARTING_WEIGHTS: NO_WEIGHTS} | read_json(checkpoint / CONDITIONS_FILE)
    for what, value in stored.items():
        if conditions.get(what, value) != value:
            raise refusal(f"with other {what} ({value}, not {conditions[what]})")


def is_finished(checkpoint: Path, arguments: TrainingArguments, patience: int | None) -> bool:
    """Whether training ended at this checkpoint. The Trainer would take one step more."""
    state = TrainerState.load_from_json(str(checkpoint / STATE_FILE))
    if has_stalled(state.log_history, patience):
        return True
    if arguments.max_steps > 0:
        return state.global_step >= arguments.max_steps
    return (state.epoch or 0) >= arguments.num_train_epochs
