"""The keys that every judge's recipe has. Nothing here imports torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from densejudge.data_prep.readers import SAMPLE
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.settings import Settings

Chance = Annotated[float, Field(ge=0, le=1)]


class RunSettings(ScorecardSettings, ReadSettings):
    data: list[str] = [SAMPLE]
    """Folders, manifests or Hub ids. `sample` is the bundled simulated one, and the default."""
    data_weights: list[PositiveFloat] = []
    """Each `data` path's share of the examples, in its order. By default, its share of episodes."""
    use_wordings: bool = True
    """Turn off to train on the instructions alone. Their wordings are still tested."""
    wording_model: str | None = "auto"
    """The chat model that writes the rewordings and near misses that the data lacks. `auto` is the
    backbone on a GPU, and otherwise SmolLM2-1.7B-Instruct. `none` writes none."""
    max_written_instructions: PositiveInt = 50
    """It writes for this many of the commonest instructions."""
    init_from: str | None = None
    """A trained judge to go on from, such as for a new robot. It fixes the architecture."""
    validation_share: float = Field(0.15, gt=0, lt=0.5)
    """The share of episodes that chooses the checkpoint and the success threshold."""
    test_share: float = Field(0.15, ge=0, lt=0.5)
    """The share of episodes that is scored once, at the end."""
    split_by: Literal["episode", "task"] = "episode"
    """`task` gives validation and test whole tasks of their own, and the shares count tasks."""
    split_seed: int = 0
    """Seeds the split. It is apart from `seed`, so that repeats are tested on the same episodes."""
    hold_out_tasks: list[str] = []
    """Tasks whose episodes, and only those, make the test split."""
    hold_out_robots: list[str] = []
    """The same for robots, as the Eval-Actions paper tests an unseen arm."""
    max_scored_episodes: PositiveInt | None = None
    """The most episodes of validation, and of test, that a run scores. By default all."""
    max_epochs: PositiveFloat | None = None
    """Lower a stage's steps to this many passes over its episodes. Steps given as a flag win."""
    early_stopping_patience: PositiveInt | None = None
    """Stop a stage after this many validations in a row without a gain. By default never."""
    global_batch_size: PositiveInt | None = None
    """Keep a step to this batch on any number of GPUs, by setting batch size and accumulation."""
    threads: PositiveInt | None = None
    """CPU threads for each process. By default its share of the cores."""
    packing: bool = True
    """Use the packed pass where it is exact. Off is the plain path."""
    attn_implementation: str | None = None
    """The attention kernel, as transformers names it. Any but sdpa turns packing off."""
    zero3_gather: bool | None = None
    """Under ZeRO-3, put the whole model on each GPU to judge. By default, if it fits easily."""

    @classmethod
    def more_trainer_keys(cls) -> dict[str, Any]:
        """By name, the type of each argument that this judge's trainer adds to the Trainer's."""
        return {}

    def for_benchmarks(self) -> ReadSettings:
        """How to read --eval_actions: like the data, without its labels and corrections."""
        return self.for_other_data()


class SharedExampleSettings(Settings):
    max_train_images: int | None = Field(None, ge=16)
    """Train on a fixed choice of this many images, which bounds the vision tower's work."""
    progress_end: float = Field(1.0, gt=0, le=1)
    """With no done_frame, progress reaches 1 at this share of a success's movement."""
    camera_dropout: Chance = 0.3
    """The chance that an example lacks each camera but the main one."""
    rewording_rate: Chance = 0.25
    """The chance that an example is also shown under another wording."""
    wrong_task_rate: Chance = 1.0
    """The chance that a success's end is also shown under another task's instruction."""
    near_miss_rate: Chance = 0.5
    """The chance that it is also shown under a near miss of its own instruction, as a failure."""
