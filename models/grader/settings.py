"""What AutoEval-S is shown, and how it answers. All of this is saved in its checkpoint."""

from abc import abstractmethod
from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from densejudge.data_prep.episodes.kinematics import JointSettings
from densejudge.models.settings import BackboneSettings


class SummarySettings(JointSettings, BackboneSettings):
    key_frames: int = Field(8, ge=1, le=64)
    """How many images sum up the episode, for each camera."""
    tile_size: int = Field(2, ge=1, le=4)
    """Each of those images is a grid of this many frames a side. 1 is no tiling."""
    use_images: bool = True
    """Turn off to measure what the pictures add."""
    use_kinematics: bool = True
    """Turn off to measure what the joints add."""

    @property
    @abstractmethod
    def rich(self) -> bool:
        """Whether the last frame is shown too, and more kinematics than the paper's three."""

    @property
    @abstractmethod
    def has_joint_network(self) -> bool:
        """Whether a small network reads the kinematics. If not, the prompt has them as text."""

    @property
    def single_frames(self) -> int:
        """How many evenly spaced frames of the main camera are read whole, besides the tiles."""
        return 0


class GraderSettings(SummarySettings):
    form: Literal["heads", "text"] = "heads"
    """`heads` also sees the last frame and rich kinematics. `text` is the paper's, and writes."""
    closes_thinking: bool = (
        False  # as in a checkpoint without this key. A recipe's default differs.
    )
    joint_head: bool = True  # a checkpoint without this key has one. A recipe's default differs.

    @field_validator("joint_head")
    @classmethod
    def _only_beside_heads(cls, wanted: bool, info: ValidationInfo) -> bool:
        return wanted and info.data.get("form") == "heads"

    @property
    def has_joint_network(self) -> bool:
        return self.rich and self.joint_head

    @property
    def rich(self) -> bool:
        return self.form == "heads"
