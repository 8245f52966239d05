"""Judge episodes at a steady rate, for the commands that score and curate them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError
from densejudge.eval.rollouts.curves import Frames, sampled_frames
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.judge import Grade, Judge

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ScoredEpisode:
    episode: Episode
    frames: Frames  # from the first to the last
    progress: FloatArray
    p_success: FloatArray
    threshold: float
    grade: Grade

    @property
    def seconds(self) -> FloatArray:
        return self.frames / self.episode.fps

    @property
    def verdict(self) -> str:
        return {True: "a success", False: "no success", None: "no verdict"}[self.grade.success]


def score_episodes(
    judge: Judge, episodes: Sequence[Episode], rate: float
) -> tuple[list[ScoredEpisode], dict[str, str]]:
    """The episodes that could be judged, and by id, the cause for each of the others."""

    def score(batch: list[Episode]) -> list[ScoredEpisode]:
        frames = [np.union1d([0], sampled_frames(episode, rate)) for episode in batch]
        with judge.reusing_answers():
            readings = judge.read_many(batch, [own.tolist() for own in frames])
            grades = judge.success_many(batch)
        return [
            ScoredEpisode(episode, at, own.progress, own.p_success, judge.success_threshold, grade)
            for episode, at, own, grade in zip(batch, frames, readings, grades, strict=True)
        ]

    scored, causes = judge_in_batches(episodes, score, "Judging")
    if not scored:
        raise UserError(next(iter(causes.values())))
    for id, cause in causes.items():
        log.warning(f"Skipped episode {id}: {cause}")
    return [result for _, result in scored], causes
