"""What AutoEval-P is shown, and how much it may write. All of this is saved in its checkpoint."""

from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from densejudge.models.grader.settings import SummarySettings


class ReasonerSettings(SummarySettings):
    inputs: Literal["rich", "paper"] = "rich"
    """`paper` is tiles and three statistics as text. `rich` adds the last frame and 21 more."""
    connector_frames: int = Field(0, ge=0, le=64)
    """A shortcut: a small network sums up this many frames and the joints. 0 is none."""
    reasoning_tag: Literal["auto", "think"] = "think"
    """`auto` uses <reasoning> where <think> is a token that the backbone was taught to avoid."""
    answer_vocabulary: bool = False
    """Cut the output layer to the tokens of the warm-up's answers, which makes a CPU far faster."""
    max_completion_length: int = Field(256, ge=8, le=8192)
    """The most tokens in an answer. One that runs past this is broken."""

    # These two are for stored checkpoints only: see retired.py. Those that have a motion token are
    # older than its key, so it is the default here. A recipe turns it off.
    glance: bool = False
    motion_token: bool = True

    @field_validator("connector_frames")
    @classmethod
    def _connector_needs_its_inputs(cls, frames: int, info: ValidationInfo) -> int:
        """The connector reads the pictures and the rich inputs, so it goes when they do."""
        return frames if info.data.get("inputs") == "rich" and info.data.get("use_images") else 0

    @property
    def rich(self) -> bool:
        return self.inputs == "rich"

    @property
    def single_frames(self) -> int:
        return self.connector_frames

    @property
    def has_joint_network(self) -> bool:
        return self.connector_frames > 0 or self.has_motion_token

    @property
    def has_motion_token(self) -> bool:
        return self.motion_token and self.rich and not self.connector_frames

    @property
    def has_retired_parts(self) -> bool:
        return self.glance or self.has_motion_token
