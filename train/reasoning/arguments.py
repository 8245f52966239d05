"""The Trainer's arguments for each of AutoEval-P's two stages, and the checks on them."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from transformers import TrainingArguments
from trl import GRPOConfig

from densejudge.errors import UserError
from densejudge.train.reasoning.recipe import GrpoSettings, ReasonerRecipe, RewardSettings
from densejudge.train.reasoning.rewards import MIN_SAMPLES
from densejudge.train.runs.arguments import training_arguments
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)

_CHECKPOINTING_KEYS = ("activation_checkpointing", "gradient_checkpointing")  # TRL's default is on
_WARMUP_KEYS = {
    "max_steps": "sft_steps",
    "learning_rate": "sft_learning_rate",
    "per_device_train_batch_size": "sft_batch_size",
    "gradient_accumulation_steps": "sft_accumulation_steps",
}
GRPO_KEYS = [
    *_WARMUP_KEYS,
    *GrpoSettings.model_fields,
    *RewardSettings.model_fields,
    "wordings_per_episode",
    "skip_ties",
]


def apply_flags_to_warmup(recipe: Recipe[ReasonerRecipe]) -> Recipe[ReasonerRecipe]:
    """Decide which of the Trainer's flags, which are otherwise GRPO's, apply to the warm-up.

    If it runs alone, --max_steps, --learning_rate and the batch flags are its own. If both stages
    run, a --max_steps below `sft_steps` shortens both.
    """
    settings = recipe.settings
    changes = {
        warmup_key: recipe.trainer[trainer_key]
        for trainer_key, warmup_key in _WARMUP_KEYS.items()
        if trainer_key in recipe.cli_keys and warmup_key not in recipe.cli_keys
    }
    if settings.stages != "warmup":
        steps = changes.get("sft_steps", 0)
        lower = 0 < steps < settings.sft_steps and not recipe.is_from_resumed_run
        changes = {"sft_steps": steps} if lower else {}
    elif "num_train_epochs" in recipe.cli_keys:
        raise UserError("the warm-up is counted in steps, not epochs. Give --max_steps.")
    if settings.stages == "grpo" and settings.init_from is None:  # it needs a warm-up's words
        changes["answer_vocabulary"] = False
    if "sft_steps" in changes:
        log.info(f"--max_steps makes the warm-up {changes['sft_steps']} steps.")
    return replace(recipe, settings=ReasonerRecipe.checked(dict(settings) | changes))


def warmup_arguments(
    recipe: Recipe[ReasonerRecipe], output_dir: Path | None = None
) -> TrainingArguments:
    settings = recipe.settings
    sizes = {trainer_key: getattr(settings, key) for trainer_key, key in _WARMUP_KEYS.items()}
    return training_arguments(recipe.trainer | sizes | _common_arguments(settings, output_dir))


def grpo_arguments(recipe: Recipe[ReasonerRecipe], output_dir: Path | None = None) -> GRPOConfig:
    settings, given = recipe.settings, recipe.trainer
    for_grpo = {
        **GrpoSettings.taken_from(dict(settings)).model_dump(),
        "max_completion_length": settings.max_completion_length,
        "shuffle_dataset": False,  # an episode's wordings must stay together; `Questions` shuffles
        "num_generations_eval": 1,
        "log_completions": True,
        "num_completions_to_print": 2,
        **_common_arguments(settings, output_dir),
        "activation_checkpointing": any(map(given.get, _CHECKPOINTING_KEYS)),
    }
    return cast(GRPOConfig, training_arguments(given | for_grpo, GRPOConfig))


def _common_arguments(settings: ReasonerRecipe, output_dir: Path | None) -> dict[str, Any]:
    has_connector = settings.connector_frames > 0  # its encoder is fitted first, and then rests
    return {
        "output_dir": output_dir and str(output_dir),
        "ddp_find_unused_parameters": has_connector or settings.vision_tuning == "full",
    }


def require_something_to_train(settings: ReasonerRecipe) -> None:
    if not settings.tunes_language:
        raise UserError("lora_rank is 0, which leaves a reasoner nothing to train. Raise it.")
    if settings.use_vllm:
        raise UserError(
            "use_vllm is not supported: TRL is given only each question's number, and the judge "
            "builds the prompt itself. Leave it out: a group's answers already share one reading "
            "of their prompt."
        )
    if settings.stages == "grpo" and settings.init_from is None:
        log.warning(
            "GRPO starts from an untuned backbone. Unless that keeps to the answer format, all "
            "rewards tie and nothing is learned. Give a warm-up as --init_from."
        )


def require_whole_groups(
    settings: ReasonerRecipe, wordings: int, arguments: TrainingArguments
) -> None:
    """`wordings` is how many of each episode are asked: 1 when the penalty is off."""
    samples = settings.num_generations
    if wordings > 1 and (samples < MIN_SAMPLES or settings.scale_rewards != "none"):
        raise UserError(
            f"the paraphrase penalty needs num_generations of {MIN_SAMPLES} or more, and "
            "scale_rewards none. Set those, or --paraphrase_weight 0."
        )
    size, steps = arguments.per_device_train_batch_size, arguments.gradient_accumulation_steps
    processes, needed = arguments.world_size, wordings * samples
    if size * steps * processes % needed:
        sizes = [n for n in range(1, 3 * needed + 1) if n * steps * processes % needed == 0]
        enough = next(n for n in range(steps, steps + needed) if size * n * processes % needed == 0)
        raise UserError(
            f"a GRPO step has {size * steps * processes} answers (batch {size} × accumulation "
            f"{steps} × {processes} processes), but each episode needs {needed} ({wordings} "
            f"wordings × {samples} generations). Use --per_device_train_batch_size "
            f"{' or '.join(map(str, sizes[:3]))}, or --gradient_accumulation_steps {enough}."
        )
