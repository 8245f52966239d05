"""A progress curve in time: where it is sampled, how it is smoothed, and what it shows."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects, label

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.eval.figures.metrics import BoolArray
from densejudge.eval.figures.opd import STAGNANT_STEP

Frames = NDArray[np.intp]

SHORTEST_STALL = 3  # steps
SMALLEST_REGRESSION = 0.1


@dataclass(frozen=True, eq=False)
class Curve:
    """A value for each point after the start, where OPD takes progress to be 0."""

    progress: FloatArray
    evidence: FloatArray  # of success: what the threshold is applied to
    frames: Frames | None = None  # None without a video
    spread: FloatArray | None = None  # the judge's uncertainty


class Span(NamedTuple):
    """From one point to a later one. The start of the episode is point 0."""

    kind: Literal["stall", "regression"]
    start: int
    end: int


def sampled_frames(episode: Episode, rate: float) -> Frames:
    """`rate` frames a second after the start, and the last frame."""
    last, stride = len(episode) - 1, max(1.0, episode.fps / rate)
    return np.unique([*np.arange(stride, last, stride).round(), last]).astype(np.intp)


def spread_over(episode: Episode, points: int) -> Frames:
    """The frames of a curve that does not name them: one each, or else evenly up to the last."""
    if points == len(episode):
        return np.arange(points)
    return np.linspace(0, len(episode) - 1, points + 1)[1:].round().astype(np.intp)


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


def sustained(evidence: FloatArray, points: int) -> FloatArray:
    """The least evidence among each point and those that follow it, `points` in all."""
    return np.array([evidence[at : at + points].min() for at in range(len(evidence))])


def successful_points(evidence: FloatArray, threshold: float, points: int) -> BoolArray:
    """The points of each run above the threshold that lasts long enough, or to the end."""
    begun = sustained(evidence, points) >= threshold
    return np.convolve(begun, np.ones(points))[: len(evidence)] > 0


def troubles(progress: FloatArray) -> list[Span]:
    """The stalls and regressions of a curve, in order."""
    path = np.array([0, *progress])
    steps = np.diff(path)
    level = np.abs(steps) < STAGNANT_STEP
    stalls = [Span("stall", a, b) for a, b in _runs(level) if b - a >= SHORTEST_STALL]
    falling = (steps < 0) & ~level
    for a, b in _runs(level):  # a fall that pauses briefly is still one fall
        if 0 < a < b < len(steps) and b - a < SHORTEST_STALL and falling[a - 1] and falling[b]:
            falling[a:b] = True
    regressions = [
        Span("regression", a, b)
        for a, b in _runs(falling)
        if round(path[a] - path[b], 9) >= SMALLEST_REGRESSION
    ]
    return sorted(stalls + regressions, key=lambda span: span.start)


def _runs(mask: BoolArray) -> list[tuple[int, int]]:
    return [(run.start, run.stop) for (run,) in find_objects(label(mask)[0])]
