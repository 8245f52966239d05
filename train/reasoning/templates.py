"""Reasoning for an episode that has none: observations, composed from its labels and kinematics.

    Progress peaked at 70% and ended at 30%. Fault: dropped, about 40% in. It hit nothing.
    The motion was jerky and slow.

Each can be checked against the recording, and none names the outcome, the score or the source.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from densejudge.data_prep.episodes.causes import NO_CAUSE
from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.kinematics import statistics
from densejudge.data_prep.episodes.targets import DONE
from densejudge.train.grading.examples import Observations

_MOTION = ("fluid", "smooth", "uneven", "shaky", "jerky")
_PACE = ("fast", "quick", "steady", "slow", "long")
_NEAR_PEAK = 0.05  # of progress

_PROGRESS = "Progress peaked at {}% and ended at {}%."
_FAULT, _TIMED_FAULT = "Fault: {}.", "Fault: {}, about {}% in."
_COLLISION = ("It hit nothing.", "It hit something.")
_MOVEMENT = "The motion was {} and {}."
_NOTHING_KNOWN = "The robot moved."


class ReasoningTemplates:
    """Words such as "jerky" and "fast" mean the outer fifth of the training episodes."""

    def __init__(self, motions: Sequence[FloatArray]) -> None:
        measured = [_shake_and_length(angles) for angles in motions]
        self._fifths = np.quantile(measured, [0.2, 0.4, 0.6, 0.8], axis=0).T if measured else None

    def compose(self, observed: Observations, angles: FloatArray | None) -> str:
        """It speaks of motion only if the judge is shown some."""
        sentences = []
        # Progress that comes from time exists for successes only, so it would state the verdict.
        curve = observed.progress if observed.is_measured else None
        if curve is not None and np.isnan(curve).any():
            curve = None
        if curve is not None:
            sentences.append(_PROGRESS.format(_percent(curve.max()), _percent(curve[-1])))
        if observed.cause in (None, NO_CAUSE) or curve is None:
            sentences += [_FAULT.format(observed.cause)] if observed.cause else []
        else:  # it went wrong where it stopped gaining
            moment = np.argmax(curve >= curve.max() - _NEAR_PEAK) / len(curve)
            sentences.append(_TIMED_FAULT.format(observed.cause, _percent(moment)))
        if observed.collided is not None:
            sentences.append(_COLLISION[observed.collided])
        if angles is not None and self._fifths is not None:
            shake, length = map(np.searchsorted, self._fifths, _shake_and_length(angles))
            sentences.append(_MOVEMENT.format(_MOTION[shake], _PACE[length]))
        return " ".join(sentences or [_NOTHING_KNOWN])


def every_sentence(causes: Sequence[str]) -> Iterator[str]:
    """Enough sentences to hold every word that can be composed."""
    tens = range(0, 101, 10)
    yield from (_PROGRESS.format(percent, percent) for percent in tens)
    yield from (_FAULT.format(cause) for cause in (*causes, NO_CAUSE))
    yield from (_TIMED_FAULT.format(*values) for values in product(causes, tens))
    yield from (_MOVEMENT.format(*words) for words in zip(_MOTION, _PACE, strict=True))
    yield from (*_COLLISION, _NOTHING_KNOWN)


def _percent(share: float) -> int:
    """To the nearest ten, and 100 only for a task that is done."""
    return 100 if share >= DONE else min(90, 10 * round(10 * float(share)))


def _shake_and_length(angles: FloatArray) -> tuple[float, float]:
    return statistics(angles).acceleration_variance, len(angles)
