"""Judge episodes at a steady rate. Scoring, curation and the audit all do it here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.models.judge import Judge, Readings
from densejudge.models.verdict import Grade

Frames = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Curve:
    """A judge's readings, with the frames that they are of."""

    readings: Readings
    frames: Frames | None  # None for a curve that came without a video

    @classmethod
    def of_progress(cls, progress: FloatArray, frames: Frames | None) -> "Curve":
        """A curve of progress alone, which then stands in for the chance of success."""
        return cls(Readings(progress, np.full(len(progress), np.nan), progress), frames)

    @property
    def progress(self) -> FloatArray:
        return self.readings.progress

    @property
    def p_success(self) -> FloatArray:
        return self.readings.p_success

    @property
    def spread(self) -> FloatArray | None:
        """The judge's uncertainty, or None if it does not give one."""
        return None if np.isnan(self.readings.spread).any() else self.readings.spread


def sampled_frames(episode: Episode, rate: float) -> Frames:
    """The frames to judge: `rate` each second after the start, and the last frame."""
    last = len(episode) - 1
    if rate >= episode.fps:
        return np.unique([*range(1, last), last]).astype(np.intp)
    if episode.frame_times is None:
        places = np.arange(episode.fps / rate, last, episode.fps / rate)
    else:
        seconds = episode.seconds()
        places = np.interp(np.arange(1 / rate, seconds[-1], 1 / rate), seconds, range(last + 1))
    return np.unique([*np.maximum(places.round(), 1), last]).astype(np.intp)


def judge_at_rate(
    judge: Judge, episodes: Sequence[Episode], rate: float, *, with_start: bool
) -> list[tuple[Readings, Frames, Grade]]:
    """Each episode's readings, the frames that they are of, and the grade with its verdict."""
    frames = [sampled_frames(episode, rate) for episode in episodes]
    if with_start:
        frames = [np.union1d([0], sampled) for sampled in frames]
    with judge.reusing_answers():
        readings = judge.read_many(episodes, [sampled.tolist() for sampled in frames])
        grades = judge.success_many(episodes)
    return list(zip(readings, frames, grades, strict=True))
