"""RoboRMBench's figures, from tables of levels with a row for each episode.

A level runs from 1 to 5. NaN is an answer that could not be read, which is always wrong.
"""

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray

LOWEST, HIGHEST = 1, 5
CANDIDATES = 20
_FAILURE, _SUCCESS = 2, 4  # the highest and the lowest level of each; 3 is neither


def level(value: FloatArray) -> FloatArray:
    """The level from 1 to 5 for a progress or a chance of success."""
    return np.floor(LOWEST + (HIGHEST - LOWEST) * value + 0.5)


def contradicts(levels: FloatArray) -> bool:
    """Whether one episode's wordings give both a failure and a success. SCR is the mean."""
    both = (levels <= _FAILURE).any() and (levels >= _SUCCESS).any()
    return bool(both or np.isnan(levels).any())


def flips(original: float, reworded: FloatArray) -> FloatArray:
    """For each rewording, whether its verdict is the opposite of the original's. FR is the mean."""
    return np.array([contradicts(np.array([original, other])) for other in reworded], float)


def errors(truth: float, reworded: FloatArray) -> FloatArray:
    """For each rewording, its distance from the true level. ME is the mean."""
    return np.nan_to_num(np.abs(reworded - truth), nan=max(truth - LOWEST, HIGHEST - truth))


def turns_to_failure(original: float, under_other_tasks: FloatArray) -> FloatArray:
    """For each other task's instruction, whether it turns a success into a failure.

    The original must be a success, or a judge that fails everything would count as sensitive.
    """
    return ((original >= _SUCCESS) & (under_other_tasks <= _FAILURE)).astype(float)


def regret(truth: FloatArray, values: FloatArray) -> float:
    """The best true progress among candidates, less that of the pick. A tie is a random pick."""
    if np.isnan(values).any():
        return float(np.ptp(truth))  # the worst pick
    return float(truth.max() - truth[values == values.max()].mean())
