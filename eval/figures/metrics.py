"""The formulas behind the scorecard."""

import numpy as np
import scipy  # which loads scipy.stats, a second's work, only when it is used
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.eval.figures.bootstrap import Undefined
from densejudge.eval.figures.thresholds import best_threshold

BoolArray = NDArray[np.bool_]

SMALLEST_GAP = 0.04
GAPS = {"small": (SMALLEST_GAP, 0.15), "medium": (0.15, 0.4), "large": (0.4, np.inf)}
REGRESSIONS = "regressions"


def ordered_pairs(labels: FloatArray, predicted: FloatArray) -> dict[str, tuple[int, int]]:
    """For each kind of frame pair, how many the prediction orders rightly, and how many there are.

    The frames are one episode's, in time order. A tie counts as wrong.
    """
    # Rounded so that a gap of exactly 0.15 falls in one bin whatever the labels' precision.
    gap = np.round(labels.astype(float)[:, None] - labels[None, :], 6)
    right = predicted[:, None] > predicted[None, :]
    kinds = {name: (gap >= low) & (gap < high) for name, (low, high) in GAPS.items()}
    kinds[REGRESSIONS] = np.triu(gap >= SMALLEST_GAP)  # the earlier frame has the higher label
    return {name: (int(right[pairs].sum()), int(pairs.sum())) for name, pairs in kinds.items()}


def accuracy(truth: BoolArray, predicted: BoolArray) -> float:
    if not len(truth):
        raise Undefined("nothing is labelled")
    return float(np.mean(truth == predicted))


def auc(truth: BoolArray, scores: FloatArray) -> float:
    """The chance that a positive outscores a negative, with a tie as a half."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if not positives or not negatives:
        raise Undefined("all the labels are the same" if len(truth) else "nothing is labelled")
    wins = scipy.stats.rankdata(scores)[truth].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def majority_accuracy(truth: BoolArray) -> float:
    return max(accuracy(truth, np.full(len(truth), guess)) for guess in (False, True))


def best_auc(truth: BoolArray, feature: FloatArray) -> float:
    """The AUC of one feature, read in whichever direction suits it."""
    return max(auc(truth, feature), auc(truth, -feature))


def best_threshold_accuracy(truth: BoolArray, feature: FloatArray) -> float:
    """The accuracy of the best threshold on one feature, in either direction, on this same data."""
    accuracies = [majority_accuracy(truth)]
    for scores in (feature, -feature):
        threshold = best_threshold(scores[truth], scores[~truth], balanced=False)
        accuracies.append(accuracy(truth, scores >= threshold))
    return max(accuracies)


def f1(truth: BoolArray, predicted: BoolArray) -> float:
    if not truth.any() and not predicted.any():
        raise Undefined("no label and no prediction is positive")
    return float(2 * (truth & predicted).sum() / (truth.sum() + predicted.sum()))


def srcc(truth: FloatArray, predicted: FloatArray) -> float:
    """Spearman's rank correlation, with ties averaged."""
    for name, values in (("labels", truth), ("predictions", predicted)):
        if len(values) < 2 or not np.ptp(values):
            raise Undefined(
                f"all the {name} are the same" if len(values) else "nothing is labelled"
            )
    return float(np.corrcoef(scipy.stats.rankdata(truth), scipy.stats.rankdata(predicted))[0, 1])


def relative_l2(truth: FloatArray, predicted: FloatArray) -> float:
    """Rℓ2: the mean squared error as a share of the whole scale, times 100."""
    if not len(truth):
        raise Undefined("nothing is labelled")
    return float(100 * np.mean(((truth - predicted) / (HIGHEST_SCORE - LOWEST_SCORE)) ** 2))
