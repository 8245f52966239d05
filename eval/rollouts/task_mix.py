"""Whether policies tried the same tasks, so that their overall means can be compared."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

from densejudge.eval.rollouts.rollout import Rollout

_SIMILAR_MIX = 0.1  # the largest share of episodes by which two policies' tasks may differ
_PAIRS_NAMED = 3


def unlike_pairs(rollouts: Sequence[Rollout], policies: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of `policies`, in their order, that tried different mixes of task and language."""
    mixes: dict[str, Counter[object]] = defaultdict(Counter)
    for rollout in rollouts:
        mixes[rollout.policy][rollout.task, rollout.labels.language] += 1
    pairs = combinations([policy for policy in policies if policy in mixes], 2)
    return [(a, b) for a, b in pairs if _overlap(mixes[a], mixes[b]) < 1 - _SIMILAR_MIX]


def task_mix_notes(rollouts: Sequence[Rollout], policies: Sequence[str]) -> list[str]:
    """Warnings on pooled languages and unlike mixes. `policies` has the best ranked first."""
    notes = []
    languages = sorted({rollout.labels.language for rollout in rollouts if rollout.labels.language})
    if len(languages) > 1:
        notes.append(f"The leaderboard pools the runs in {', '.join(languages)}.")
    if pairs := unlike_pairs(rollouts, policies):
        named = [f"{one} and {other}" for one, other in pairs[:_PAIRS_NAMED]]
        if len(pairs) > _PAIRS_NAMED:
            named.append(f"and {len(pairs) - _PAIRS_NAMED} more pair(s)")
        notes.append(
            "These policies did not try the same mix of tasks and languages, so their overall "
            f"means are not like for like: {'; '.join(named)}. Compare them by task."
        )
    return notes


def _overlap(one: Counter[object], other: Counter[object]) -> float:
    return sum(min(one[key] / one.total(), other[key] / other.total()) for key in one)
