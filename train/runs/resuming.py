"""Whether a run may go on from a checkpoint. With other settings or data, it would mix two runs."""

import json
from collections.abc import Collection, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from transformers import TrainerState, TrainingArguments

from densejudge.data_prep.episodes.splits import Split, read_split
from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import ScorecardSettings
from densejudge.folders import RECIPE_FILE, read_yaml
from densejudge.models.checkpoint import weights_digest
from densejudge.processes import process_count
from densejudge.text import read_json
from densejudge.train.runs import zero
from densejudge.train.runs.folder import CONDITIONS_FILE, STATE_FILE
from densejudge.train.runs.recipe import Recipe

# These may differ on resuming: they change how long a run goes, or where and how it is watched.
_FREE_KEYS = (
    *("max_steps", "sft_steps", "num_train_epochs"),
    *("threads", "activation_checkpointing", "report_to", "run_name", "disable_tqdm"),
    *("data", "labels", "wordings", "init_from"),  # may have moved; the split is compared instead
    "revision",  # the checkpoint's is used
    *ScorecardSettings.model_fields,
)
_FREE_PREFIXES = ("save_", "eval_", "log", "dataloader_", "ddp_")
# Named one by one, so that a label added later cannot make a run's digest differ.
_LESSONS = attrgetter("progress", "success", "done_frame", "score", "source", "reasoning", "hops")


def conditions_of(
    split: Split, arguments: TrainingArguments, parent: Path | None
) -> dict[str, str]:
    """What a resumed run must still have, and its recipe does not say."""
    labels = [(episode.instruction, *_LESSONS(episode.labels)) for episode in split.train]
    stage = zero.stage(arguments)
    conditions = {
        "labels": digest(json.dumps(labels, default=lambda values: values.tolist()).encode()),
        "processes": f"{process_count()}" + ("" if stage is None else f" with ZeRO-{stage}"),
    }
    if parent is not None:  # they are GRPO's reference
        conditions["starting weights"] = weights_digest(parent)[:20]
    return conditions


def write_conditions(conditions: Mapping[str, str], folder: Path) -> None:
    (folder / CONDITIONS_FILE).write_text(json.dumps(conditions, indent=1))


def require_same_run(
    checkpoint: Path,
    recipe: Recipe[Any],
    split: Split,
    conditions: Mapping[str, str],
    free: Collection[str] = (),
) -> None:
    def refusal(difference: str) -> UserError:
        return UserError(
            f"{checkpoint}: it was trained {difference}. Resume with the same, or start a new run "
            "with --init_from."
        )

    defaults = type(recipe.settings)().model_dump()  # for keys that are newer than the run
    before, now = defaults | read_yaml(checkpoint / RECIPE_FILE), recipe.resolved()
    for key in sorted((before.keys() | now.keys()) - {*_FREE_KEYS, *free}):
        if not key.startswith(_FREE_PREFIXES) and before.get(key) != now.get(key):
            raise refusal(f"with {key} {before.get(key)}, not {now.get(key)}")
    if read_split(checkpoint) != split.record():
        raise refusal("on other episodes")
    for what, value in read_json(checkpoint / CONDITIONS_FILE).items():
        if conditions.get(what, value) != value:
            raise refusal(f"with other {what} ({value}, not {conditions[what]})")


def is_last(checkpoint: Path, arguments: TrainingArguments) -> bool:
    """Resuming from a finished run's last checkpoint, the Trainer would take one step more."""
    state = TrainerState.load_from_json(str(checkpoint / STATE_FILE))
    if arguments.max_steps > 0:
        return state.global_step >= arguments.max_steps
    return (state.epoch or 0) >= arguments.num_train_epochs
