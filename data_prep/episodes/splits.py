"""Divide episodes into train, validation and test, keeping near copies on one side."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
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

    A group's part is fixed by the first of these to name one: `held_out` (ids that go to test),
    the label table's `split`, and `seen` (the fingerprints that a parent checkpoint learned from,
    which would flatter a test). The rest are dealt out by content, so names and order do not matter.
    """
    groups: dict[int, list[Episode]] = defaultdict(list)
    for number, episode in zip(group_numbers(episodes), episodes, strict=True):
        groups[number].append(episode)
    fixed = {number: _fixed_part(group, held_out, seen) for number, group in groups.items()}

    # A part that the user has filled by hand is left as it is.
    by_hand = {e.labels.split for e in episodes} | ({"test"} if held_out else set())
    shares: dict[Part, float] = {"validation": validation_share, "test": test_share}
    shares = {part: share for part, share in shares.items() if share > 0}
    to_fill = {part: share for part, share in shares.items() if part not in by_hand}
    free = [number for number, part in fixed.items() if part is None]
    if len(free) <= len(to_fill) and "validation" not in fixed.values():
        # A table with only `train` and `test` leaves validation to be taken from its `train`.
        to_fill = {"validation": validation_share}
        free += [number for number, part in fixed.items() if part == "train"]

    def shuffled_within_task(number: int) -> tuple[str, str]:
        content = min(episode.fingerprint for episode in groups[number])
        return min(e.task for e in groups[number]), digest(f"{seed}{content}".encode())

    free.sort(key=shuffled_within_task)
    dealt = fixed | dict(zip(free, _deal(len(free), to_fill), strict=True))
    parts: dict[Part, list[Episode]] = {part: [] for part in PARTS}
    for number, episode in zip(group_numbers(episodes), episodes, strict=True):
        parts[dealt[number] or "train"].append(episode)
    if empty := [part for part in PARTS[:2] if not parts[part]] or (
        ["test"] if "test" in to_fill and not parts["test"] else []
    ):
        raise UserError(
            f"{episodes[0].origin.path}: too few episodes to split. {len(episodes)} usable, in "
            f"{len(groups)} independent group(s), leave none for {' or '.join(empty)}. Give at "
            "least 3 that differ in task or seed; 30 or more make a useful judge."
        )
    return Split(**parts)


def _fixed_part(
    group: Sequence[Episode], held_out: Collection[str], seen: Mapping[str, Part]
) -> Part | None:
    if any(episode.id in held_out for episode in group):
        return "test"
    labelled = {e.labels.split: e.id for e in group if e.labels.split is not None}
    if len(labelled) > 1:
        sides = " and ".join(f"{id} is in {part}" for part, id in labelled.items())
        raise UserError(
            f"{group[0].origin.path}: episode {sides}, but they share a task and seed, or their "
            "content. Give them the same split."
        )
    inherited = {seen.get(episode.fingerprint) for episode in group}
    return next((part for part in PARTS if part in (labelled or inherited)), None)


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
