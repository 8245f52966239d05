"""Other ways to say each instruction, and near misses of it."""

import difflib
import hashlib
import logging
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import overload

from densejudge.data_prep.episodes.episode import Episode, Use, Wording
from densejudge.data_prep.language.normalisation import normalise_text
from densejudge.data_prep.tables.rows import BOOLEANS, TABLE_SUFFIXES, read_rows, refuse_misspelt
from densejudge.errors import UserError

log = logging.getLogger(__name__)

WORDING_FILES = tuple(f"wordings{suffix}" for suffix in TABLE_SUFFIXES)
RUN_WORDINGS_FILE = "wordings.csv"  # in the folder of a run that had some written
_COLUMNS = {"instruction", "wording", "type", "split", "same_task"}
_USES: dict[str, Use] = {"train": "train", "test": "test"}


def text_hash(text: str) -> str:
    """A hash of a wording. A checkpoint stores these in place of the texts it was trained on."""
    return hashlib.sha256(normalise_text(text).encode()).hexdigest()[:12]


class Wordings:
    """Wordings by instruction. One that is reserved for testing is never given out for training."""

    def __init__(self, wordings: Iterable[Wording] = ()) -> None:
        self._by_instruction: dict[str, dict[str, Wording]] = defaultdict(dict)
        for wording in sorted(wordings, key=lambda wording: wording.use == "test"):
            instruction, text = normalise_text(wording.instruction), normalise_text(wording.text)
            if text != instruction:
                self._by_instruction[instruction][text] = wording

    def __iter__(self) -> Iterator[Wording]:
        return (wording for known in self._by_instruction.values() for wording in known.values())

    def of(self, instruction: str, use: Use) -> list[Wording]:
        """Its rewordings."""
        return [w for w in self._all_of(instruction) if w.use == use and w.same_task]

    def near_misses(self, instruction: str, use: Use) -> list[Wording]:
        return [w for w in self._all_of(instruction) if w.use == use and not w.same_task]

    def names(self, instruction: str) -> set[str]:
        """The instruction and all its rewordings, as `normalise_text` has them."""
        known = self._by_instruction.get(normalised := normalise_text(instruction), {})
        return {normalised, *(text for text, wording in known.items() if wording.same_task)}

    def _all_of(self, instruction: str) -> Iterable[Wording]:
        return self._by_instruction.get(normalise_text(instruction), {}).values()


class OtherTasks:
    """For each instruction, the instructions of other tasks, to use as negative examples.

    Two instructions that share a task, a wording or a trajectory count as the same task.
    """

    def __init__(self, episodes: Sequence[Episode], wordings: Wordings) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        for episode in episodes:
            self._names[episode.instruction].add(normalise_text(episode.task))
            if episode.labels.trajectory is not None:
                self._names[episode.instruction].add(f"\n{episode.labels.trajectory}")
        for instruction, names in self._names.items():
            names.update(wordings.names(instruction))
        self._instructions = [instruction for instruction in self._names if instruction]
        self._indices: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(self._instructions):
            for name in self._names[instruction]:
                self._indices[name].append(index)

    def of(self, instruction: str) -> Sequence[str]:
        alike = {at for name in self._names[instruction] for at in self._indices.get(name, ())}
        return _ListWithout(self._instructions, alike)


class _ListWithout(Sequence[str]):
    """A view of a list without the items at a few indices. It does not copy the list."""

    def __init__(self, texts: Sequence[str], indices: Iterable[int]) -> None:
        self._texts = texts
        self._kept_before = [index - removed for removed, index in enumerate(sorted(indices))]

    def __len__(self) -> int:
        return len(self._texts) - len(self._kept_before)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        at = range(len(self))[index]
        return self._texts[at + bisect_right(self._kept_before, at)]


def own_wordings(episodes: Sequence[Episode]) -> list[Wording]:
    return list({wording: None for episode in episodes for wording in episode.wordings})


def gather_wordings(episodes: Sequence[Episode], path: Path | None = None) -> Wordings:
    """The wordings in the file at `path`, or else those that came with the episodes."""
    if path is None:
        return Wordings(own_wordings(episodes))
    wordings = read_wordings(path)
    instructions = {normalise_text(episode.instruction) for episode in episodes}
    if not any(normalise_text(wording.instruction) in instructions for wording in wordings):
        raise UserError(
            f"{path}: none of its instructions is in the data, which has "
            f"{episodes[0].instruction!r}. Copy that text into the instruction column."
        )
    for note in unmatched_notes(path, wordings, [episode.instruction for episode in episodes]):
        log.info(f"Note: {note}")
    return Wordings(wordings)


def unmatched_notes(
    path: Path, wordings: Sequence[Wording], instructions: Sequence[str]
) -> list[str]:
    """A note on the rows of a wordings table whose instruction no episode has, if there are any."""
    known = {normalise_text(text): text for text in dict.fromkeys(instructions)}
    unmatched = [w.instruction for w in wordings if normalise_text(w.instruction) not in known]
    if not unmatched:
        return []
    opening = (
        f"No row of {path.name} matches an instruction, so its wordings are not used."
        if len(unmatched) == len(wordings)
        else f"{len(unmatched)} of the {len(wordings)} rows of {path.name} match no instruction, "
        "and are not used."
    )
    nearest = difflib.get_close_matches(normalise_text(unmatched[0]), known, n=1, cutoff=0)
    return [f"{opening} It has {unmatched[0]!r}, and the data has {known[nearest[0]]!r}."]


def read_wordings(path: Path) -> list[Wording]:
    rows, wordings = read_rows(path, "wording"), []
    present = {name for row in rows for name in row.cells}
    refuse_misspelt(path, present - _COLUMNS, _COLUMNS - present)
    meanings: dict[tuple[str, str], bool] = {}
    for row in rows:
        instruction, text = row.instruction("instruction"), row.instruction("wording")
        if instruction is None or text is None:
            raise UserError(f"{row.where}: fill in both the instruction and the wording.")
        use = row.choice("split", _USES, "train or test") or "train"
        same_task = row.choice("same_task", BOOLEANS, "yes or no") is not False
        key = normalise_text(instruction), normalise_text(text)
        if meanings.setdefault(key, same_task or key[0] == key[1]) != same_task:
            raise UserError(
                f"{row.where}: {text!r} is given both as the same task and as a near miss. "
                "Correct its same_task, or delete the row."
            )
        type = (row.phrase("type") or "other").lower()
        wordings.append(Wording(instruction, text, type, use, same_task))
    return wordings


def wording_row(wording: Wording, author: str) -> dict[str, str]:
    return {
        "instruction": wording.instruction,
        "wording": wording.text,
        "type": wording.type,
        "split": wording.use,
        "author": author,
        "same_task": "yes" if wording.same_task else "no",
    }
