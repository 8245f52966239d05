"""Hold the verdicts against true outcomes: how often they agree, and the threshold that fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densejudge.eval.figures.bootstrap import Items
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.rollouts.means import Mean, rate
from densejudge.eval.rollouts.measuring import Measured, evidence_of
from densejudge.eval.rollouts.rollout import Rollout


@dataclass(frozen=True)
class Agreement:
    """On the labelled episodes that no judge was trained or chosen on."""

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


def agreement(episodes: Sequence[Measured], verdict: str) -> Agreement | None:
    """A reasoner's broken answer counts as the wrong verdict."""
    judged = []
    for episode in episodes:
        rollout = episode.rollout
        truth, said = rollout.labels.success, episode.verdict(verdict)
        if (
            said is None
            and rollout.grade
            and rollout.grade.error
            and rollout.grade.reasoning is not None
        ):
            said = not truth
        if truth is not None and said is not None and not rollout.seen:
            judged.append((episode, truth, said))
    if not judged:
        return None
    outcomes = [(truth, said) for _, truth, said in judged]
    successes = sum(truth is True for truth, _ in outcomes)
    return Agreement(
        share=rate([(episode, float(truth == said)) for episode, truth, said in judged]),
        successes=successes,
        failures=len(outcomes) - successes,
        false_successes=outcomes.count((False, True)),
        missed_successes=outcomes.count((True, False)),
    )


def recalibrated(rollouts: Sequence[Rollout], sustain: int, before: float) -> tuple[float, str]:
    """The threshold that fits the labels, and an account of it."""
    pairs = [
        (value, rollout.labels.success)
        for rollout in rollouts
        if rollout.labels.success is not None
        and not rollout.seen
        and (value := evidence_of(rollout, sustain)) is not None
    ]
    if len({success for _, success in pairs}) < 2:
        return before, (
            f"The threshold stays at {before:.4g}: to fit one, label both a success and a failure "
            "that no judge was trained on."
        )
    evidence, truth = map(np.array, zip(*pairs, strict=True))

    def fit(indices: Items) -> float:
        scores, success = evidence[indices], truth[indices]
        return best_threshold(scores[success], scores[~success], default=before, balanced=False)

    everything = np.arange(len(truth))
    after = fit(everything)
    right_before = ((evidence >= before) == truth).sum()
    unaided = sum(
        (evidence[index] >= fit(np.delete(everything, index))) == truth[index]
        for index in everything
    )
    return after, (
        f"Fitted to {len(truth)} labels, the threshold is {after:.4g}; it was {before:.4g}. That "
        f"flatters its agreement with them. The old one got {right_before} right, and "
        f"fitting without each label in turn gets {unaided}."
    )
