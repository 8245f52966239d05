"""Success rates that are corrected for a judge's errors, by a random sample of labels.

This is prediction-powered inference with a tuned weight (Angelopoulos and others, 2023). For a
verdict of yes or no it has a simple form: the episodes that the judge passes succeed as often as
the labelled ones among them do. So do those that it fails, and those that it gives no verdict on.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.stats, a second's work, only when it is used

from densejudge.eval.rollouts.means import (
    Difference,
    Mean,
    Sample,
    difference,
    more_rollouts,
    settling_variance,
    variance_of_difference,
)
from densejudge.intervals import wilson_interval

MIN_RANDOM_LABELS = 5
_UNLIKELY = 0.005

Verdict = bool | None


class Outcome(NamedTuple):
    scene: Hashable
    verdict: Verdict
    label: bool | None
    is_random: bool  # it has a label, and was not picked for what it shows
    is_cross_predicted: bool = False  # its verdict's threshold was fitted to the other labels


@dataclass(frozen=True)
class CorrectedRate:
    expected: Sample  # each episode's label, or else its chance of success given the verdict
    labels: int  # the random ones
    unlabelled: int
    unknown: list[Hashable]  # the scenes with no verdict, if no random label stands in for those
    hidden_variance: float  # what the unlabelled outcomes would add to the variance of the mean
    label_variance: float  # of the mean, from labelling only a sample

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "CorrectedRate | None":
        """None if every outcome is labelled, or too few are at random."""
        sampled = [o for o in outcomes if o.label is None or o.is_random]
        labels = sum(outcome.is_random for outcome in sampled)
        if labels < MIN_RANDOM_LABELS or labels == len(sampled):
            return None
        chances: dict[Verdict, float] = {}
        hidden_variance = label_variance = 0.0
        for verdict in (False, True, None):
            group = [outcome for outcome in outcomes if outcome.verdict is verdict]
            sample = [bool(outcome.label) for outcome in group if outcome.is_random]
            if verdict is None and not sample:
                continue
            chances[verdict] = fmean(sample) if sample else float(bool(verdict))
            hidden, from_labels = _variances_of_count(group)
            hidden_variance += hidden
            label_variance += from_labels
        values = [
            (o.scene, chances.get(o.verdict) if o.label is None else float(o.label))
            for o in outcomes
        ]
        expected = [(scene, value) for scene, value in values if value is not None]
        unknown = [scene for scene, value in values if value is None]
        return cls(
            expected,
            labels,
            unlabelled=len(sampled) - labels - len(unknown),
            unknown=unknown,
            hidden_variance=hidden_variance / len(expected) ** 2,
            label_variance=label_variance / len(expected) ** 2,
        )

    def mean(self) -> Mean:
        """Wilson's interval, for the number of labelled episodes that would be as informative."""
        rate, count = fmean(value for _, value in self.expected), len(self.expected)
        smoothed = (rate * self.labels + 1) / (self.labels + 2)
        spread = smoothed * (1 - smoothed)
        effective = max(self.labels, spread / (spread / count + self.label_variance))
        scenes = len({scene for scene, _ in self.expected})
        return Mean(rate, *wilson_interval(rate, effective * scenes / count), count)


def _variances_of_count(group: Sequence[Outcome]) -> tuple[float, float]:
    """For episodes with one verdict, the hidden and the label variance of the successes' count."""
    sample = [bool(outcome.label) for outcome in group if outcome.is_random]
    unlabelled = sum(outcome.label is None for outcome in group)
    # A judge that was right ten times in ten can still be wrong, so a success and a failure are
    # added. A fitted threshold varies with the labels too. To cover that takes two of each, as
    # scripts/correction_coverage.py shows.
    added = 2 if any(outcome.is_cross_predicted for outcome in group) else 1
    smoothed = (sum(sample) + added) / (len(sample) + 2 * added)
    variance = smoothed * (1 - smoothed)
    # Labels that were picked for doubt earn no narrower interval: the episodes that they leave are
    # no longer like the random sample. But a count can vary no more than its range allows.
    from_labels = variance * (len(group) - len(sample)) * len(group) / max(len(sample), 1)
    return variance * unlabelled, min(from_labels, unlabelled**2 / 4)


def corrected_difference(one: CorrectedRate | Sample, other: CorrectedRate | Sample) -> Difference:
    """`difference`, with the judge's errors counted in its p-value."""
    rates = [side for side in (one, other) if isinstance(side, CorrectedRate)]
    ours, theirs = (s.expected if isinstance(s, CorrectedRate) else s for s in (one, other))
    plain = difference(ours, theirs)
    from_labels = sum(rate.label_variance for rate in rates)
    if not from_labels:  # every episode that is counted has a label
        return plain
    from_rollouts = variance_of_difference(ours, theirs) + sum(r.hidden_variance for r in rates)
    z = abs(plain.value) / sqrt(from_rollouts + from_labels)
    gap = Difference(plain.value, max(plain.p, 2 * NormalDist().cdf(-z)), plain.pairs)
    if not gap.within_noise or gap.is_tie:
        return gap
    more_labels, room = None, settling_variance(gap.value) - from_rollouts
    if 0 < room < from_labels:
        # The variance from labelling n of N episodes is proportional to 1/n − 1/N.
        now = sum(rate.labels for rate in rates)
        most = now + sum(rate.unlabelled for rate in rates)
        more_labels = ceil(1 / (1 / most + (1 / now - 1 / most) * room / from_labels)) - now
    count = min(len(ours), len(theirs))
    return gap._replace(
        more_rollouts=more_rollouts(gap.value, from_rollouts + from_labels, count),
        more_labels=more_labels,
    )


def is_labelled_evenly(
    policies: Sequence[Sequence[Outcome]], one: Collection[Verdict], other: Collection[Verdict]
) -> bool:
    """False if the random labels fall so unevenly on two sets of verdicts that chance cannot
    explain it. One policy may have a larger share of its episodes labelled than another.

    They may have been drawn before any labels that were picked, or after. Either will do.
    """
    compared = [[o for o in policy if o.verdict in (*one, *other)] for policy in policies]
    not_picked = [[o for o in policy if o.is_random or o.label is None] for policy in compared]
    return any(_p_of_draw(pools, one) >= _UNLIKELY for pools in (compared, not_picked))


def _p_of_draw(pools: Sequence[Sequence[Outcome]], verdicts: Collection[Verdict]) -> float:
    """Fisher's exact test of how many random labels have these verdicts, with a draw from each
    pool."""
    chances, observed = np.ones(1), 0
    for pool in pools:
        if drawn := [outcome for outcome in pool if outcome.is_random]:
            having = sum(outcome.verdict in verdicts for outcome in pool)
            counts = np.arange(len(drawn) + 1)
            of_pool = scipy.stats.hypergeom.pmf(counts, len(pool), having, len(drawn))
            chances = np.convolve(chances, of_pool)
            observed += sum(outcome.verdict in verdicts for outcome in drawn)
    return float(chances[chances <= chances[observed] * (1 + 1e-7)].sum())
