"""How long `watch` waits for progress, taken from a judge's own successful episodes."""

from collections.abc import Sequence

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.targets import moving_span
from densejudge.deploy.watching import SMALLEST_GAIN
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.judge import Judge

_MARGIN = 1.5  # a new success may pause for longer than any of these
_SHARE_OF_LENGTH = 1 / 3  # a few episodes may by chance have no pause at all
_QUANTILE = 0.95  # so that one recording that was left running does not set it


def measure_patience(
    judge: Judge, train: Sequence[Episode], validation: Sequence[Episode], frames: int
) -> float | None:
    """In seconds, or None with no successful video.

    Training episodes give the lengths and the waits before the robot moves. Validation episodes
    give the pauses in the judge's curves, at `frames` frames each, which their scoring reads too.
    """

    def pauses_in(batch: list[Episode]) -> list[float]:
        asked = [np.unique(np.linspace(0, len(e) - 1, frames).round()).astype(int) for e in batch]
        curves = judge.progress_many(batch, [numbers.tolist() for numbers in asked])
        return [
            longest_pause(episode.seconds(numbers.tolist()), curve)
            for episode, numbers, curve in zip(batch, asked, curves, strict=True)
        ]

    if not (successes := _successful_videos(train)):
        return None
    lengths = [episode.seconds([-1])[0] for episode in successes]
    waits = [e.seconds([moving_span(e.joints)[0]])[0] for e in successes if e.joints is not None]
    found, _ = judge_in_batches(_successful_videos(validation), pauses_in, "Timing pauses")
    pauses = [pause for _, pause in found]
    pause = max(np.quantile(values or [0], _QUANTILE) for values in (waits, pauses))
    length = np.quantile(lengths, _QUANTILE)
    return round(float(max(_MARGIN * pause, _SHARE_OF_LENGTH * length)), 2) or None


def longest_pause(seconds: FloatArray, progress: FloatArray) -> float:
    """The longest time in which the curve gains too little to count, up to its highest point.

    It runs to the point that ends the pause, since the curve is not known between its points.
    """
    longest, peak = 0.0, int(np.argmax(progress >= progress.max() - SMALLEST_GAIN))
    for start in range(peak):
        later = progress[start : peak + 1]
        gains = np.flatnonzero(later - np.minimum.accumulate(later) >= SMALLEST_GAIN)
        end = start + gains[0] if len(gains) else peak
        longest = max(longest, float(seconds[end] - seconds[start]))
    return longest


def _successful_videos(episodes: Sequence[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.labels.success and not episode.is_excerpt]
