"""Smooth a progress curve, and find its stalls and regressions."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.deploy.watching import SMALLEST_REGRESSION
from densejudge.eval.figures.metrics import BoolArray
from densejudge.eval.figures.opd import STAGNANT_STEP
from densejudge.models.success import runs

SHORTEST_STALL = 3  # steps
MIN_STALL_SHARE = 1 / 40  # of a curve's steps, so that a long curve needs a longer stall


class Span(NamedTuple):
    """A stall or a regression between two points of a curve. The episode starts at point 0."""

    kind: Literal["stall", "regression"]
    start: int
    end: int


def without_small_turns(progress: FloatArray, smallest: float) -> FloatArray:
    """The curve, held level wherever it turns back by less than `smallest`.

    A judge's jitter would pass for wasted motion and hide every stall. Unlike an average, this
    leaves a steady rise, the peak and the depth of each real fall as they are.
    """
    kept, level, rising = [], 0.0, True
    for value in progress:
        if value != level and ((value > level) == rising or abs(value - level) >= smallest):
            level, rising = value, value > level
        kept.append(level)
    return np.array(kept)


def without_idle_tail(progress: FloatArray, tolerance: float) -> FloatArray:
    """The curve with its level ending merged into one point, the highest of that ending."""
    backward = progress[::-1]
    extent = np.maximum.accumulate(backward) - np.minimum.accumulate(backward)
    start = len(progress) - int((extent.round(9) <= max(tolerance, STAGNANT_STEP)).sum())
    return np.append(progress[:start], progress[start:].max())


def stalls_and_regressions(progress: FloatArray) -> list[Span]:
    """The stalls and regressions of a curve, in order."""
    from_zero = np.array([0, *progress])
    steps = np.diff(from_zero)
    small = np.abs(steps) < STAGNANT_STEP
    shortest = max(SHORTEST_STALL, round(len(steps) * MIN_STALL_SHARE))
    stalls = [Span("stall", a, b) for a, b in _stalls(from_zero, shortest)]
    falling = steps < 0
    for stall in stalls:
        falling[stall.start : stall.end] = False
    for a, b in _runs(small & ~falling):  # a fall that pauses briefly is still one fall
        if 0 < a < b < len(steps) and b - a < shortest and falling[a - 1] and falling[b]:
            falling[a:b] = True
    regressions = [
        Span("regression", a, b)
        for a, b in _runs(falling)
        if round(from_zero[a] - from_zero[b], 9) >= SMALLEST_REGRESSION
    ]
    return sorted(stalls + regressions, key=lambda span: span.start)


def _stalls(curve: FloatArray, shortest: int) -> list[tuple[int, int]]:
    """Where the curve stays level for `shortest` steps. Slow, steady progress is no stall."""
    if len(curve) <= shortest:
        return []
    # The windows of `shortest` steps in which the curve stays level, and then the steps in them.
    windows = np.ptp(sliding_window_view(curve, shortest + 1), axis=1) < STAGNANT_STEP
    still = np.convolve(windows, np.ones(shortest)) > 0
    half_mean_pace = curve.max() / len(still) / 2
    return [
        (a, b)
        for a, b in _runs(still)
        if abs(curve[b] - curve[a]) < max(SHORTEST_STALL * STAGNANT_STEP, half_mean_pace * (b - a))
    ]


def _runs(mask: BoolArray) -> list[tuple[int, int]]:
    return [(run.start, run.stop) for run in runs(mask)]
