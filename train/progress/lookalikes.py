"""What a PRM's data shows of its tasks' stages: their names, and whether they look alike."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.stage_levels import StageLevels, stage_levels
from densejudge.data_prep.episodes.targets import progress_targets
from densejudge.eval.scorecard.section import judge_each
from densejudge.eval.scorecard.start_distance import start_distance
from densejudge.models.grader.inputs import even_frames
from densejudge.train.runs.data import stable_subset

log = logging.getLogger(__name__)

_EPISODES, _FRAMES = 16, 9
_ALIKE = 0.5  # an end is like the start if it is within this share of the furthest frame's distance
_MAX_TASKS = 500


def suggest_memory(episodes: Sequence[Episode]) -> None:
    """Suggest a memory if most successes end with a picture like the one that they start with.

    An arm that travels home looks so too, so this is only for a judge whose progress is poor.
    """

    def ends_like_start(episode: Episode) -> bool:
        distances = start_distance(episode, even_frames(len(episode), _FRAMES))
        return bool(distances[-1] < _ALIKE * distances.max())

    successes = [e for e in episodes if e.labels.success and e.labels.hops is None]
    checked, _ = judge_each(stable_subset(successes, _EPISODES), ends_like_start, "Comparing ends")
    if (alike := sum(is_alike for _, is_alike in checked)) > len(checked) / 2:
        log.warning(
            f"{alike} of {len(checked)} successes end looking much as they began. If the task "
            "repeats or undoes a motion, one frame cannot show its progress. Then train again with "
            "--memory."
        )


def named_stages(episodes: Sequence[Episode], progress_end: float) -> dict[str, StageLevels]:
    """Where each stage begins, by task and by instruction. An audit names stages with this."""
    named = defaultdict(list)
    for episode in (e for e in episodes if e.labels.stages):
        example = (episode.labels.stages or (), progress_targets(episode, progress_end))
        for name in {episode.task, episode.instruction}:
            named[name].append(example)
    return {task: stage_levels(named[task]) for task in sorted(named)[:_MAX_TASKS]}
