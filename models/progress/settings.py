"""The settings that both trained judges of progress have. They are saved in the checkpoint."""

from pydantic import Field

from densejudge.models.settings import ImageSettings


class PotentialSettings(ImageSettings):
    bins: int = Field(21, ge=2, le=1001)
    """How many levels of progress the head tells apart."""
    comparison_model: str | None = None
    """A DINOv2, such as facebook/dinov2-small, for a head that compares a frame with the start."""
    comparison_revision: str | None = None
    """That model's revision on the Hub. By default the newest, which is then recorded."""
