"""A baseline that learns nothing: how far a frame's pixels are from those of the start image."""

from collections.abc import Sequence

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.models.frames import FrameLoader

_SIDE = 64


def start_distance(episode: Episode, frames: Sequence[int]) -> FloatArray:
    """Each frame's mean absolute difference from the first, in the main camera, from 0 to 1."""
    images = FrameLoader(_SIDE).load(episode, episode.cameras[0], episode.resolve([0, *frames]))
    pixels = np.array(images, float) / 255
    return np.abs(pixels[1:] - pixels[0]).mean(axis=(1, 2, 3))
