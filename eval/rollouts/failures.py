"""Why each policy fails: the causes of its failures, and the stages in which they are lost."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from densejudge.data_prep.episodes.stage_levels import StageLevels, stage_at, stage_levels
from densejudge.data_prep.episodes.targets import progress_targets
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics

_MOST_LISTED = 4


@dataclass(frozen=True)
class FailureSummary:
    """One policy's known failures. The causes and the stages each have the commonest first."""

    policy: str
    failures: int
    causes: dict[str, int]
    stages: dict[str, int]

    @property
    def sentence(self) -> str:
        text = f"{self.policy} fails in {self.failures} episode{'' if self.failures == 1 else 's'}"
        text += f": {_listed(self.causes)}." if self.causes else "."
        if self.stages:
            text += f" {self.policy} is lost in: {_listed(self.stages)}."
        return text


def with_lost_stages(
    episodes: Sequence[RolloutMetrics], trained: Mapping[str, StageLevels]
) -> list[RolloutMetrics]:
    """Each failure is lost in the stage where its progress peaked.

    `trained` has the levels that the judge learned, by task. Other tasks use their labels.
    """
    labelled = defaultdict(list)
    for rollout in (episode.rollout for episode in episodes):
        if stages := rollout.labels.stages:
            progress = None if rollout.episode is None else progress_targets(rollout.episode)
            labelled[rollout.task].append((stages, progress))
    by_task = {task: stage_levels(examples) for task, examples in labelled.items()} | dict(trained)

    def lost_in(episode: RolloutMetrics) -> str | None:
        rollout = episode.rollout
        levels = by_task.get(rollout.task) or by_task.get(rollout.instruction)
        if not levels or episode.smoothed is None or episode.verdict("success") is not False:
            return None
        if rollout.labels.assisted:  # the peak may be the person's work
            return None
        return stage_at(levels, float(episode.smoothed.max()))

    return [replace(episode, lost_in=lost_in(episode)) for episode in episodes]


def failure_summaries(
    episodes: Sequence[RolloutMetrics], policies: Sequence[str]
) -> dict[str, FailureSummary]:
    """A summary for each of `policies` that has a failure, in their order."""
    failed = defaultdict(list)
    for episode in episodes:
        if episode.verdict("success") is False:
            failed[episode.rollout.policy].append(episode)
    return {
        policy: FailureSummary(
            policy,
            len(failed[policy]),
            causes=_counts([episode.why_failed for episode in failed[policy]]),
            stages=_counts([episode.lost_in for episode in failed[policy]]),
        )
        for policy in policies
        if policy in failed
    }


def _counts(names: Sequence[str | None]) -> dict[str, int]:
    return dict(Counter(name for name in names if name).most_common())


def _listed(counts: Mapping[str, int]) -> str:
    listed = [f"{name} ({count})" for name, count in counts.items()][:_MOST_LISTED]
    if rest := sum(list(counts.values())[_MOST_LISTED:]):
        listed.append(f"others ({rest})")
    return ", ".join(listed)
