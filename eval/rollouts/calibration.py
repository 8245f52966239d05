"""Compare success verdicts with success labels, and fit the threshold to those labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densejudge.eval.figures.bootstrap import Items
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.rollouts.means import Mean, proportion
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics, final_success_score


@dataclass(frozen=True)
class Agreement:
    """How often verdicts match labels, on the episodes that no judge was trained or chosen on."""

    share: Mean
    successes: int  # by label
    failures: int
    false_successes: int
    missed_successes: int

    def __str__(self) -> str:
        share = self.share
        return (
            f"agrees with {share.value:.1%} of {share.n} labels ({share.low:.0%} to "
            f"{share.high:.0%}): it passes {self.false_successes} of {self.failures} failures, "
            f"and fails {self.missed_successes} of {self.successes} successes"
        )


def agreement(episodes: Sequence[RolloutMetrics], verdict: str) -> Agreement | None:
    """The agreement of one verdict column with the labels, or None if no episode has both.

    A reasoner's answer that cannot be parsed counts as the wrong verdict.
    """
    judged = []
    for episode in episodes:
        rollout = episode.rollout
        truth, predicted = rollout.labels.success, episode.verdict(verdict)
        if (
            predicted is None
            and rollout.grade
            and rollout.grade.error
            and rollout.grade.reasoning is not None
        ):
            predicted = not truth
        if truth is not None and predicted is not None and not rollout.seen_in:
            judged.append((episode, truth, predicted))
    if not judged:
        return None
    outcomes = [(truth, predicted) for _, truth, predicted in judged]
    successes = sum(truth is True for truth, _ in outcomes)
    return Agreement(
        share=proportion(
            [(episode, float(truth == predicted)) for episode, truth, predicted in judged]
        ),
        successes=successes,
        failures=len(outcomes) - successes,
        false_successes=outcomes.count((False, True)),
        missed_successes=outcomes.count((True, False)),
    )


def fit_threshold(rollouts: Sequence[Rollout], before: float) -> tuple[float, str]:
    """The threshold that gets the most labels right, and a note about it for the report."""
    pairs = [
        (value, rollout.labels.success)
        for rollout in rollouts
        if rollout.labels.success is not None
        and not rollout.seen_in
        and (value := final_success_score(rollout)) is not None
    ]
    if len({success for _, success in pairs}) < 2:
        return before, (
            f"The threshold stays at {before:.4g}: to fit one, label both a success and a failure "
            "that no judge was trained on."
        )
    success_scores, truth = map(np.array, zip(*pairs, strict=True))

    def fit(indices: Items) -> float:
        scores, success = success_scores[indices], truth[indices]
        return best_threshold(scores[success], scores[~success], default=before, balanced=False)

    everything = np.arange(len(truth))
    after = fit(everything)
    right_before = ((success_scores >= before) == truth).sum()
    right_leave_one_out = sum(
        (success_scores[index] >= fit(np.delete(everything, index))) == truth[index]
        for index in everything
    )
    return after, (
        f"Fitted to {len(truth)} labels, the threshold is {after:.4g}; it was {before:.4g}. That "
        f"flatters its agreement with them. In a fair test, where each label is left out of "
        f"the fit that judges it, {right_leave_one_out} are right. The old threshold got "
        f"{right_before}."
    )
