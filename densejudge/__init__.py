"""Dense judges of robot episodes. What `__all__` lists is public; the rest is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from densejudge.errors import UserError

if TYPE_CHECKING:
    from densejudge.data_prep.episodes.episode import Episode
    from densejudge.data_prep.readers import read_episodes
    from densejudge.data_prep.routing.router import Router
    from densejudge.deploy.serving.server import serve
    from densejudge.deploy.shaping import ProgressReward
    from densejudge.eval.figures.opd import opd
    from densejudge.eval.rollouts.api import audit
    from densejudge.models.judge import Grade, Judge
    from densejudge.models.opening import load_judge

__version__ = "0.2.0"

__all__ = [
    "Episode",
    "Grade",
    "Judge",
    "ProgressReward",
    "Router",
    "UserError",
    "audit",
    "load_judge",
    "opd",
    "read_episodes",
    "serve",
]

# Imported on first use, so that reading data does not wait for torch.
_HOMES = {
    "Episode": "data_prep.episodes.episode",
    "read_episodes": "data_prep.readers",
    "Router": "data_prep.routing.router",
    "Grade": "models.judge",
    "Judge": "models.judge",
    "load_judge": "models.opening",
    "ProgressReward": "deploy.shaping",
    "serve": "deploy.serving.server",
    "audit": "eval.rollouts.api",
    "opd": "eval.figures.opd",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'densejudge' has no attribute {name!r}")
    return getattr(import_module(f"densejudge.{_HOMES[name]}"), name)
