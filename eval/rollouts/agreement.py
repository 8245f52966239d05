"""Compare a judge's verdicts with success labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from densejudge.eval.rollouts.means import Mean, proportion
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.models.verdict import Grade


@dataclass(frozen=True)
class Agreement:
    """How often verdicts match labels that neither the judge nor its threshold has seen."""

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


def agreement(rollouts: Sequence[Rollout], which: Literal["verdict", "grade"]) -> Agreement | None:
    """None if no rollout has both a label and a verdict. `which` is the member to compare."""
    compared = []
    for rollout in rollouts:
        grade, label = getattr(rollout, which), rollout.labels.success
        if grade is None or label is None or not rollout.can_check_the_judge:
            continue
        if _is_broken_answer(grade):  # counts as wrong, or a judge would gain by breaking off
            compared.append((rollout, label, not label))
        elif grade.success is not None:
            compared.append((rollout, label, grade.success))
    if not compared:
        return None
    outcomes = [(label, verdict) for _, label, verdict in compared]
    successes = sum(label for label, _ in outcomes)
    return Agreement(
        share=proportion(
            [(rollout, float(label == verdict)) for rollout, label, verdict in compared]
        ),
        successes=successes,
        failures=len(outcomes) - successes,
        false_successes=outcomes.count((False, True)),
        missed_successes=outcomes.count((True, False)),
    )


def _is_broken_answer(grade: Grade) -> bool:
    """Whether a reasoner wrote an answer that cannot be parsed."""
    return grade.error is not None and grade.reasoning is not None
