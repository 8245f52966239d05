"""Choose the success threshold on validation episodes."""

from collections.abc import Sequence

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.negatives import still
from densejudge.data_prep.episodes.targets import CLEARLY_UNFINISHED, progress_targets
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.checkpoint import Calibration
from densejudge.models.prm import PrmJudge
from densejudge.models.success import MIN_EPISODES_OF_EACH_OUTCOME

_STILL_SHARE = 0.1  # at most this share of robots that never move may pass


def calibrate(judge: PrmJudge, episodes: Sequence[Episode]) -> None:
    """Separate the ends of successes from those of failures, and from a robot that never moves.

    With too few failures, successes that are cut short count as failures too.
    """

    def p_success(ends: dict[Episode, int]) -> list[float]:
        read, _ = judge_in_batches(
            [*ends], lambda batch: judge.read_many(batch, [[ends[e]] for e in batch]), "Calibrating"
        )
        return [float(readings.p_success[0]) for _, readings in read]

    successes = [episode for episode in episodes if episode.labels.success]
    positives = p_success(dict.fromkeys(successes, -1))
    failures = p_success({episode: -1 for episode in episodes if episode.labels.success is False})
    end = judge.card.training.progress_end
    cuts = {e: frame for e in successes if (frame := _cut_short(e, end)) is not None}
    truncated = p_success(cuts) if len(failures) < MIN_EPISODES_OF_EACH_OUTCOME else []
    threshold = best_threshold(positives, failures + truncated)
    if stills := p_success(dict.fromkeys(map(still, successes), -1)):
        highest_failing = np.quantile(stills, 1 - _STILL_SHARE, method="inverted_cdf")
        threshold = max(threshold, min(float(highest_failing) + 1e-3, 1.0))
    judge.card.calibration = Calibration(
        success_threshold=threshold,
        successes=len(positives),
        real_failures=len(failures),
        truncated_successes=len(truncated),
    )


def _cut_short(episode: Episode, progress_end: float) -> int | None:
    """The last frame that is still well short of the end."""
    progress = progress_targets(episode, progress_end)
    if progress is None or progress.min() > CLEARLY_UNFINISHED:
        return None
    return int(np.flatnonzero(progress <= CLEARLY_UNFINISHED)[-1])
