"""What a PRM is made of, and what it is shown. All of this is saved in its checkpoint."""

from densejudge.models.progress.settings import PotentialSettings
from densejudge.models.settings import BackboneSettings


class PrmSettings(PotentialSettings, BackboneSettings):
    use_goal: bool = True
    """Whether a goal image is shown when there is one."""
