"""What AutoEval-P is shown, and how much it may write. All of this is saved in its checkpoint."""

from typing import Literal

from pydantic import Field

from densejudge.models.grader.settings import SummarySettings


class ReasonerSettings(SummarySettings):
    inputs: Literal["rich", "paper"] = "rich"
    """`paper` is tiles and three statistics as text. `rich` adds the last frame and numbers."""
    connector_frames: int = Field(0, ge=0, le=64)
    """How many whole frames the connector sums up for the prompt. 0 is no connector."""
    reasoning_tag: Literal["auto", "think"] = "think"
    """`auto` uses <reasoning> where <think> is a token that the backbone was taught to avoid."""
    answer_vocabulary: bool = False
    """Cut the output layer to the tokens of the warm-up's answers, which makes a CPU far faster."""
    glance: bool = False
    """Let small heads tell the language model their verdict. It is for a shortened backbone."""
    max_completion_length: int = Field(256, ge=8, le=8192)
    """The most tokens in an answer. One that runs past this is broken."""

    @property
    def rich(self) -> bool:
        return self.inputs == "rich"

    @property
    def single_frames(self) -> int:
        """The connector reads the pictures and the rich inputs, so it goes when they do."""
        return self.connector_frames * (self.rich and self.use_images)
