"""What AutoEval-P is shown, and how much it may write. All of this is saved in its checkpoint."""

from typing import Literal

from pydantic import Field

from densejudge.models.grader.settings import SummarySettings


class ReasonerSettings(SummarySettings):
    inputs: Literal["rich", "paper"] = "rich"
    """`paper` is tiles and three statistics as text. `rich` adds the last frame and numbers."""
    glance: bool = False
    """Let small heads tell the language model their verdict. It is for a shortened backbone."""
    max_completion_length: int = Field(256, ge=8, le=8192)
    """The most tokens in an answer. One that runs past this is broken."""

    @property
    def rich(self) -> bool:
        return self.inputs == "rich"
