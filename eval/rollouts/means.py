"""A mean with its 95% interval, and whether two means differ by more than noise.

A leaderboard has thousands of cells, many of a few episodes. Resampling would be slow there, and
would give five failures in five the interval 0 to 0.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.intervals import SIGNIFICANCE, wilson_interval

_SHUFFLES = 1999

Sample = Sequence[tuple[Hashable, float]]  # values, each with the scene that it comes from


class Mean(NamedTuple):
    value: float
    low: float | None  # None with a single scene
    high: float | None
    n: int


class Difference(NamedTuple):
    value: float
    p: float
    pairs: int  # 0 for an unpaired test

    @property
    def within_noise(self) -> bool:
        return self.p >= SIGNIFICANCE


def proportion(sample: Sample) -> Mean:
    """The share of ones, with Wilson's interval. A scene counts once, however often it was run."""
    share, scenes = fmean(value for _, value in sample), len(_by_scene(sample))
    return Mean(share, *wilson_interval(share, scenes), len(sample))


def mean(sample: Sample, lowest: float = -np.inf, highest: float = np.inf) -> Mean:
    """The mean, with Student's interval. The standard error is clustered by scene."""
    centre, scenes = fmean(value for _, value in sample), _by_scene(sample).values()
    if len(scenes) == 1:
        return Mean(centre, None, None, len(sample))
    residuals = np.array([sum(values) - centre * len(values) for values in scenes])
    error = np.sqrt(len(scenes) * residuals.var(ddof=1)) / len(sample)
    half_width = float(stdtrit(len(scenes) - 1, 1 - SIGNIFICANCE / 2) * error)
    return Mean(
        centre, max(lowest, centre - half_width), min(highest, centre + half_width), len(sample)
    )


def difference(one: Sample, other: Sample) -> Difference:
    """The difference of two means, with the p-value of a permutation test on scenes.

    If at least half of each sample's scenes are in both, the test is paired on those scenes.
    """
    ours, theirs = ({s: fmean(v) for s, v in _by_scene(sample).items()} for sample in (one, other))
    shared = [scene for scene in ours if scene in theirs]
    random = np.random.default_rng(0)
    if 2 * len(shared) >= max(len(ours), len(theirs)):
        gaps = np.array([ours[scene] - theirs[scene] for scene in shared])
        signs = 2.0 * random.integers(2, size=(_SHUFFLES, len(gaps)), dtype=np.int8) - 1
        return _permutation_test(float(gaps.mean()), signs @ gaps / len(gaps), len(gaps))
    values = [*ours.values(), *theirs.values()]
    shuffled = random.permuted(np.tile(values, (_SHUFFLES, 1)), axis=1)
    permuted = shuffled[:, : len(ours)].mean(axis=1) - shuffled[:, len(ours) :].mean(axis=1)
    return _permutation_test(fmean(ours.values()) - fmean(theirs.values()), permuted, 0)


def _permutation_test(observed: float, permuted: FloatArray, pairs: int) -> Difference:
    as_large = int((np.abs(permuted) >= abs(observed) - 1e-9).sum())
    return Difference(observed, (as_large + 1) / (len(permuted) + 1), pairs)


def _by_scene(sample: Sample) -> dict[Hashable, list[float]]:
    scenes = defaultdict(list)
    for scene, value in sample:
        scenes[scene].append(value)
    return scenes
