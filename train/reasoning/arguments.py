"""The Trainer's arguments for each of AutoEval-P's two stages, and the checks on them."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from transformers import TrainingArguments
from trl import GRPOConfig
from trl.import_utils import is_vllm_available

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
    *("skip_ties", "plain_grpo", "extra_rewards"),
    *ReasonerRecipe.more_trainer_keys(),
]
# TRL's arguments that only its own sampling, or its own call of the model, obeys.
_PLAIN_PATH_KEYS = (
    *("repetition_penalty", "generation_kwargs", "cache_implementation", "router_aux_loss_coef"),
)
# TRL's arguments that a run cannot take, each with the reason.
_REFUSED_KEYS = {
    key: reason
    for reason, keys in {
        "the run loads the model and keeps the reference itself": (
            *("model_init_kwargs", "trust_remote_code", "cast_lm_head_to_fp32"),
            *("sync_ref_model", "ref_model_mixup_alpha", "ref_model_sync_steps"),
        ),
        "the prompts must be those that the judge builds in use": (
            *("chat_template_kwargs", "pad_to_multiple_of", "max_tool_calling_iterations"),
        ),
        "each step samples its own answers, about episodes that the run chooses": (
            *("generation_batch_size", "steps_per_generation", "shuffle_dataset"),
        ),
        "TRL is given one reward, which the `_weight` keys add up": (
            *("reward_weights", "multi_objective_aggregation"),
        ),
        "continuous batching takes no images": (
            *("use_transformers_continuous_batching", "use_transformers_paged"),
            "transformers_continuous_batching_config",
        ),
        "validation judges each episode once": ("num_generations_eval",),
        "zero3_gather decides that": ("ds3_gather_for_generation",),
        "a run uploads nothing": ("log_completions_hub_repo",),
    }.items()
    for key in keys
}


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
    defaults = {
        "log_completions": True,
        "num_completions_to_print": 0,  # they are saved in completions/
        "log_multimodal": False,  # it would send every image to every process
        "router_aux_loss_coef": 0.0,  # as on the faster path
    }
    for_grpo = {
        **GrpoSettings.taken_from(dict(settings)).model_dump(),
        "max_completion_length": settings.max_completion_length,
        "shuffle_dataset": False,  # an episode's wordings must stay together; `Questions` shuffles
        "num_generations_eval": 1,
        "pad_to_multiple_of": None,
        # The dataset holds only numbers. `Questions` decodes in a thread, a step ahead.
        "dataloader_num_workers": 0,
        "dataloader_persistent_workers": False,
        "dataloader_prefetch_factor": None,
        **_common_arguments(settings, output_dir),
        "activation_checkpointing": any(map(given.get, _CHECKPOINTING_KEYS)),
    }
    return cast(GRPOConfig, training_arguments(defaults | given | for_grpo, GRPOConfig))


def _common_arguments(settings: ReasonerRecipe, output_dir: Path | None) -> dict[str, Any]:
    has_connector = settings.connector_frames > 0  # its encoder is fitted first, and then rests
    return {
        "output_dir": output_dir and str(output_dir),
        "ddp_find_unused_parameters": has_connector or settings.vision_tuning == "full",
    }


def require_something_to_train(settings: ReasonerRecipe) -> None:
    if not settings.tunes_language:
        raise UserError("lora_rank is 0, which leaves a reasoner nothing to train. Raise it.")
    if settings.stages == "grpo" and settings.init_from is None:
        log.warning(
            "GRPO starts from an untuned backbone. Unless that keeps to the answer format, all "
            "rewards tie and nothing is learned. Give a warm-up as --init_from."
        )


def plain_path_key(recipe: Recipe[ReasonerRecipe]) -> str | None:
    """The key that makes GRPO take the plain path, if any does."""
    asked = [key for key in ("use_vllm", "plain_grpo") if getattr(recipe.settings, key)]
    asked += [key for key in _PLAIN_PATH_KEYS if recipe.trainer.get(key) is not None]
    return asked[0] if asked and recipe.settings.stages != "warmup" else None


def require_possible_path(recipe: Recipe[ReasonerRecipe]) -> None:
    settings = recipe.settings
    if refused := min(recipe.trainer.keys() & _REFUSED_KEYS.keys(), default=None):
        raise UserError(f"{refused} does not apply, since {_REFUSED_KEYS[refused]}. Leave it out.")
    if (key := plain_path_key(recipe)) is None:
        return

    def refusal(reason: str, flags: str) -> UserError:
        remedy = "start from a judge that was trained" if settings.init_from else "train"
        return UserError(f"{key}: {reason}. Leave out {key}, or {remedy} with {flags}.")

    if settings.connector_frames:
        raise refusal(
            "TRL's prompts hold only text and images, and the connector gives soft tokens",
            "--connector_frames 0, which gives the kinematics as text",
        )
    if settings.answer_vocabulary:
        raise refusal(
            "TRL samples from the whole vocabulary, and answer_vocabulary cuts the output layer",
            "--answer_vocabulary false",
        )
    if not settings.use_vllm:
        return
    if settings.vision_layers or settings.language_layers:
        raise refusal(
            "vLLM loads the whole model, and this one is cut to its first layers",
            "--vision_layers none --language_layers none",
        )
    if not recipe.dry_run and not is_vllm_available():
        raise UserError(
            "use_vllm: vLLM is not installed. Run pip install 'trl[vllm]', or leave out use_vllm."
        )


def require_whole_groups(
    settings: ReasonerRecipe, wordings: int, arguments: TrainingArguments, processes: int
) -> None:
    """`wordings` is how many of each episode are asked: 1 when the penalty is off."""
    samples = settings.num_generations
    if wordings > 1 and (samples < MIN_SAMPLES or settings.scale_rewards != "none"):
        raise UserError(
            f"the paraphrase penalty needs num_generations of {MIN_SAMPLES} or more, and "
            "scale_rewards none. Set those, or --paraphrase_weight 0."
        )
    size, steps = arguments.per_device_train_batch_size, arguments.gradient_accumulation_steps
    needed = wordings * samples
    if size * steps * processes % needed:
        sizes = [n for n in range(1, 3 * needed + 1) if n * steps * processes % needed == 0]
        enough = next(n for n in range(steps, steps + needed) if size * n * processes % needed == 0)
        raise UserError(
            f"a GRPO step has {size * steps * processes} answers (batch {size} × accumulation "
            f"{steps} × {processes} processes), but each episode needs {needed} ({wordings} "
            f"wordings × {samples} generations). Use --per_device_train_batch_size "
            f"{' or '.join(map(str, sizes[:3]))}, or --gradient_accumulation_steps {enough}."
        )
