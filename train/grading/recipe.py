"""The keys of an AutoEval-S recipe."""

from pydantic import Field, NonNegativeFloat

from densejudge.models.grader.settings import GraderSettings
from densejudge.settings import Settings
from densejudge.train.runs.settings import Chance, RunSettings, SharedExampleSettings


class ExampleSettings(SharedExampleSettings):
    cut_rate: Chance = 0.5
    """The chance that an example also shows the episode cut short, to teach success."""
    joint_dropout: Chance = 0.15
    """The chance that an example lacks its joints, so that the judge can grade from video."""


class LossSettings(Settings):
    score_weight: NonNegativeFloat = 1.0
    """The weight of the score's loss."""
    success_weight: NonNegativeFloat = 1.0
    """The weight of the success loss."""
    source_weight: NonNegativeFloat = 1.0
    """The weight of the source loss."""
    progress_weight: NonNegativeFloat = 1.0
    """The weight of predicting progress at the last frame. For `heads` only."""
    paraphrase_weight: NonNegativeFloat = 1.0
    """The weight of the variance of the verdict over wordings."""


class GraderRecipe(LossSettings, ExampleSettings, GraderSettings, RunSettings):
    closes_thinking: bool = True
    """For `text`: close a <think> that the backbone's template opens, before the verdict."""
    joint_head: bool = Field(
        default_factory=lambda values: values.get("language_layers") is not None,
        validate_default=True,
    )
    """A shortcut: a small network reads the joints. By default only with language_layers."""
