"""Choose, on validation episodes, which of a PRM's two success heads gives `p_success`.

A small validation set often lets every candidate separate its few episodes, even a head that has
learned the training scenes by heart and gives new successes 0.02. So a candidate is judged by how
far its chances are from the truth (the Brier score) as well as by its wrong verdicts.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from densejudge.models.checkpoint import SuccessSource

# A tie goes to the earliest. The lower of the two heads also stops kinds of failure that validation
# did not show, and the backbone reads the instruction.
SUCCESS_SOURCES: tuple[SuccessSource, ...] = ("lower", "backbone", "comparison")
_TIE = 0.02  # what it costs to give every success 0.86 in place of 1


class Candidate(NamedTuple):
    """One source's `p_success` on the validation episodes, and the threshold fitted to it."""

    threshold: float
    successes: Sequence[float]
    failures: Mapping[str, Sequence[float]]  # by kind of failure

    @property
    def loss(self) -> float:
        """The loss on successes, plus that on the kind of failure that it stops least well."""
        on_failures = max(self._loss(chances, False) for chances in self.failures.values())
        return self._loss(self.successes, True) + on_failures

    def _loss(self, p_success: Sequence[float], is_success: bool) -> float:
        if not p_success:
            return 0.0
        chances = np.array(p_success)
        is_wrong = (chances >= self.threshold) != is_success
        return float(np.mean(is_wrong + (chances - is_success) ** 2))


def choose_source(candidates: Mapping[SuccessSource, Candidate]) -> SuccessSource:
    least = min(candidate.loss for candidate in candidates.values())
    return next(source for source in SUCCESS_SOURCES if candidates[source].loss <= least + _TIE)
