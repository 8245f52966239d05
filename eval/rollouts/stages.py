"""In which named stage each failure is lost: the one that holds the most progress it reached."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from densejudge.data_prep.episodes.stage_levels import StageLevels, stage_at, stage_levels
from densejudge.data_prep.episodes.targets import progress_targets
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics


def with_lost_stages(
    episodes: Sequence[RolloutMetrics], trained: Mapping[str, StageLevels]
) -> list[RolloutMetrics]:
    """`trained` has the levels that the judge learned, by task. Other tasks use their labels."""
    named = defaultdict(list)
    for rollout in (episode.rollout for episode in episodes):
        if stages := rollout.labels.stages:
            labels = None if rollout.episode is None else progress_targets(rollout.episode)
            named[rollout.task].append((stages, labels))
    levels = {task: stage_levels(own) for task, own in named.items()} | dict(trained)

    def lost_in(episode: RolloutMetrics) -> str | None:
        rollout = episode.rollout
        own = levels.get(rollout.task) or levels.get(rollout.instruction)
        if not own or episode.smoothed is None or episode.verdict("success") is not False:
            return None
        return stage_at(own, float(episode.smoothed.max()))

    return [replace(episode, lost_in=lost_in(episode)) for episode in episodes]


def lost_stage_sentences(episodes: Sequence[RolloutMetrics]) -> list[str]:
    """One for each policy, with its commonest stages first."""
    lost: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        if episode.lost_in is not None:
            lost[episode.rollout.policy][episode.lost_in] += 1
    return [
        f"{policy} is lost in: {', '.join(f'{name} ({n})' for name, n in own.most_common(6))}"
        + (f", and {len(own) - 6} more stages." if len(own) > 6 else ".")
        for policy, own in sorted(lost.items())
    ]
