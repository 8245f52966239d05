"""Reasoning for an episode that has none, composed from its labels and kinematics."""

from collections.abc import Sequence
from math import isnan

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.kinematics import statistics
from densejudge.train.grading.examples import Targets

_MOTION = ("smooth", "uneven", "jerky")
_PACE = ("quick", "steady", "slow")
_REACH = {0.15: "made no progress", 0.6: "got partway", np.inf: "came close"}  # below this progress


class ReasoningTemplates:
    """Words such as "jerky" and "slow" mean the top third of the training episodes."""

    def __init__(self, motions: Sequence[FloatArray]) -> None:
        measured = [_shake_and_length(angles) for angles in motions]
        self._thirds = np.quantile(measured, [1 / 3, 2 / 3], axis=0).T if measured else None

    def compose(self, targets: Targets, angles: FloatArray | None, collided: bool) -> str:
        """It speaks of motion only if the judge is shown some."""
        sentences = []
        if angles is not None and self._thirds is not None:
            shake, length = map(np.searchsorted, self._thirds, _shake_and_length(angles))
            sentences.append(f"The motion was {_MOTION[shake]} and {_PACE[length]}")
            if not isnan(targets.teleop):
                sentences[-1] += ", like a person's" if targets.teleop else ", like a policy's"
        if targets.success == 1:
            sentences.append("The robot completed the task")
        elif targets.success == 0:
            reach = next((words for below, words in _REACH.items() if targets.progress < below), "")
            sentences.append(f"The robot failed, and {reach}" if reach else "The robot failed")
        if collided:
            sentences.append("It hit something")
        return ". ".join(sentences or ["The robot moved"]) + "."


def _shake_and_length(angles: FloatArray) -> tuple[float, float]:
    return statistics(angles).acceleration_variance, len(angles)
