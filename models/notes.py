"""The caveats of a grade. Each is a sentence for a person, with a kind that a program can test."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any


class NoteKind(StrEnum):
    NO_VERDICT = "no verdict"
    BROKEN_PICTURES = "broken pictures"
    STRAY_FRAMES = "stray frames"
    STILL = "nothing moves"
    UNFAMILIAR_SCENE = "unfamiliar scene"
    UNFAMILIAR_TASK = "unfamiliar task"
    UNFAMILIAR_MOTION = "outside training"
    FEW_EXAMPLES = "too few examples"
    LONG_HISTORY = "long history"
    UNVALIDATED = "unvalidated"
    UNTUNED = "untuned"
    NO_INSTRUCTION = "not tied to the task"
    ADAPTED = "adapted"
    BROKEN_ANSWERS = "left out"
    NO_JOINTS = "graded from video"
    NOT_TAUGHT = "not given"
    NO_WRITTEN_GRADE = "no written grade"
    CONTRADICTED = "contradicted"
    GENERATED_REASONING = "generated reasoning"
    SHORTCUT = "shortcut"
    OTHER = "note"  # plain text from a judge of the user's own


UNFAMILIAR = (NoteKind.UNFAMILIAR_SCENE, NoteKind.UNFAMILIAR_TASK, NoteKind.UNFAMILIAR_MOTION)


class Note(str):
    """Its text is "kind: detail". It is a `str`, so that notes can be printed and joined."""

    kind: NoteKind
    detail: str

    def __new__(cls, kind: NoteKind, detail: str) -> "Note":
        note = super().__new__(cls, detail if kind is NoteKind.OTHER else f"{kind}: {detail}")
        note.kind, note.detail = kind, detail
        return note

    def __getnewargs__(self) -> tuple[NoteKind, str]:  # type: ignore[override]
        return self.kind, self.detail

    @classmethod
    def __get_pydantic_core_schema__(cls, _: type, schema_of: Callable[[type], Any]) -> Any:
        """The server sends a note as its text."""
        return schema_of(str)

    @classmethod
    def from_text(cls, text: str) -> "Note":
        """The note that has this text, such as one that was stored or sent as JSON."""
        for kind in NoteKind:
            if kind is not NoteKind.OTHER and text.startswith(f"{kind}: "):
                return cls(kind, text.removeprefix(f"{kind}: "))
        return cls(NoteKind.OTHER, text)


def notes_by_kind(notes_of_episodes: Iterable[Iterable[Note]]) -> dict[NoteKind, list[Note]]:
    """For each kind, one note from each episode that has it. The list's length counts episodes."""
    by_kind = defaultdict(list)
    for notes in notes_of_episodes:
        for kind, note in {note.kind: note for note in notes}.items():
            by_kind[kind].append(note)
    return dict(by_kind)
