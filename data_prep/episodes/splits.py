"""Divide episodes into train, validation and test, keeping near copies on one side."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from densejudge.data_prep.episodes.episode import Episode, Part
from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.language.normalisation import normalise_text
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.errors import UserError
from densejudge.text import read_json

PARTS: tuple[Part, ...] = get_args(Part)
SPLIT_FILE = "split.json"
NOT_HELD_OUT = "it is marked test, but is not held out"
SplitRecord = dict[Part, dict[str, str]]  # part -> episode id -> fingerprint


@dataclass(frozen=True)
class Split:
    train: list[Episode]
    validation: list[Episode]
    test: list[Episode]
    left_out: dict[str, str] = field(default_factory=dict)  # id -> why it is in no part

    def record(self) -> SplitRecord:
        return {part: {e.id: e.fingerprint for e in getattr(self, part)} for part in PARTS}


def write_split(record: SplitRecord, folder: Path) -> None:
    (folder / SPLIT_FILE).write_text(json.dumps(record, indent=1))


def read_split(folder: Path) -> SplitRecord:
    return read_json(folder / SPLIT_FILE)


def recording_digests(episode: Episode) -> list[str]:
    """Digests that identify a recording: of its content, and of any trajectory it is a clip of."""
    trajectory = episode.labels.trajectory
    return [episode.fingerprint, *([digest(trajectory.encode())] if trajectory else [])]


def group_numbers(episodes: Sequence[Episode]) -> list[int]:
    """A number per episode, shared by those with the same task and seed, trajectory or content."""

    def group_keys(episode: Episode) -> Iterable[object]:
        yield from recording_digests(episode)
        if episode.labels.seed is not None:
            yield episode.task, episode.labels.seed

    return _connected_components([group_keys(episode) for episode in episodes])


def task_numbers(episodes: Sequence[Episode], wordings: Wordings) -> list[int]:
    """A number per episode, shared by those with the same task, instruction or wording."""
    return _connected_components([_task_names([episode], wordings) - {""} for episode in episodes])


def _connected_components(keys: Sequence[Iterable[object]]) -> list[int]:
    """A number per item, shared by those that have a key in common, directly or through others."""
    groups = DisjointSet(range(len(keys)))
    first_with: dict[object, int] = {}
    for at, item_keys in enumerate(keys):
        for key in item_keys:
            groups.merge(at, first_with.setdefault(key, at))
    return [groups[at] for at in range(len(keys))]


def split_episodes(
    episodes: Sequence[Episode],
    *,
    validation_share: float,
    test_share: float,
    seed: int,
    held_out: Collection[str] = (),
    seen: Mapping[str, Part] = {},
    by_task: Wordings | None = None,
) -> Split:
    """Split by group, with each task in each part in proportion.

    The label table's `split` is obeyed. The other groups are assigned by content, so names and
    order do not matter. One that a parent checkpoint has `seen` (fingerprint to part) stays in
    that part, so that it cannot inflate a test score.

    If any ids are `held_out`, they alone are the test, and others marked `test` are in no part.

    With `by_task`, whole tasks are assigned, and no two parts share one. Its wordings tell which
    instructions are the same task.
    """
    if held_out:
        test = [episode for episode in episodes if episode.id in held_out]
        tested = {mark for episode in test for mark in recording_digests(episode)}
        others = [episode for episode in episodes if episode.id not in held_out]
        cause = "it shows the recording of a held-out episode"
        left_out = {e.id: cause for e in others if tested.intersection(recording_digests(e))}
        if not (rest := [episode for episode in others if episode.id not in left_out]):
            raise UserError(f"{episodes[0].origin.path}: every episode is held out. Keep some.")
        split = split_episodes(
            rest,
            validation_share=validation_share,
            test_share=0,
            seed=seed,
            seen=seen,
            by_task=by_task,
        )
        left_out |= {e.id: NOT_HELD_OUT for e in split.test}
        return replace(split, test=test, left_out=split.left_out | left_out)

    groups: dict[int, list[Episode]] = defaultdict(list)
    for number, episode in zip(group_numbers(episodes), episodes, strict=True):
        groups[number].append(episode)
    part_of = {number: _labelled_part(group) for number, group in groups.items()}
    left_out = {
        e.id: f"its dataset puts it in {e.labels.split}, and the same recording in {part}"
        for number, part in part_of.items()
        for e in groups[number]
        if e.labels.split not in (None, part)
    }

    # A part that the user has filled by hand gets no more episodes. A dataset's own splits apply
    # only to that dataset, so the other sources of a mixture still give their share to each part.
    free = [number for number, part in part_of.items() if part is None]
    filled = {e.labels.split for e in episodes if not (free and e.origin.own_split)}
    wanted: dict[Part, float] = {"validation": validation_share, "test": test_share}
    shares = {part: share for part, share in wanted.items() if share and part not in filled}
    if not free:  # every episode is marked, so validation, if it has none, comes out of train
        shares.pop("test", None)
        free = [number for number, part in part_of.items() if part == "train"]

    unassigned = [groups[number] for number in free]
    for number in free:
        part_of[number] = None
    part_by_episode = {e: part for n, part in part_of.items() if part for e in groups[n]}
    if by_task is None:
        assigned = _assign_groups(unassigned, shares, seed)
    else:
        assigned = _assign_tasks(unassigned, shares, seed, by_task, part_by_episode)
    for together, part in assigned:
        before = {seen.get(episode.fingerprint) for episode in together}
        part_by_episode |= dict.fromkeys(together, next((p for p in PARTS if p in before), part))

    parts = {
        part: [e for e in episodes if part_by_episode[e] == part and e.id not in left_out]
        for part in PARTS
    }
    if by_task is not None:
        left_out |= _leaked_task_episodes(parts, by_task)
        parts = {part: [e for e in parts[part] if e.id not in left_out] for part in PARTS}
    if parts["train"] and parts["validation"]:
        return Split(parts["train"], parts["validation"], parts["test"], left_out)
    if by_task is not None:
        raise UserError(
            f"{episodes[0].origin.path}: split_by is task, but the data has too few separate tasks "
            "to give train, validation and test their own. Add tasks, or use --split_by episode."
        )
    raise UserError(
        f"{episodes[0].origin.path}: too few episodes to split. The {len(episodes)} usable "
        f"make {len(groups)} group(s) by task and seed, or by trajectory, which cannot fill train, "
        "validation and test. Give at least 3 groups; 30 or more make a useful judge."
    )


def _labelled_part(group: Sequence[Episode]) -> Part | None:
    """The group's labelled part. If a dataset's own splits disagree, the last in `PARTS` wins."""
    marked = [episode for episode in group if episode.labels.split is not None]
    by_hand = {e.labels.split: e.id for e in marked if not e.origin.own_split}
    if len(by_hand) > 1:
        sides = " and ".join(f"{id} is in {part}" for part, id in by_hand.items())
        raise UserError(
            f"{group[0].origin.path}: episode {sides}, but they share a task and seed, or their "
            "content. Give them the same split."
        )
    parts = {episode.labels.split for episode in marked}
    return next((part for part in reversed(PARTS) if part in parts), None)


def _shuffle_key(group: Sequence[Episode], seed: int) -> str:
    return digest(f"{seed}{min(episode.fingerprint for episode in group)}".encode())


def _assign_groups(
    groups: Sequence[list[Episode]], shares: Mapping[Part, float], seed: int
) -> list[tuple[list[Episode], Part]]:
    ordered = sorted(
        groups, key=lambda group: (min(e.task for e in group), _shuffle_key(group, seed))
    )
    return list(zip(ordered, _interleaved_parts(len(ordered), shares), strict=True))


def _task_names(episodes: Iterable[Episode], wordings: Wordings) -> set[str]:
    texts = {(episode.task, episode.instruction) for episode in episodes}
    return {name for task, text in texts for name in (normalise_text(task), *wordings.names(text))}


def _assign_tasks(
    groups: Sequence[list[Episode]],
    shares: Mapping[Part, float],
    seed: int,
    wordings: Wordings,
    marked: Mapping[Episode, Part],
) -> list[tuple[list[Episode], Part]]:
    """Assign whole tasks, in these shares within each source. A `marked` task keeps its part."""
    tasks: dict[int, list[Episode]] = defaultdict(list)
    numbers = _connected_components([_task_names(group, wordings) for group in groups])
    for number, group in zip(numbers, groups, strict=True):
        tasks[number] += group
    taken = {p: _task_names((e for e in marked if marked[e] == p), wordings) for p in PARTS}

    assigned, by_source = [], defaultdict(list)
    for task in tasks.values():
        names = _task_names(task, wordings)
        part = next((part for part in PARTS if not names.isdisjoint(taken[part])), None)
        if part and all(episode.labels.split is None for episode in task):
            assigned.append((task, part))
        else:
            by_source[min(task, key=lambda e: e.fingerprint).origin.path].append(task)
    # Sources that have too few tasks to give one to each part are pooled.
    pools = [source for source in by_source.values() if len(source) > len(shares)]
    small = [source for source in by_source.values() if len(source) <= len(shares)]
    pools.append([task for source in small for task in source])
    for pool in pools:
        pool.sort(key=lambda task: _shuffle_key(task, seed))
        parts = _interleaved_parts(len(pool), shares if len(pool) > len(shares) else {})
        assigned += zip(pool, parts, strict=True)
    return assigned


def _leaked_task_episodes(
    parts: Mapping[Part, Sequence[Episode]], wordings: Wordings
) -> dict[str, str]:
    """The cause for each episode whose labelled split would put its task in two parts."""
    known: dict[str, Part] = {}
    left_out = {}
    for part in PARTS:
        names = {episode: _task_names([episode], wordings) for episode in parts[part]}
        for episode, task_names in names.items():
            if shared := [known[name] for name in task_names if name in known]:
                earliest = min(shared, key=PARTS.index)
                left_out[episode.id] = f"it is marked {part}, but its task is in {earliest} too"
        known |= {name: part for e in names if e.id not in left_out for name in names[e]}
    return left_out


def _interleaved_parts(count: int, shares: Mapping[Part, float]) -> list[Part]:
    """`count` parts in these shares, the rest `train`, each spread evenly along the list."""
    sizes = {part: max(1, round(share * count)) for part, share in shares.items()}
    sizes["train"] = count - sum(sizes.values())
    places = [
        (place, part)
        for part, size in sizes.items()
        for place in (np.arange(size) + 0.5) / max(size, 1)
    ]
    return [part for _, part in sorted(places)][:count]
