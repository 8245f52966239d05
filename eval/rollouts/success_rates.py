"""A policy's success rate, when only some of its episodes have a label or a verdict.

A judge may withhold its verdict more often on failures than on successes, as when a fallen object
covers the camera. So episodes with no outcome are never just dropped. Random labels stand in for
them, or else the interval covers every outcome that they could have had.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from densejudge.eval.rollouts.correction import (
    CorrectedRate,
    Outcome,
    corrected_difference,
    is_labelled_evenly,
)
from densejudge.eval.rollouts.means import Difference, Mean, Sample, proportion
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.verdicts import VerdictSource

Basis = Literal["labels", "corrected", "judge"]


@dataclass(frozen=True)
class SuccessRate:
    basis: Basis
    known: CorrectedRate | Sample
    unknown: Sequence[Hashable] = ()  # the scene of each episode that nothing stands in for

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "SuccessRate | None":
        """None if most of the outcomes are unknown."""
        labelled = [outcome for outcome in outcomes if outcome.label is not None]
        uses_verdicts = any(o.label is None and o.verdict is not None for o in outcomes)
        has_verdicts = any(outcome.verdict is not None for outcome in outcomes)
        if labelled and not has_verdicts and all(outcome.is_random for outcome in labelled):
            return cls("labels", [(o.scene, float(bool(o.label))) for o in labelled])
        if corrected := CorrectedRate.of(outcomes):
            rate = cls("corrected" if uses_verdicts else "labels", corrected, corrected.unknown)
            count = len(corrected.expected)
        else:
            results = [(o.scene, o.verdict if o.label is None else o.label) for o in outcomes]
            known = [(scene, float(success)) for scene, success in results if success is not None]
            unknown = [scene for scene, success in results if success is None]
            rate, count = cls("judge" if uses_verdicts else "labels", known, unknown), len(known)
        return rate if count and count >= len(rate.unknown) else None

    @property
    def random_labels(self) -> int:
        """How many labels correct the judge's errors."""
        if isinstance(self.known, CorrectedRate) and self.basis == "corrected":
            return self.known.labels
        return 0

    def mean(self) -> Mean:
        """The rate among the known outcomes. Its interval holds whatever the unknown ones were."""
        known = _mean(self.known)
        if not self.unknown:
            return known
        lowest, highest = _mean(self._assuming(False)).low, _mean(self._assuming(True)).high
        return known._replace(low=lowest, high=highest)

    def minus(self, other: "SuccessRate") -> Difference:
        """The difference is in doubt if the unknown outcomes, at their worst, would undo it."""
        gap = corrected_difference(self.known, other.known)
        if gap.within_noise or not (self.unknown or other.unknown):
            return gap
        leads = gap.value > 0
        worst = corrected_difference(self._assuming(not leads), other._assuming(leads))
        holds = not worst.within_noise and (worst.value > 0) == leads
        return gap if holds else gap._replace(doubt="not judged")

    def _assuming(self, success: bool) -> CorrectedRate | Sample:
        """All the outcomes, if every unknown one were a success, or every one a failure."""
        assumed = [(scene, float(success)) for scene in self.unknown]
        if isinstance(self.known, CorrectedRate):
            return replace(self.known, expected=[*self.known.expected, *assumed])
        return [*self.known, *assumed]


def _outcome(rollout: Rollout, is_fitted: bool) -> Outcome:
    """A label is taken as a random one unless its table says otherwise."""
    scene, labels = rollout.scene or rollout, rollout.labels
    if labels.assisted:
        return Outcome(scene, verdict=None, label=False, is_random=False)
    is_random = (
        labels.success is not None
        and labels.label_order in (None, "random")
        and rollout.can_check_the_judge
    )
    verdict = rollout.verdict.success if rollout.verdict else None
    return Outcome(scene, verdict, labels.success, is_random, is_fitted and is_random)


def checked_outcomes(
    rollouts: Sequence[Rollout], verdicts: VerdictSource | None
) -> tuple[dict[Rollout, Outcome], bool]:
    """Each rollout's outcome, and whether the labels that claim to be random can be.

    A label that was plainly picked for the judge's answer counts only for its own episode.
    """
    is_fitted = verdicts is not None and verdicts.threshold_from in ("labels", "learning")
    outcomes = {rollout: _outcome(rollout, is_fitted) for rollout in rollouts}
    by_policy = defaultdict(list)
    for rollout, outcome in outcomes.items():
        by_policy[rollout.policy].append(outcome)
    policies = list(by_policy.values())
    could_be_random = is_labelled_evenly(policies, [True], [False])
    withheld_were_picked = not is_labelled_evenly(policies, [None], [True, False])
    for rollout, outcome in outcomes.items():
        if not could_be_random or (withheld_were_picked and outcome.verdict is None):
            outcomes[rollout] = outcome._replace(is_random=False)
    return outcomes, could_be_random


def _mean(outcomes: CorrectedRate | Sample) -> Mean:
    return outcomes.mean() if isinstance(outcomes, CorrectedRate) else proportion(outcomes)
