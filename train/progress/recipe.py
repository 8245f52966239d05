"""The keys of a PRM recipe."""

from pydantic import Field, NonNegativeFloat

from densejudge.models.settings import PrmSettings
from densejudge.settings import Settings
from densejudge.train.runs.examples import Chance, SharedExampleSettings
from densejudge.train.runs.recipe import RunSettings


class ExampleSettings(SharedExampleSettings):
    frames_per_example: int = Field(8, ge=2)
    """How many frames of one episode share a context in an example."""
    goal_dropout: Chance = 0.5
    """The chance that an example has no goal image."""


class LossSettings(Settings):
    bin_weight: NonNegativeFloat = 1.0
    """The weight of the cross-entropy over progress bins."""
    ranking_weight: NonNegativeFloat = 1.0
    """The weight of ordering near pairs, and a failure's end below a success's."""
    hop_weight: NonNegativeFloat = 5.0
    """The weight of the error in the hop that two potentials imply, on pair records."""
    success_weight: NonNegativeFloat = 1.0
    """The weight of the success head's cross-entropy."""
    paraphrase_weight: NonNegativeFloat = 10.0
    """The weight of the variance of progress and success over wordings."""


class PrmRecipe(LossSettings, ExampleSettings, PrmSettings, RunSettings):
    pass
