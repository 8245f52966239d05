"""Rank-guided scores: a weighted sum of kinematic metrics, fitted to people's rankings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import differential_evolution
from scipy.stats import rankdata

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.kinematics import statistics

METRICS = ("velocity smoothness", "acceleration smoothness", "brevity", "short path")
LARGEST_PENALTY = 10.0


@dataclass(frozen=True)
class EpisodeFeatures:
    metrics: FloatArray  # [episodes, metrics], each from 0 (worst) to 1
    collided: NDArray[np.bool_]
    failed: NDArray[np.bool_]


@dataclass(frozen=True)
class Batch:
    """Episodes that were ranked against each other."""

    episodes: NDArray[np.intp]  # their rows in the features
    ranks: FloatArray  # 1 is the best; ties are averaged


@dataclass(frozen=True)
class Formula:
    weights: FloatArray
    collision_penalty: float
    failure_penalty: float

    def raw_scores(self, features: EpisodeFeatures) -> FloatArray:
        vector = [*self.weights, self.collision_penalty, self.failure_penalty]
        return _raw_scores(np.array([vector]), features)[0]


def normalised_metrics(motions: Sequence[FloatArray]) -> FloatArray:
    """Each metric as a percentile rank among the episodes, so that an outlier has no effect."""
    costs = [
        (*statistics(angles)[:2], len(angles), np.abs(np.diff(angles, axis=0)).sum())
        for angles in motions
    ]
    return rankdata(-np.array(costs), axis=0) / len(motions)


def fit(features: EpisodeFeatures, batches: Sequence[Batch], seed: int) -> Formula:
    """The formula with the least rank error, by differential evolution: ranks have no gradient."""
    bounds = [(1e-3, 1.0)] * features.metrics.shape[1] + [(1.0, LARGEST_PENALTY)] * 2
    best = differential_evolution(
        lambda population: rank_error(_raw_scores(population.T, features), batches),
        bounds,
        maxiter=150,
        tol=1e-3,
        rng=seed,
        vectorized=True,
        updating="deferred",
        polish=False,
    ).x
    return Formula(best[:-2] / best[:-2].sum(), float(best[-2]), float(best[-1]))


def rank_error(scores: FloatArray, batches: Sequence[Batch]) -> FloatArray:
    """The mean absolute difference from people's ranks, for scores [..., episodes]."""
    errors = [np.abs(rankdata(-scores[..., b.episodes], axis=-1) - b.ranks) for b in batches]
    return np.concatenate(errors, axis=-1).mean(axis=-1)


def held_out_scores(
    features: EpisodeFeatures, batches: Sequence[Batch], seed: int, folds: int
) -> FloatArray:
    """Each ranked episode's raw score under a formula that was fitted without its batch."""
    scores = np.full(len(features.metrics), np.nan)
    for fold in range(min(folds, len(batches))):
        fitted = [batch for at, batch in enumerate(batches) if at % folds != fold]
        held_out = np.concatenate([batch.episodes for batch in batches[fold::folds]])
        scores[held_out] = fit(features, fitted, seed).raw_scores(features)[held_out]
    return scores


def align(raw: FloatArray, among: NDArray[np.bool_], mean: float, deviation: float) -> FloatArray:
    """Shift and stretch so that the episodes `among` have people's mean and deviation."""
    return mean + deviation * (raw - raw[among].mean()) / (raw[among].std() or 1.0)


def _raw_scores(candidates: FloatArray, features: EpisodeFeatures) -> FloatArray:
    """[candidates, episodes], from rows of weights followed by the two penalties."""
    weights, collision, failure = candidates[:, :-2], candidates[:, -2:-1], candidates[:, -1:]
    weighted_mean = weights @ features.metrics.T / weights.sum(axis=1, keepdims=True)
    return weighted_mean / collision**features.collided / failure**features.failed
