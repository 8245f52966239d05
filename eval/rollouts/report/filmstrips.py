"""A few small frames of each rollout, to go inside the page."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from densejudge.data_prep.episodes.episode import Episode
from densejudge.eval.rollouts.curves import sampled_frames
from densejudge.eval.rollouts.rollout import Filmstrip, Rollout
from densejudge.eval.rollouts.settings import DEFAULT_RATE
from densejudge.eval.rollouts.store import Store

MOST_FRAMES = 48  # of 320 pixels, these still fit WebP's greatest width


def with_filmstrip(rollout: Rollout, size: int, store: Store) -> Rollout:
    """With the main camera's frame at the start and at each point of the curve, if few enough."""
    episode = rollout.episode
    if episode is None or not size:
        return rollout
    points = rollout.curve.frames if rollout.curve else None
    wanted = np.union1d([0], sampled_frames(episode, DEFAULT_RATE) if points is None else points)
    kept = np.linspace(0, len(wanted) - 1, min(len(wanted), MOST_FRAMES)).round().astype(int)
    frames = wanted[kept].tolist()
    stored = store.fetch(lambda: _side_by_side(episode, frames, size), episode, frames, size)
    return replace(rollout, filmstrip=Filmstrip(frames, **stored))


def _side_by_side(episode: Episode, frames: list[int], size: int) -> dict[str, Any]:
    images = [ImageOps.contain(Image.fromarray(f), (size, size)) for f in episode.frames(frames)]
    file = io.BytesIO()
    Image.fromarray(np.hstack(list(map(np.asarray, images)))).save(
        file, "webp", quality=60, method=2
    )
    aspect = images[0].width / images[0].height
    return {"aspect": aspect, "image": base64.b64encode(file.getvalue()).decode()}
