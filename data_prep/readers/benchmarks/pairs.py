"""Pair records in Robo-Dopamine's layout: two states, and the hop in progress between them.

The records of one trajectory and instruction become one episode. Its frames are the reference
start, each state that a record names, and the reference end, and `labels.hops` holds the records.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densejudge.data_prep.episodes.episode import Hops
from densejudge.data_prep.episodes.provenance import public_family
from densejudge.data_prep.readers.files.images import ARCHIVE, ImageFiles, ImageStore, inner_path
from densejudge.data_prep.readers.files.sniffing import has_keys
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.text import read_text

FORMAT = "pair records"
CAMERAS = ("front", "left_wrist", "right_wrist")
ONLY_DIRECTIONS = (
    "its scores are directions (+1 or -1), as in the RoboPulse benchmark, and training needs "
    "percentages such as <score>+23%</score>. To be tested on it, give it as --robopulse."
)

SUFFIXES = (".json", ".jsonl", ".ndjson")
_KEYS = ("task", "conversations")
_SCORE = re.compile(r"<score>\s*([+-]?\d+(?:\.\d+)?)\s*(%?)\s*</score>")

_State = tuple[str, ...]  # an image from each camera
_References = tuple[str, str]  # start and end


class _Record(NamedTuple):
    instruction: str
    references: _References
    before: _State
    after: _State
    hop: float
    dataset: str | None


class _NoPercentage(Exception):
    """A score is a direction and no percentage, so the whole file is of another kind."""


def pair_file(path: Path) -> Path | None:
    """The file of pair records that the path is, or that lies directly in it."""
    files = sorted(path.glob("*.*json*")) if path.is_dir() else [path]
    found = [f for f in files if f.suffix.lower() in SUFFIXES and has_keys(f, *_KEYS)]
    if len(found) > 1:
        raise UserError(
            f"{path}: it holds {len(found)} files of pair records, such as {found[0].name}. Give "
            "the path of each that you mean."
        )
    return found[0] if found else None


def read_pairs(path: Path) -> Found:
    records, faulty = [], []
    for place, cells in _numbered(path):
        try:
            records.append(_record(cells, f"{path}, {place}"))
        except _NoPercentage:
            raise UserError(f"{path}, {place}: {ONLY_DIRECTIONS}") from None
        except UserError as error:
            faulty.append(Recording(id=place, fault=str(error)))
    if not records:
        return Found(FORMAT, faulty)

    store, recordings = _store(path, records), []
    episodes = _by_episode(records)
    trajectories = _trajectories(records, store)
    taken: Counter[str] = Counter()
    for (folder, references, _), of_episode in sorted(episodes.items()):
        taken[folder] += 1
        id = (folder or ".") + (f"#{taken[folder]}" if taken[folder] > 1 else "")
        recordings.append(_recording(id, trajectories[folder], references, of_episode, store))
    note = (
        f"{len(records):,} pair records lie in {len(taken):,} trajectories, one for each folder of "
        "front images. An episode is a trajectory's records under one instruction."
    )
    return Found(FORMAT, recordings + faulty, [note])


def image_names(path: Path) -> set[str]:
    """The images that the file's usable records name."""
    names: set[str] = set()
    for place, cells in _numbered(path):
        try:
            record = _record(cells, place)
        except _NoPercentage:
            return set()  # `read_pairs` refuses the whole file
        except UserError:
            continue
        names.update(record.references, record.before, record.after)
    return names


