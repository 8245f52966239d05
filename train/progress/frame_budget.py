"""Which frames the PRM trains on, so that the vision tower's work stays within a limit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Hops
from densejudge.train.progress.recipe import ExampleSettings
from densejudge.train.runs.data import stable_subset

log = logging.getLogger(__name__)

_MIN_FRAMES_PER_EPISODE = 8
_UNLIMITED_VARIANTS = 1 << 30


@dataclass(frozen=True)
class FrameBudget:
    """How many episodes, variants and frames fit into `max_train_images`.

    An augmented image must be encoded anew. So each episode has a few fixed variants, each with its
    own frames and augmentation, and they share that episode's part of the limit.
    """

    episodes: Sequence[Episode]
    variants: int
    frames_per_variant: int | None  # None: all

    @classmethod
    def of(
        cls, episodes: Sequence[Episode], settings: ExampleSettings, max_cameras: int
    ) -> "FrameBudget":
        if settings.max_train_images is None:
            return cls(episodes, _UNLIMITED_VARIANTS if settings.augmentation_rate else 1, None)
        cameras = np.mean([len(episode.cameras[:max_cameras]) for episode in episodes])
        states = int(settings.max_train_images / cameras)
        kept = stable_subset(episodes, max(1, states // _MIN_FRAMES_PER_EPISODE))
        share = states // len(kept)
        # The start image, and its noisy and broken copies.
        starts = 1 + bool(settings.still_rate) + bool(settings.broken_picture_rate)
        variants = max(1, share // (settings.frames_per_example + starts))
        variants = variants if settings.augmentation_rate else 1
        frames = max(2, share // variants - starts)
        log.info(
            f"Training on up to {frames * variants} frames from each of {len(kept)} of the "
            f"{len(episodes)} episodes. --max_train_images sets how many."
        )
        return cls(kept, variants, frames)


def choose_frames(length: int, count: int, random: Generator) -> list[int]:
    """Up to `count` indices in order: one from each equal stretch of `length`, and the last."""
    stretches = np.array_split(np.arange(length - 1), count - 1)
    return [*(int(random.choice(s)) for s in stretches if len(s)), length - 1]


def sample_pair_records(
    hops: Hops, length: int, count: int, random: Generator
) -> tuple[NDArray[np.intp], Hops]:
    """About `count` of `length` frames, and the records between them, renumbered.

    A hop is a relative change in progress, and fixes no level. So the first and last frames, whose
    progress is 0 and 1, are always included.
    """
    records = min(len(hops.values), max(1, (count - 2) // 2))
    drawn = hops.frames[random.choice(len(hops.values), records, replace=False)]
    frames = np.unique([0, *drawn.ravel(), length - 1])
    kept = np.isin(hops.frames, frames).all(axis=1)
    return frames, Hops(np.searchsorted(frames, hops.frames[kept]), hops.values[kept])


def sample_frames(progress: FloatArray, count: int, random: Generator) -> NDArray[np.intp]:
    """Frames spread half by time and half by change in progress, since idling teaches little."""
    change = np.minimum(np.abs(np.diff(np.nan_to_num(progress))), 0.05)
    weights = 1 / len(change) + change / max(change.sum(), 1e-9)
    marks = (np.arange(count - 1) + random.random(count - 1)) / (count - 1) * weights.sum()
    return np.unique([*np.searchsorted(np.cumsum(weights), marks), len(progress) - 1])
