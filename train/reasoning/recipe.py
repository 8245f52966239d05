"""The keys of an AutoEval-P recipe, and the Trainer's arguments for each of its two stages."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from transformers import TrainingArguments
from trl import GRPOConfig

from densejudge.errors import UserError
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.settings import Settings
from densejudge.train.grading.recipe import ExampleSettings
from densejudge.train.reasoning.rewards import MIN_SAMPLES, RewardSettings
from densejudge.train.runs.arguments import training_arguments
from densejudge.train.runs.recipe import Recipe, RunSettings

log = logging.getLogger(__name__)


class StageSettings(Settings):
    """The Trainer's own arguments are GRPO's. The warm-up shares them, but for these four."""

    stages: Literal["both", "warmup", "grpo"] = "both"
    """Run one stage alone. `grpo` starts from --init_from, such as an earlier run's warmup/."""
    sft_steps: PositiveInt = 1000
    """The warm-up's max_steps. A lower --max_steps caps it, unless this is given too."""
    warmup_episodes: PositiveInt | None = None
    """Warm up only on episodes with written reasoning, and on others until there are this many."""
    sft_learning_rate: PositiveFloat = 1e-4
    """The warm-up's learning_rate."""
    sft_batch_size: PositiveInt = 1
    """The warm-up's per_device_train_batch_size, in episodes. GRPO's is in sampled answers."""
    sft_accumulation_steps: PositiveInt = 1
    """The warm-up's gradient_accumulation_steps."""


class GrpoSettings(Settings):
    """These go to TRL's GRPOConfig under the same names."""

    num_generations: int = Field(8, ge=2)
    """How many answers are sampled for each prompt: the size of a group."""
    temperature: PositiveFloat = 1.0
    """Of sampling in GRPO. A trained judge always takes the likeliest token."""
    beta: NonNegativeFloat = 0.04
    """The weight of the KL divergence from the weights that GRPO started with."""
    scale_rewards: Literal["none", "group", "batch"] = "none"
    """Divide advantages by their spread. The paraphrase penalty needs `none`."""
    loss_type: Literal["dapo", "grpo", "dr_grpo", "bnpo", "cispo", "sapo", "luspo", "vespo"] = (
        "dapo"
    )
    """TRL's loss. `grpo` is the original, which favours short answers."""
    epsilon: PositiveFloat = 0.2
    """The clipping range. It takes effect when num_iterations is above 1."""
    epsilon_high: PositiveFloat | None = None
    """Its upper side. By default the same as epsilon."""
    delta: PositiveFloat | None = None
    """An upper limit on the ratio of likelihoods, whatever the advantage."""
    num_iterations: PositiveInt = 1
    """How many optimiser steps each batch of answers is used for."""
    importance_sampling_level: Literal["token", "sequence"] = "token"
    """`sequence` takes one ratio for a whole answer, as GSPO does."""
    top_p: float = Field(1.0, gt=0, le=1)
    """Sample from the likeliest tokens that add up to this."""
    top_k: NonNegativeInt = 0
    """Sample from this many tokens. 0 is all."""
    min_p: float | None = Field(None, ge=0, le=1)
    """Sample from tokens at least this likely, as a share of the likeliest."""
    mask_truncated_completions: bool = False
    """Leave answers that were cut off out of the loss, in place of punishing them."""
    top_entropy_quantile: float = Field(1.0, gt=0, le=1)
    """Train on this share of the tokens: the least certain."""
    use_vllm: bool = False
    """Refused: vLLM cannot be given a judge's inputs through TRL."""


class ReasonerRecipe(
    RewardSettings, GrpoSettings, StageSettings, ExampleSettings, ReasonerSettings, RunSettings
):
    reasoning_tag: Literal["auto", "think"] = "auto"  # a checkpoint without this key has `think`
    """`auto` uses <reasoning> where <think> is a token that the backbone was taught to avoid."""
    use_causes: bool = True
    """Teach the label table's `cause` column, if it has one."""
    skip_ties: bool = True
    """Ask less often about episodes whose answers all earn the same, since those teach nothing."""
    wordings_per_episode: int = Field(2, ge=2)
    """How many wordings of an episode meet in a GRPO step, for the paraphrase penalty."""
    generation_cache_gb: PositiveFloat | None = None
    """Answers are generated in chunks whose cache fits in this. By default a fifth of the GPU."""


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
        own: recipe.trainer[usual]
        for usual, own in _WARMUP_KEYS.items()
        if usual in recipe.cli_keys and own not in recipe.cli_keys
    }
    if settings.stages != "warmup":
        steps = changes.get("sft_steps", 0)
        lower = 0 < steps < settings.sft_steps and not recipe.is_from_resumed_run
        changes = {"sft_steps": steps} if lower else {}
    elif "num_train_epochs" in recipe.cli_keys:
        raise UserError("the warm-up is counted in steps, not epochs. Give --max_steps.")
    if settings.stages == "grpo" and settings.init_from is None:  # no lessons give it their words
        changes["answer_vocabulary"] = False
    if "sft_steps" in changes:
        log.info(f"--max_steps makes the warm-up {changes['sft_steps']} steps.")
    return replace(recipe, settings=ReasonerRecipe.checked(dict(settings) | changes))


def warmup_arguments(
    recipe: Recipe[ReasonerRecipe], output_dir: Path | None = None
) -> TrainingArguments:
    own = {usual: getattr(recipe.settings, key) for usual, key in _WARMUP_KEYS.items()}
    return training_arguments(recipe.trainer | own | _common_arguments(recipe.settings, output_dir))


def grpo_arguments(recipe: Recipe[ReasonerRecipe], output_dir: Path | None = None) -> GRPOConfig:
    settings, given = recipe.settings, recipe.trainer
    own = {
        **GrpoSettings.taken_from(dict(settings)).model_dump(),
        "max_completion_length": settings.max_completion_length,
        "shuffle_dataset": False,  # an episode's wordings must stay together; `Questions` shuffles
        "num_generations_eval": 1,
        "log_completions": True,
        "num_completions_to_print": 2,
        **_common_arguments(settings, output_dir),
        "activation_checkpointing": any(map(given.get, _CHECKPOINTING_KEYS)),
    }
    return cast(GRPOConfig, training_arguments(given | own, GRPOConfig))


def _common_arguments(settings: ReasonerRecipe, output_dir: Path | None) -> dict[str, Any]:
    is_fitted_first = settings.glance or settings.single_frames > 0  # and then gets no gradient
    return {
        "output_dir": output_dir and str(output_dir),
        "ddp_find_unused_parameters": is_fitted_first or settings.vision_tuning == "full",
    }


def require_something_to_train(settings: ReasonerRecipe) -> None:
    if not settings.tunes_language:
        raise UserError("lora_rank is 0, which leaves a reasoner nothing to train. Raise it.")
    if settings.use_vllm:
        raise UserError(
            "use_vllm cannot work here. TRL would send vLLM the prompt as text and images, and a "
            "judge's prompt also holds embeddings, from a connector that trains and that vLLM does "
            "not have. Leave it out: a group's answers already share one reading of their prompt."
        )
    if settings.glance and not (settings.rich and settings.use_images):
        raise UserError("glance reads the last frame, which these inputs lack. Add --glance false.")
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
