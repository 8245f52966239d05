"""What a few-shot judge is made of. All of this is saved in its checkpoint."""

from typing import ClassVar

from densejudge.models.progress.settings import PotentialSettings


class FewShotSettings(PotentialSettings):
    comparison_model: str = "facebook/dinov2-small"
    """The DINOv2 that describes each patch of an image."""

    # It looks only at the main camera's start image and frame, so these two are no choices.
    max_cameras: ClassVar[int] = 1
    use_goal: ClassVar[bool] = False
