"""Make a grader's probabilities mean what they say, on validation episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.scorecard.baselines import labels_of
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.checkpoint import Calibration
from densejudge.models.grader.judge import WholeEpisodeJudge
from densejudge.models.judge import Judge


def calibrate(judge: WholeEpisodeJudge[Any], episodes: Sequence[Episode]) -> None:
    """The threshold stays at one half, which is the best cut on a calibrated probability."""
    answers, _ = judge_in_batches(
        episodes, lambda batch: judge.ask_at_end(batch, [None] * len(batch)), "Calibrating"
    )
    results = [(episode, verdict) for episode, [verdict] in answers if verdict.error is None]
    judged = [episode for episode, _ in results]
    success, teleop = labels_of(judged, "success"), labels_of(judged, "source")
    judge.card.calibration = Calibration(
        success_temperature=temperature(np.array([v.success_logit for _, v in results]), success),
        source_temperature=temperature(np.array([v.teleop_logit for _, v in results]), teleop),
        successes=int((success == 1).sum()),
        real_failures=int((success == 0).sum()),
    )
    for name, part in judge.parts().items():
        judge.card.calibration.part_thresholds[name] = _threshold_of_part(part, judged)


def _threshold_of_part(part: Judge, episodes: Sequence[Episode]) -> float:
    """A part was not trained to judge alone, so one half may be far from its best cut."""
    labelled = [episode for episode in episodes if episode.labels.success is not None]
    graded, _ = judge_in_batches(labelled, part.grade_many, "Calibrating a part")
    chances: dict[bool, list[float]] = {True: [], False: []}
    for episode, grade in graded:
        if grade.p_success is not None:
            chances[bool(episode.labels.success)].append(grade.p_success)
    return best_threshold(chances[True], chances[False])


def temperature(logits: FloatArray, labels: FloatArray) -> float:
    """The divisor of the logits with the least cross-entropy. NaN in either is left out."""
    known = np.isfinite(logits + labels)
    logits, labels = logits[known], labels[known]
    positives, negatives = labels.sum(), (1 - labels).sum()
    if not positives or not negatives:
        return 1.0
    # Platt's softened labels: a few episodes, all judged rightly, do not prove certainty.
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def cross_entropy(log_temperature: float) -> float:
        scaled = logits / np.exp(log_temperature)
        return float(np.sum(np.logaddexp(0, scaled) - targets * scaled))

    return float(np.exp(minimize_scalar(cross_entropy, bounds=(-3, 3), method="bounded").x))
