"""Episodes in memory, with any labels."""

from dataclasses import replace

import numpy as np

from densejudge import Episode
from densejudge.data_prep.episodes.episode import Labels, Origin
from tests.support.datasets import numbered_frames


def make_episode(
    number=0, task="stack", length=11, joints=None, rollouts=False, cameras=("main",), **labels
):
    """Its frames show their numbers, and are tinted by the episode's."""
    frames = numbered_frames(length)
    frames[..., 2] = number
    episode = Episode.from_arrays(
        dict.fromkeys(cameras, frames), task, joints=joints, id=str(number)
    )
    if "progress" in labels:
        labels["progress"] = np.array(labels["progress"], float)
    return replace(episode, labels=Labels(**labels), origin=Origin("lab", holds_rollouts=rollouts))