def _numbered(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record with its place. The prompts, which are most of a file, are not kept."""

    def without_prompt(cells: dict[str, Any]) -> dict[str, Any]:
        return {} if cells.get("from") == "human" else cells

    parse, place = json.JSONDecoder(object_hook=without_prompt).decode, ""
    try:
        if path.suffix.lower() == ".json":
            listed = parse(read_text(path))
            for number, cells in enumerate(listed if isinstance(listed, list) else [listed], 1):
                yield f"item {number}", cells
            return
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, start=1):
                place = f", row {number}"
                if line.strip():
                    yield f"row {number}", parse(line)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}{place}: this is not valid JSON ({error}). Correct it.") from None


def _record(cells: Any, where: str) -> _Record:
    try:
        images = cells["image"] if "image" in cells else cells["images"]
        instruction, source = cells["task"].strip(), cells.get("image_dataset")
        [(number, percent)] = _SCORE.findall(cells["conversations"][1]["value"])
    except (AttributeError, KeyError, IndexError, TypeError, ValueError):
        images = None
    if not isinstance(images, list) or len(images) != 8 or not instruction:
        raise UserError(f"{where}: it needs a task, 8 images and a <score> such as +23%.")
    if not percent and float(number):
        raise _NoPercentage
    if abs(float(number)) > 100:
        raise UserError(f"{where}: its score is {number}%, but a hop runs from -100% to +100%.")
    # Many records name each image, and interning keeps one copy of the name.
    start, end, *states = (sys.intern(inner_path(name, where)) for name in images)
    if _folder(states[0]) != _folder(states[3]):
        raise UserError(
            f"{where}: its BEFORE and AFTER front images lie in different folders. Put the front "
            "images of a trajectory in one."
        )
    return _Record(
        sys.intern(instruction),
        (start, end),
        tuple(states[:3]),
        tuple(states[3:]),
        float(number) / 100,
        sys.intern(source) if isinstance(source, str) else None,
    )


def _folder(image: str) -> str:
    return image.rpartition("/")[0]


def _store(path: Path, records: Sequence[_Record]) -> ImageStore:
    """Robo-Dopamine's scripts write the file two folders below the one that its paths start at."""
    some = [record.before[0] for record in records[:: len(records) // 20 + 1]]
    for folder in path.absolute().parents[:3]:
        for store in (ImageStore(folder, zipped=False), ImageStore.at(folder)):
            if any(map(store.has, some)):
                return store
    raise UserError(
        f"{path}: its images, such as {some[0]}, are not in its folder, in the two above it, or "
        f"in an {ARCHIVE} there. Unpack them beside it."
    )


def _trajectories(records: Sequence[_Record], store: ImageStore) -> dict[str, str]:
    """A name for each folder, which tells it from another dataset's and survives a move."""
    images = sorted({record.before[0] for record in records}, reverse=True)
    names = {}
    for folder, first in {_folder(image): image for image in images}.items():
        names[folder] = folder
        with suppress(UserError):  # a missing image is reported when it is needed
            names[folder] += f" {store.fingerprint(first)}"
    return names


def _by_episode(records: Sequence[_Record]) -> dict[tuple[str, _References, str], list[_Record]]:
    """Group the records by trajectory, reference images and instruction.

    Most records borrow the references of another trajectory, which may be a held-out one. So if the
    file names exactly one pair of references in a trajectory's folder, its records all use that.
    """
    in_folder: dict[str, set[_References]] = defaultdict(set)
    for record in records:
        in_folder[_folder(record.references[0])].add(record.references)
    episodes = defaultdict(list)
    for record in records:
        folder = _folder(record.before[0])
        [references] = in_folder[folder] if len(in_folder[folder]) == 1 else [record.references]
        episodes[folder, references, record.instruction].append(record)
    return episodes


def _recording(
    id: str, trajectory: str, references: _References, records: Sequence[_Record], store: ImageStore
) -> Recording:
    states = sorted({state for record in records for state in (record.before, record.after)})
    frame = {state: at for at, state in enumerate(states, start=1)}
    listed = sorted((frame[record.before], frame[record.after], record.hop) for record in records)
    # A reference has a front image only. Its wrist images fill a place, and no judge sees them.
    frames = [(references[0], *states[0][1:]), *states, (references[1], *states[-1][1:])]
    return Recording(
        id=id,
        cameras={
            camera: partial(ImageFiles, store, names)
            for camera, names in zip(CAMERAS, zip(*frames, strict=True), strict=True)
        },
        instruction=records[0].instruction,
        fps=1.0,
        labels={
            "hops": Hops(
                np.array([row[:2] for row in listed]), np.array([row[2] for row in listed])
            ),
            "trajectory": trajectory,
            "dataset": records[0].dataset or public_family(_folder(states[0][0])),
        },
    )
