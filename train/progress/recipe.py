"""The keys of a PRM recipe."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from densejudge.models.settings import PrmSettings
from densejudge.settings import Settings
from densejudge.train.runs.recipe import RunSettings

Chance = Annotated[float, Field(ge=0, le=1)]


class ExampleSettings(Settings):
    frames_per_example: int = Field(12, ge=2)
    """How many frames of one episode share a context in an example."""
    max_train_images: int | None = Field(None, ge=16)
    """Train on a fixed choice of this many images, which bounds the vision tower's work."""
    progress_end: float = Field(1.0, gt=0, le=1)
    """With no done_frame, a success is done this far along its movement, before going home."""
    goal_dropout: Chance = 0.5
    """The chance that an example has no goal image."""
    camera_dropout: Chance = 0.3
    """The chance that an example lacks each camera but the main one."""
    rewording_rate: Chance = 0.5
    """The chance that an example also shows some of its frames under another wording."""
    wrong_task_rate: Chance = 0.5
    """The chance that a success's end is also shown under another task's instruction."""


class LossSettings(Settings):
    bin_weight: NonNegativeFloat = 1.0
    """The weight of the cross-entropy over progress bins."""
    ranking_weight: NonNegativeFloat = 1.0
    """The weight of ordering near pairs, and a failure's end below a success's."""
    success_weight: NonNegativeFloat = 1.0
    """The weight of the success head's cross-entropy."""
    paraphrase_weight: NonNegativeFloat = 10.0
    """The weight of the variance of progress and success over wordings."""


class PrmRecipe(LossSettings, ExampleSettings, PrmSettings, RunSettings):
    pass
