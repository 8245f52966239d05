"""The keys of the recipes that `train prm` takes."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from densejudge.models.few_shot.settings import FewShotSettings
from densejudge.models.prm.settings import PrmSettings
from densejudge.settings import Settings
from densejudge.train.runs.settings import Chance, RunSettings, SharedExampleSettings


class ExampleSettings(SharedExampleSettings):
    frames_per_example: int = Field(8, ge=2)
    """How many frames of one episode share a context in an example."""
    goal_dropout: Chance = 0.5
    """The chance that an example has no goal image."""
    augmentation_rate: Chance = 0.0
    """The chance that an example has other light, framing and focus, the same in all its frames."""
    still_rate: Chance = 0.0
    """The chance that an example also shows a robot that has not moved, as a failure."""
    broken_picture_rate: Chance = 0.0
    """The chance that it also shows a blank, covered or displaced start image, as a failure."""
    other_episode_rate: Chance = 0.0
    """The chance that it also shows another success of its task, shifted: unfinished, and done."""
    made_up_task_rate: Chance = 0.0
    """The chance that a success is also shown under a made-up instruction, as a failure."""


class LossSettings(Settings):
    bin_weight: NonNegativeFloat = 1.0
    """The weight of the cross-entropy over progress bins."""
    ranking_weight: NonNegativeFloat = 1.0
    """The weight of ordering near pairs, and a failure's end below a success's."""
    hop_weight: NonNegativeFloat = 5.0
    """The weight of the error in the hop that two potentials imply, on pair records."""
    success_weight: NonNegativeFloat = 1.0
    """The weight of the success head's cross-entropy."""
    paraphrase_weight: NonNegativeFloat = 100.0
    """The weight of the variance of progress and success over wordings."""


class MemorySettings(Settings):
    memory: bool = False
    """Then train a memory, for counts and stages that look alike. It is kept unless worse."""
    memory_only: bool = False
    """Keep the judge of --init_from as it is, and train only a memory for it."""
    memory_rate: float = Field(2.5, gt=0, le=60)
    """Frames remembered each second. It should be about five for the quickest repetition."""
    memory_frames: PositiveInt = 100_000
    """Train the memory on episodes that have about this many remembered frames in all."""
    memory_steps: PositiveInt = 1000
    """How many optimiser steps the memory trains for."""


class ProgressRecipe(MemorySettings, LossSettings, ExampleSettings, RunSettings):
    comparison_only: bool = False
    """Train a few_shot judge: the comparison alone, with no backbone. It reads no instruction."""

    @property
    def trains_memory(self) -> bool:
        return self.memory or self.memory_only


class PrmRecipe(ProgressRecipe, PrmSettings):
    few_shot_baseline: bool = True
    """At the end, fit a few-shot judge to the same episodes, and test both. It takes minutes."""


class FewShotRecipe(ProgressRecipe, FewShotSettings):
    pass
