"""Divide episodes into train, validation and test, keeping near copies on one side."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from densejudge.data_prep.episodes.episode import Episode, Part
from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import UserError
from densejudge.text import read_json

PARTS: tuple[Part, ...] = get_args(Part)
SPLIT_FILE = "split.json"
SplitRecord = dict[Part, dict[str, str]]  # part -> episode id -> fingerprint


@dataclass(frozen=True)
class Split:
    train: list[Episode]
    validation: list[Episode]
    test: list[Episode]

    def record(self) -> SplitRecord:
        return {part: {e.id: e.fingerprint for e in getattr(self, part)} for part in PARTS}


def write_split(record: SplitRecord, folder: Path) -> None:
    (folder / SPLIT_FILE).write_text(json.dumps(record, indent=1))


def read_split(folder: Path) -> SplitRecord:
    return read_json(folder / SPLIT_FILE)


def group_numbers(episodes: Sequence[Episode]) -> list[int]:
    """A number per episode, shared by those with the same task and seed or the same content."""
    groups = DisjointSet(range(len(episodes)))
    first_with: dict[object, int] = {}
    for at, episode in enumerate(episodes):
        groups.merge(at, first_with.setdefault(episode.fingerprint, at))
        if episode.labels.seed is not None:
            groups.merge(at, first_with.setdefault((episode.task, episode.labels.seed), at))
    return [groups[at] for at in range(len(episodes))]


def split_episodes(
    episodes: Sequence[Episode],
    *,
    validation_share: float,
    test_share: float,
    seed: int,
    held_out: Collection[str] = (),
    seen: Mapping[str, Part] = {},
) -> Split:
    """Split by group, with each task in each part in proportion.

    The label table's `split` is obeyed. The other groups are dealt out by content, so names and
    order do not matter. One that a parent checkpoint has `seen` (fingerprint to part) stays in
    that part, where it cannot flatter a test.

    If any ids are `held_out`, they alone are the test, and others marked `test` are in no part.
    """
    if held_out:
        rest = [episode for episode in episodes if episode.id not in held_out]
        if not rest:
            raise UserError(f"{episodes[0].origin.path}: every episode is held out. Keep some.")
        split = split_episodes(
            rest, validation_share=validation_share, test_share=0, seed=seed, seen=seen
        )
        return replace(split, test=[episode for episode in episodes if episode.id in held_out])

    groups: dict[int, list[Episode]] = defaultdict(list)
    for number, episode in zip(group_numbers(episodes), episodes, strict=True):
        groups[number].append(episode)
    part_of = {number: _part_by_hand(group) for number, group in groups.items()}

    # A part that the user has filled by hand gets no more.
    wanted: dict[Part, float] = {"validation": validation_share, "test": test_share}
    shares = {p: share for p, share in wanted.items() if share and p not in part_of.values()}
    free = [number for number, part in part_of.items() if part is None]
    if not free:  # every episode is marked, so validation, if it has none, comes out of train
        shares.pop("test", None)
        free = [number for number, part in part_of.items() if part == "train"]

    def shuffled_within_task(number: int) -> tuple[str, str]:
        content = min(episode.fingerprint for episode in groups[number])
        return min(e.task for e in groups[number]), digest(f"{seed}{content}".encode())

    free.sort(key=shuffled_within_task)
    for number, dealt in zip(free, _deal(len(free), shares), strict=True):
        before = {seen.get(episode.fingerprint) for episode in groups[number]}
        part_of[number] = next((part for part in PARTS if part in before), dealt)

    part_by_episode = {e: part_of[number] for number, group in groups.items() for e in group}
    parts = {part: [e for e in episodes if part_by_episode[e] == part] for part in PARTS}
    if not parts["train"] or not parts["validation"]:
        raise UserError(
            f"{episodes[0].origin.path}: too few episodes to split. The {len(episodes)} usable "
            f"make {len(groups)} group(s) by task and seed, which cannot fill train, validation "
            "and test. Give at least 3 groups; 30 or more make a useful judge."
        )
    return Split(parts["train"], parts["validation"], parts["test"])


def _part_by_hand(group: Sequence[Episode]) -> Part | None:
    labelled = {e.labels.split: e.id for e in group if e.labels.split is not None}
    if len(labelled) > 1:
        sides = " and ".join(f"{id} is in {part}" for part, id in labelled.items())
        raise UserError(
            f"{group[0].origin.path}: episode {sides}, but they share a task and seed, or their "
            "content. Give them the same split."
        )
    return next(iter(labelled), None)


def _deal(count: int, shares: Mapping[Part, float]) -> list[Part]:
    """`count` parts in these shares, the rest `train`, each spread evenly along the list."""
    sizes = {part: max(1, round(share * count)) for part, share in shares.items()}
    sizes["train"] = count - sum(sizes.values())
    places = [
        (place, part)
        for part, size in sizes.items()
        for place in (np.arange(size) + 0.5) / max(size, 1)
    ]
    return [part for _, part in sorted(places)][:count]
