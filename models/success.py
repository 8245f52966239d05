"""Whether an episode succeeded. Grades, scorecards and audits all ask this one function."""

import numpy as np
from numpy.typing import ArrayLike

MIN_EPISODES_OF_EACH_OUTCOME = 5  # fewer successes, or failures, cannot validate a verdict


def is_success(p_success: ArrayLike, threshold: float) -> bool:
    """Whether the task is done at the last judged frame. One that was done and then undone is not.

    `p_success` is the chance of success at each judged frame, or at the last frame alone.
    """
    return bool(np.ravel(p_success)[-1] >= threshold)


def done_from(p_success: ArrayLike, threshold: float, sustain: int = 1) -> int | None:
    """The index from which a success stays done, or None for a failure.

    A lapse of fewer than `sustain` values is taken as the judge's noise, if the task had been done
    for at least that many.
    """
    if not is_success(p_success, threshold):
        return None
    *earlier, done = runs(np.ravel(p_success) >= threshold)
    for run in reversed(earlier):
        if done.start - run.stop >= sustain or len(run) < sustain:
            break
        done = run
    return done.start


def runs(mask: ArrayLike) -> list[range]:
    """The indices of each stretch of true values."""
    edges = np.flatnonzero(np.diff(np.asarray(mask, int), prepend=0, append=0))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
