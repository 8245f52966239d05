"""Other ways to say each instruction."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode, Use, Wording
from densejudge.data_prep.tables.rows import read_rows
from densejudge.errors import UserError

WORDINGS_FILE = "wordings.csv"
_USES: dict[str, Use] = {"train": "train", "test": "test"}


def same_text(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or a closing full stop."""
    return " ".join(text.casefold().split()).rstrip(".。!")


def text_mark(text: str) -> str:
    """By which a checkpoint knows a wording that it was trained on, without holding the text."""
    return hashlib.sha256(same_text(text).encode()).hexdigest()[:12]


class Wordings:
    """Wordings by instruction. One that is reserved for testing is never given out for training."""

    def __init__(self, wordings: Iterable[Wording] = ()) -> None:
        self._by_instruction: dict[str, dict[str, Wording]] = defaultdict(dict)
        for wording in sorted(wordings, key=lambda wording: wording.use == "test"):
            instruction, text = same_text(wording.instruction), same_text(wording.text)
            if text != instruction:
                self._by_instruction[instruction][text] = wording

    def of(self, instruction: str, use: Use) -> list[Wording]:
        known = self._by_instruction.get(same_text(instruction), {})
        return [wording for wording in known.values() if wording.use == use]


class OtherTasks:
    """Which instructions ask for something else. Those that share a task or a wording do not."""

    def __init__(self, episodes: Sequence[Episode], wordings: Wordings) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        for episode in episodes:
            self._names[episode.instruction].add(same_text(episode.task))
        for instruction, own in self._names.items():
            texts = [w.text for use in _USES.values() for w in wordings.of(instruction, use)]
            own.update(map(same_text, [instruction, *texts]))

    def of(self, instruction: str) -> list[str]:
        own = self._names[instruction]
        return [other for other, names in self._names.items() if other and own.isdisjoint(names)]


def own_wordings(episodes: Sequence[Episode]) -> list[Wording]:
    return list({wording: None for episode in episodes for wording in episode.wordings})


def gather_wordings(episodes: Sequence[Episode], path: Path | None = None) -> Wordings:
    """The wordings in the file at `path`, or else those that came with the episodes."""
    if path is None:
        return Wordings(own_wordings(episodes))
    wordings = read_wordings(path)
    instructions = {same_text(episode.instruction) for episode in episodes}
    if not any(same_text(wording.instruction) in instructions for wording in wordings):
        raise UserError(
            f"{path}: none of its instructions is in the data, which has "
            f"{episodes[0].instruction!r}. Copy that text into the instruction column."
        )
    return Wordings(wordings)


def read_wordings(path: Path) -> list[Wording]:
    wordings = []
    for row in read_rows(path, "wording"):
        instruction, text = row.text("instruction"), row.text("wording")
        if instruction is None or text is None:
            raise UserError(f"{row.where}: fill in both the instruction and the wording.")
        use = row.choice("split", _USES, "train or test") or "train"
        wordings.append(Wording(instruction, text, (row.text("type") or "other").lower(), use))
    return wordings
