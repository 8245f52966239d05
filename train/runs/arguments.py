"""The Trainer's arguments: a recipe's, over defaults that suit the machine and the launch."""

import logging
from collections.abc import Mapping
from dataclasses import fields
from importlib.util import find_spec
from typing import Any

from transformers import TrainingArguments

from densejudge.compatibility import trainer_key
from densejudge.errors import UserError
from densejudge.gpu import require_triton_compiler
from densejudge.models.hardware import has_fast_bf16, use_cpu_threads
from densejudge.pretrained import chosen_device
from densejudge.processes import DISTRIBUTED_TIMEOUT, process_count
from densejudge.train.runs import zero
from densejudge.train.runs.flags import LAUNCH_CONFIGS
from densejudge.train.runs.folder import RunFolder, choose_folder
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)


def set_up_run(kind: str, recipe: Recipe[Any]) -> tuple[TrainingArguments, RunFolder]:
    """The Trainer's arguments and the run's folder. This also connects the processes."""
    given = recipe.trainer
    use_cpu_threads(recipe.settings.threads)
    arguments = training_arguments(given)
    resume = given.get("resume_from_checkpoint")
    folder = choose_folder(kind, given.get("output_dir"), resume, recipe.settings.data)
    arguments.output_dir = str(folder.path)
    return arguments, folder


def training_arguments(
    given: Mapping[str, Any], config: type[TrainingArguments] = TrainingArguments
) -> TrainingArguments:
    """The recipe's arguments over our defaults. Each checkpoint is validated as it is saved."""
    device = chosen_device("cpu" if given.get("use_cpu") else None)
    if device.type == "cuda":
        require_triton_compiler()
    strategy = given.get("save_strategy", "steps")
    if strategy == "no" or given.get("load_best_model_at_end") or given.get("push_to_hub"):
        raise UserError(
            "save_strategy no, load_best_model_at_end and push_to_hub do not apply: a run saves "
            "checkpoints, and copies the best to its folder. Leave them out."
        )
    defaults = {
        "use_cpu": device.type == "cpu",
        "bf16": has_fast_bf16(device) and not given.get("fp16"),
        "report_to": "none",
        "eval_strategy": "steps" if strategy == "best" else strategy,
        "eval_steps": given.get("save_steps", 500),
        "metric_for_best_model": "error",
        "greater_is_better": False,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "dataloader_persistent_workers": bool(given.get("dataloader_num_workers")),
        "ddp_find_unused_parameters": False,
        "ddp_timeout": int(DISTRIBUTED_TIMEOUT.total_seconds()),
    }
    if zero.is_requested(given) and device.type == "cpu":
        # With use_cpu, accelerate would leave DeepSpeed out without a word.
        given = {**given, "use_cpu": False}
        defaults |= {"ddp_backend": "gloo", "bf16": False}
    values = {trainer_key(key): value for key, value in {**defaults, **given}.items()}
    known = {field.name for field in fields(config)}  # a reasoner's recipe has TRL's keys too
    try:
        arguments = config(**{key: value for key, value in values.items() if key in known})
    except ValueError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"the Trainer refuses the recipe: {cause}. Correct that key.") from None
    zero.disable_partitioning_on_load()
    if arguments.world_size != process_count():
        raise UserError(
            f"{process_count()} processes were started, but {arguments.world_size} would train "
            f"together. Start them with a launch config from {LAUNCH_CONFIGS}."
        )
    if "wandb" in (arguments.report_to or ()) and find_spec("wandb") is None:
        raise UserError("--report_to wandb needs that package. Run pip install wandb.")
    if arguments.n_gpu > 1:
        log.info(
            f"Training on the first of {arguments.n_gpu} visible GPUs. To use them all, launch "
            f"with --config_file {LAUNCH_CONFIGS / 'ddp.yaml'}."
        )
        arguments._n_gpu = 1  # or the Trainer would use DataParallel, which cannot split prompts
    return arguments
