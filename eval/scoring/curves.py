"""Judge episodes at a steady rate, for the commands that score and curate them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.eval.scoring.sampling import Curve, Frames, judge_at_rate
from densejudge.models.judge import Judge
from densejudge.models.verdict import Grade

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ScoredEpisode(Curve):
    """An episode's curve from its first frame to its last, and its grade."""

    frames: Frames
    episode: Episode
    threshold: float
    grade: Grade

    @property
    def seconds(self) -> FloatArray:
        return self.episode.seconds(self.frames.tolist())

    @property
    def verdict(self) -> str:
        return {True: "a success", False: "no success", None: "no verdict"}[self.grade.success]


def score_episodes(
    judge: Judge, episodes: Sequence[Episode], rate: float
) -> tuple[list[ScoredEpisode], dict[str, str]]:
    """The episodes that could be judged, and by id, the cause for each of the others."""

    def score(batch: list[Episode]) -> list[ScoredEpisode]:
        judged = judge_at_rate(judge, batch, rate, with_start=True)
        return [
            ScoredEpisode(readings, frames, episode, judge.success_threshold, grade)
            for episode, (readings, frames, grade) in zip(batch, judged, strict=True)
        ]

    scored, causes = judge.announced(lambda: judge_in_batches(episodes, score, "Judging"))
    if not scored:
        raise UserError(next(iter(causes.values())))
    for id, cause in causes.items():
        log.warning(f"Skipped episode {id}: {cause}")
    return [result for _, result in scored], causes
