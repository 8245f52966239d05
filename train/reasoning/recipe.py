"""The keys of an AutoEval-P recipe."""

from dataclasses import fields
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.settings import RetiredKey, Settings
from densejudge.train.grading.recipe import ExampleSettings
from densejudge.train.runs.settings import RunSettings

_USE_THE_CONNECTOR = "Leave it out. To help a cut language model, set connector_frames to 8."


class RewardSettings(Settings):
    """The first four weights are the paper's: 0.8 × (0.4, 0.3, 0.3), and 0.2."""

    score_weight: NonNegativeFloat = 0.32
    """The weight of the reward for a score near the label."""
    success_weight: NonNegativeFloat = 0.24
    """The weight of the reward for the right success."""
    source_weight: NonNegativeFloat = 0.24
    """The weight of the reward for the right source."""
    format_weight: NonNegativeFloat = 0.2
    """The weight of the reward for an answer that parses."""
    cause_weight: NonNegativeFloat = 0.2
    """The weight of the reward for the right cause of a failure."""
    consistency_weight: NonNegativeFloat = 0.2
    """The weight of the reward for reasoning that fits its own verdict."""
    paraphrase_weight: NonNegativeFloat = 1.0
    """The weight of the variance of the score and success over wordings."""
    score_sigma: PositiveFloat = 1.5
    """A score that is this far from the label earns 0.61 of its reward."""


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
    """Sample with vLLM, on the plain path. TRL's `vllm_` arguments are keys too."""


class ReasonerRecipe(
    RewardSettings, GrpoSettings, StageSettings, ExampleSettings, ReasonerSettings, RunSettings
):
    retired_keys = {
        "glance": RetiredKey(False, _USE_THE_CONNECTOR),
        "motion_token": RetiredKey(False, _USE_THE_CONNECTOR),
    }
    motion_token: bool = False
    reasoning_tag: Literal["auto", "think"] = "auto"  # a checkpoint without this key has `think`
    """`auto` uses <reasoning> where <think> is a token that the backbone was taught to avoid."""
    plain_grpo: bool = False
    """Have TRL train the stock model on real prompts, which is slower. use_vllm implies it."""
    extra_rewards: list[str] = []
    """Your own rewards, each as FILE.py:FUNCTION, where FUNCTION(answer, labels) is a number."""
    use_causes: bool = True
    """Teach the label table's `cause` column, if it has one."""
    skip_ties: bool = True
    """Ask less often about episodes whose answers all earn the same, since those teach nothing."""
    wordings_per_episode: int = Field(2, ge=2)
    """How many wordings of an episode meet in a GRPO step, for the paraphrase penalty."""
    generation_cache_gb: PositiveFloat | None = None
    """Answers are generated in chunks whose cache fits in this. By default a fifth of the GPU."""

    @classmethod
    def more_trainer_keys(cls) -> dict[str, Any]:
        from transformers import TrainingArguments  # imported late, so that --help answers at once
        from trl import GRPOConfig

        taken = {*cls.model_fields, *(field.name for field in fields(TrainingArguments))}
        return {f.name: f.type for f in fields(GRPOConfig) if f.init and f.name not in taken}
