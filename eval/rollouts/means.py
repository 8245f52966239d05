"""A mean with its 95% interval, and whether two means differ by more than noise.

A leaderboard has thousands of cells, many of a few episodes. Resampling would be slow there, and
would give five failures in five the interval 0 to 0.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import ceil
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.intervals import SIGNIFICANCE, wilson_interval

_SHUFFLES = 1999
_POWER = 0.8  # the chance that the rollouts which are asked for show a real difference
_FEWEST_SCENES = 6  # with fewer, a paired test cannot reach significance

Sample = Sequence[tuple[Hashable, float]]  # values, each with the scene that it comes from
# Why a difference may not be the policies' own, however small its p-value.
Doubt = Literal["unchecked judge", "different tasks", "not judged", "many pairs"]


class Mean(NamedTuple):
    value: float
    low: float | None  # None with a single scene
    high: float | None
    n: int


class Difference(NamedTuple):
    value: float
    p: float
    pairs: int  # 0 for an unpaired test
    # If it is within noise: about how many would settle it, were the difference as it seems.
    more_rollouts: int | None = None  # of each policy
    more_labels: int | None = None  # of the two together, if labels alone could do it
    doubt: Doubt | None = None

    @property
    def is_tie(self) -> bool:
        return abs(self.value) < 1e-9

    @property
    def within_noise(self) -> bool:
        return self.p >= SIGNIFICANCE

    @property
    def is_real(self) -> bool:
        """Whether one policy can be said to beat the other."""
        return not self.within_noise and self.doubt is None


def with_doubt_of_many(gaps: Sequence[Difference]) -> list[Difference]:
    """Doubt the gaps that chance would give among so many, by Benjamini and Hochberg's rule."""
    ranked = enumerate(sorted(gap.p for gap in gaps), start=1)
    cut = max((p for rank, p in ranked if p < SIGNIFICANCE * rank / len(gaps)), default=-1)
    return [g._replace(doubt="many pairs") if g.is_real and g.p > cut else g for g in gaps]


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
    ours, theirs, is_paired = _scene_means(one, other)
    if is_paired:
        permuted = _random_signs(len(ours)) @ (ours - theirs) / len(ours)
    else:
        pooled = np.concatenate([ours, theirs])
        drawn = _random_subsets(len(ours), len(pooled)) @ pooled
        permuted = drawn / len(ours) - (pooled.sum() - drawn) / len(theirs)
    pairs = len(ours) if is_paired else 0
    gap = _permutation_test(float(ours.mean() - theirs.mean()), permuted, pairs)
    if not gap.within_noise or gap.is_tie:
        return gap
    count = min(len(ours), len(theirs))
    return gap._replace(
        more_rollouts=more_rollouts(gap.value, variance_of_difference(one, other), count)
    )


def variance_of_difference(one: Sample, other: Sample) -> float:
    ours, theirs, is_paired = _scene_means(one, other)
    parts = [ours - theirs] if is_paired else [ours, theirs]
    return sum(float(part.var(ddof=1)) / len(part) for part in parts if len(part) > 1)


def settling_variance(gap: float) -> float:
    """The variance at which a test would probably show a difference of this size."""
    normal = NormalDist()
    return (gap / (normal.inv_cdf(1 - SIGNIFICANCE / 2) + normal.inv_cdf(_POWER))) ** 2


def more_rollouts(gap: float, variance: float, count: int) -> int:
    """How many to add to `count`, since the variance falls in proportion to their number."""
    return max(ceil(count * variance / settling_variance(gap)), _FEWEST_SCENES, count + 1) - count


def _scene_means(one: Sample, other: Sample) -> tuple[FloatArray, FloatArray, bool]:
    """Each side's mean for each scene, and whether they are paired on the same scenes."""
    ours, theirs = ({s: fmean(v) for s, v in _by_scene(sample).items()} for sample in (one, other))
    shared = [scene for scene in ours if scene in theirs]
    if 2 * len(shared) >= max(len(ours), len(theirs)):
        return np.array([ours[s] for s in shared]), np.array([theirs[s] for s in shared]), True
    return np.array([*ours.values()]), np.array([*theirs.values()]), False


@lru_cache(maxsize=16)  # every figure of a pair of policies is tested on the same shuffles
def _random_signs(count: int) -> NDArray[np.int8]:
    """[shuffles, count] of 1 and -1."""
    bits = np.random.default_rng(0).integers(2, size=(_SHUFFLES, count), dtype=np.int8)
    return 2 * bits - 1


@lru_cache(maxsize=16)
def _random_subsets(size: int, count: int) -> NDArray[np.bool_]:
    """[shuffles, count], with `size` true values in each row."""
    first = np.tile(np.arange(count) < size, (_SHUFFLES, 1))
    return np.random.default_rng(0).permuted(first, axis=1)


def _permutation_test(observed: float, permuted: FloatArray, pairs: int) -> Difference:
    as_large = int((np.abs(permuted) >= abs(observed) - 1e-9).sum())
    return Difference(observed, (as_large + 1) / (len(permuted) + 1), pairs)


def _by_scene(sample: Sample) -> dict[Hashable, list[float]]:
    scenes = defaultdict(list)
    for scene, value in sample:
        scenes[scene].append(value)
    return scenes
