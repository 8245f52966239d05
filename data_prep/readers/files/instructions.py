"""Find the instruction of a recording that holds none: in a file beside it, or in a name."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.episode import Use, Wording
from densejudge.data_prep.readers.naming.names import is_generic
from densejudge.data_prep.readers.naming.task_names import instruction_in_name
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.text import read_json, read_text

INSTRUCTION_FILE = "task_instruction.json"
_BRIDGE_FILE = "lang.txt"
# These are written to hold the instruction of all the recordings in their folder, or below it.
INSTRUCTION_FILES = (
    *(INSTRUCTION_FILE, _BRIDGE_FILE),
    *("instruction.txt", "instructions.txt", "language_instruction.txt", "task_instruction.txt"),
)
# These hold other things too, and may have the instruction under one of the keys below.
METADATA_FILES = ("metadata.json", "meta.json")
_METADATA_KEYS = ("instruction", "language_instruction", "task_instruction", "task_description")
_MAX_METADATA_BYTES = 1 << 20
_BRIDGE_CONFIDENCE = re.compile(r"confidence\s*:", re.IGNORECASE)


class InstructionFinder:
    """Gives instructions to the recordings of one dataset, and reads each file once."""

    def __init__(self, found: Found, root: Path) -> None:
        self.found, self.root = found, root
        self._texts_in = cache(_texts_in)
        self._noted: set[bool] = set()

    def fill_in(self, recording: Recording, place: Path, names: Sequence[str]) -> None:
        """Take a missing instruction from the nearest file, or else from the first of `names`.

        `place` is the recording's file or folder.
        """
        self.from_files(recording, place)
        self.from_names(recording, names)

    def folder_names(self, place: Path) -> list[str]:
        """The names of the dataset's folders that hold this file or folder, the nearest first."""
        return [folder.resolve().name for folder in self._folders(place)]

    def from_files(self, recording: Recording, place: Path) -> None:
        if recording.instruction or recording.fault:
            return
        try:
            texts = [] if place.is_dir() else _metadata_texts(place.with_suffix(".json"))
            folders = self._folders(place)
            texts = texts or next(filter(None, map(self._texts_in, folders)), [])
            if not texts and folders == [self.root]:  # the user gave one episode's own folder
                texts = self._texts_in(self.root.resolve().parent, (INSTRUCTION_FILE, _BRIDGE_FILE))
        except UserError as error:
            recording.fault = str(error)
            return
        if texts:
            set_instruction(recording, texts)

    def from_names(self, recording: Recording, names: Sequence[str]) -> None:
        if recording.instruction or recording.fault:
            return
        if instruction := next(filter(None, map(instruction_in_name, names)), ""):
            recording.instruction = instruction
            self._note_once(True, f"Names give the instructions, such as {instruction!r}.")
        elif names and any(map(str.isalpha, words(names[0]))) and not is_generic(names[0]):
            self._note_once(
                False, f"Names such as {names[0]!r} state no task, so they give no instruction."
            )

    def _folders(self, place: Path) -> list[Path]:
        folders = [place, *place.parents] if place.is_dir() else place.parents
        return [folder for folder in folders if folder.is_relative_to(self.root)]

    def _note_once(self, gave_instruction: bool, note: str) -> None:
        if gave_instruction not in self._noted:
            self._noted.add(gave_instruction)
            self.found.notes.append(note)


def set_instruction(
    recording: Recording, texts: Sequence[str], test_texts: Sequence[str] = ()
) -> None:
    """The first text is the instruction, and the others are its wordings."""
    instruction, *others = dict.fromkeys(texts)
    uses: dict[str, Use] = dict.fromkeys(others, "train")
    uses |= dict.fromkeys(test_texts, "test")
    recording.instruction = instruction
    recording.wordings = tuple(Wording(instruction, text, use=use) for text, use in uses.items())


def list_of_texts(value: object, where: Path) -> list[str]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise UserError(f'{where}: write it as a list of texts, such as ["clean the table"].')
    return [text.strip() for text in texts if text.strip()]


def _texts_in(
    folder: Path, names: Sequence[str] = (*INSTRUCTION_FILES, *METADATA_FILES)
) -> list[str]:
    """An instruction and its other wordings, from the first of these files that has one."""
    files = (folder / name for name in names)
    return next(filter(None, (_texts_of(file) for file in files if file.is_file())), [])


def _texts_of(path: Path) -> list[str]:
    if path.name in METADATA_FILES:
        return _metadata_texts(path)
    if path.name == INSTRUCTION_FILE:
        return list_of_texts(read_json(path), path)
    lines = list_of_texts(read_text(path).splitlines(), path)
    if path.name in (_BRIDGE_FILE, "instructions.txt"):  # a wording on each line
        return [line for line in lines if not _BRIDGE_CONFIDENCE.match(line)]
    return [" ".join(lines)] if lines else []


def _metadata_texts(path: Path) -> list[str]:
    """Empty unless it is a small JSON object with an instruction: it may be for another use."""
    try:
        is_small = path.stat().st_size <= _MAX_METADATA_BYTES
        values = json.loads(path.read_bytes()) if is_small else None
    except (OSError, ValueError, RecursionError):
        return []
    texts = [values.get(key) for key in _METADATA_KEYS] if isinstance(values, dict) else []
    return [text.strip() for text in texts if isinstance(text, str) and text.strip()][:1]
