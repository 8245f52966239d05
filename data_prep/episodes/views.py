"""Which episodes were filmed from the same place, by their first frames."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.thumbnails import Thumbnail
from densejudge.errors import UserError

_SAME_VIEW = 0.2  # the share of blocks in place; objects and the robot move between episodes
_COMPARED = 64  # episodes, of which every pair is compared
_MIN_RECURRENCE = 3  # episodes of one task or view


def has_recurring_scenes(episodes: Sequence[Episode]) -> bool:
    """Whether most episodes share their task or their view with others, as one lab's do."""
    tasks = Counter(episode.task for episode in episodes)
    needed = min(_MIN_RECURRENCE, len(episodes))
    chosen = _spread_over(episodes)
    if not (rare := [episode for episode in chosen if tasks[episode.task] < needed]):
        return True
    views = _first_views(chosen)
    alone = sum(_count_alike(views[e], [*views.values()]) < needed for e in rare if e in views)
    return alone <= len(chosen) / 2


def with_unusual_view(episodes: Sequence[Episode]) -> list[Episode]:
    """The episodes whose main camera is unlike that of most others in their dataset and task.

    A dataset of many scenes has no usual view, and so none of these.
    """
    by_dataset, by_task = defaultdict(list), defaultdict(list)
    for episode in episodes:
        by_dataset[episode.origin.path].append(episode)
        by_task[episode.origin.path, episode.task].append(episode)
    of_dataset = {path: _usual_views(dataset) for path, dataset in by_dataset.items()}
    unusual = []
    for (path, _), task in by_task.items():
        if of_dataset[path]:
            usual = of_dataset[path] + _usual_views(task)  # a task may have its own scene
            unusual += [
                episode
                for episode in task
                for view in _first_views([episode]).values()
                if not _count_alike(view, usual)
            ]
    return unusual


def _usual_views(episodes: Sequence[Episode]) -> list[Thumbnail]:
    views = list(_first_views(_spread_over(episodes)).values())
    usual = [view for view in views if _count_alike(view, views) > len(views) / 2]
    return usual if len(usual) >= _MIN_RECURRENCE else []


def _spread_over(episodes: Sequence[Episode]) -> list[Episode]:
    """A choice that does not depend on names or order, since fingerprints are hashes."""
    return sorted(episodes, key=lambda episode: episode.fingerprint)[:_COMPARED]


def _first_views(episodes: Sequence[Episode]) -> dict[Episode, Thumbnail]:
    """Episodes that cannot be decoded are left out. Reading and training report those."""
    views = {}
    for episode in episodes:
        with suppress(UserError):
            views[episode] = Thumbnail(episode.frames([0])[0])
    return views


def _count_alike(view: Thumbnail, others: Sequence[Thumbnail]) -> int:
    return sum(other is view or other.share_in_place(view) >= _SAME_VIEW for other in others)
