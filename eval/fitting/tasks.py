"""Group episodes into a few-shot judge's tasks, and say which have enough examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import task_numbers
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.models.judge import UNNAMED_TASK

MIN_SUCCESSES, MIN_EXAMPLES = 3, 5  # of a task, for a verdict on it
MAX_TASKS = 100  # with examples; each takes up to 24 MB


def with_task_named(episode: Episode) -> Episode:
    """The judge finds an episode's examples by its instruction, so that must not be blank."""
    if episode.instruction.strip():
        return episode
    return replace(episode, instruction=episode.task.strip() or UNNAMED_TASK)


def without_outcome(episode: Episode) -> Episode:
    """A fit learns nothing from it but its instruction."""
    return replace(episode, labels=replace(episode.labels, success=None))


def by_task(episodes: Sequence[Episode], wordings: Wordings) -> list[list[Episode]]:
    """The order of each task's episodes does not depend on their names: it is by fingerprint."""
    ordered, tasks = sorted(episodes, key=lambda episode: episode.fingerprint), defaultdict(list)
    for number, episode in zip(task_numbers(ordered, wordings), ordered, strict=True):
        tasks[number].append(episode)
    return list(tasks.values())


def shortfall(successes: int, failures: int) -> str:
    """What a task with these examples needs for a verdict, in words. Empty if it has enough."""
    more_successes = max(MIN_SUCCESSES - successes, 0)
    more_of_either = max(MIN_EXAMPLES - successes - failures - more_successes, 0)
    parts = []
    if more_successes:
        parts.append(f"{more_successes} more success{'es' if more_successes > 1 else ''}")
    if more_of_either:
        plural = "s" if more_of_either > 1 else ""
        parts.append(f"{more_of_either} more example{plural} of either outcome")
    return " and ".join(parts)


def shortfall_of(episodes: Sequence[Episode]) -> str:
    outcomes = [episode.labels.success for episode in episodes]
    return shortfall(outcomes.count(True), outcomes.count(False))
