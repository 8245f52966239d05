"""A strip of thumbnails of each rollout, to embed in the report."""

import base64
import io
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.rollout import Filmstrip, Rollout, Rollouts
from densejudge.eval.rollouts.settings import DEFAULT_RATE
from densejudge.eval.scoring.sampling import sampled_frames

# The frames of one episode that a report keeps: as many as its share of the whole, within limits.
_FEWEST_FRAMES, _MOST_FRAMES, _FRAMES_IN_A_REPORT = 48, 240, 24_000
_COLUMNS = 16


def with_filmstrips(rollouts: Rollouts, size: int, cache: ResultCache) -> Rollouts:
    """The rollouts with thumbnails of their start and of their curve's points."""
    most = int(np.clip(_FRAMES_IN_A_REPORT // len(rollouts.kept), _FEWEST_FRAMES, _MOST_FRAMES))
    return rollouts.map(lambda r: _with_filmstrip(r, most, size, cache), "Making thumbnails")


def _with_filmstrip(rollout: Rollout, most: int, size: int, cache: ResultCache) -> Rollout:
    episode = rollout.episode
    if episode is None or not size:
        return rollout
    points = rollout.curve.frames if rollout.curve else None
    wanted = np.union1d([0], sampled_frames(episode, DEFAULT_RATE) if points is None else points)
    kept = np.linspace(0, len(wanted) - 1, min(len(wanted), most)).round().astype(int)
    frames = wanted[kept].tolist()
    stored = cache.get_or_compute(
        lambda: _in_a_grid(episode, frames, size), episode, frames, size, _COLUMNS
    )
    return replace(rollout, filmstrip=Filmstrip(frames, **stored))


def _in_a_grid(episode: Episode, frames: list[int], size: int) -> dict[str, Any]:
    decoded = read_in_order(episode.streams[episode.cameras[0]], episode.resolve(frames))
    images = [ImageOps.contain(Image.fromarray(frame), (size, size)) for frame in decoded]
    (width, height), columns = images[0].size, min(len(images), _COLUMNS)
    grid = Image.new("RGB", (columns * width, ceil(len(images) / columns) * height))
    for at, image in enumerate(images):
        grid.paste(image.resize((width, height)), (at % columns * width, at // columns * height))
    grid.save(file := io.BytesIO(), "webp", quality=60, method=2)
    encoded = base64.b64encode(file.getvalue()).decode()
    return {"aspect": width / height, "columns": columns, "image": encoded}
