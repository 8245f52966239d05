"""Hold the verdicts against true outcomes: how often they agree, and the threshold that fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.figures.metrics import BoolArray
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
    after = fewest_errors(evidence, truth, before)
    right_before = ((evidence >= before) == truth).sum()
    unaided = sum(
        (evidence[at] >= fewest_errors(np.delete(evidence, at), np.delete(truth, at), before))
        == truth[at]
        for at in range(len(truth))
    )
    return after, (
        f"Fitted to {len(truth)} labels, the threshold is {after:.4g}; it was {before:.4g}. That "
        f"flatters its agreement with them. The old one got {right_before} right, and "
        f"fitting without each label in turn gets {unaided}."
    )


def fewest_errors(evidence: FloatArray, truth: BoolArray, near: float) -> float:
    """The cut that gets the most labels right. Of equals, the nearest to `near`."""
    values = np.unique(evidence)
    cuts = np.append((values[1:] + values[:-1]) / 2, near)
    missed = np.searchsorted(np.sort(evidence[truth]), cuts)
    rejected = np.searchsorted(np.sort(evidence[~truth]), cuts)
    return float(cuts[np.lexsort([np.abs(cuts - near), missed - rejected])[0]])
