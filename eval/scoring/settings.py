"""The flags that `score`, `curate` and `serve` share."""

from pydantic import Field

from densejudge.settings import Settings


class ThresholdSettings(Settings):
    success_threshold: float | None = Field(None, ge=0, le=1)
    """Pass an episode from this chance of success, even where the judge would give no verdict."""
