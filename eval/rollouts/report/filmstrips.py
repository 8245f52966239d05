"""A strip of thumbnails of each rollout, to embed in the report."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.curves import sampled_frames
from densejudge.eval.rollouts.rollout import Filmstrip, Rollout
from densejudge.eval.rollouts.settings import DEFAULT_RATE

MAX_FRAMES = 48  # at 320 pixels each, the strip still fits WebP's limit on width


def with_filmstrip(rollout: Rollout, size: int, cache: ResultCache) -> Rollout:
    """The rollout with thumbnails of its start and of its curve's points, up to `MAX_FRAMES`."""
    episode = rollout.episode
    if episode is None or not size:
        return rollout
    points = rollout.curve.frames if rollout.curve else None
    wanted = np.union1d([0], sampled_frames(episode, DEFAULT_RATE) if points is None else points)
    kept = np.linspace(0, len(wanted) - 1, min(len(wanted), MAX_FRAMES)).round().astype(int)
    frames = wanted[kept].tolist()
    stored = cache.get_or_compute(
        lambda: _side_by_side(episode, frames, size), episode, frames, size
    )
    return replace(rollout, filmstrip=Filmstrip(frames, **stored))


def _side_by_side(episode: Episode, frames: list[int], size: int) -> dict[str, Any]:
    decoded = read_in_order(episode.streams[episode.cameras[0]], episode.resolve(frames))
    images = [ImageOps.contain(Image.fromarray(frame), (size, size)) for frame in decoded]
    file = io.BytesIO()
    Image.fromarray(np.hstack(list(map(np.asarray, images)))).save(
        file, "webp", quality=60, method=2
    )
    aspect = images[0].width / images[0].height
    return {"aspect": aspect, "image": base64.b64encode(file.getvalue()).decode()}
