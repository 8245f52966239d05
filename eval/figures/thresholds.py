"""Choose the threshold on a score that best separates two classes."""

import numpy as np
from numpy.typing import ArrayLike


def best_threshold(
    positives: ArrayLike, negatives: ArrayLike, *, default: float = 0.5, balanced: bool = True
) -> float:
    """The threshold with the best accuracy, where a score at or above it counts as positive.

    The candidates are `default` and the midpoints between neighbouring scores. Of equally good
    ones, the nearest to `default` wins. If `balanced`, the two classes weigh the same whatever
    their sizes, and the result is `default` when either is empty.
    """
    positives, negatives = np.sort(positives), np.sort(negatives)
    scores = np.union1d(positives, negatives)
    candidates = np.append((scores[1:] + scores[:-1]) / 2, default)
    false_negatives = np.searchsorted(positives, candidates)
    false_positives = len(negatives) - np.searchsorted(negatives, candidates)
    if balanced:  # in whole numbers, so that ties are exact
        errors = false_negatives * len(negatives) + false_positives * len(positives)
    else:
        errors = false_negatives + false_positives
    return float(candidates[np.lexsort([np.abs(candidates - default), errors])[0]])
