"""A grade, and the one rule that decides whether it holds a verdict.

People act on a verdict and skim its notes. So a judge that has no grounds gives none: `success` is
None, `withheld` says why, and `p_success` is still there.
"""

from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from math import isnan
from typing import Any

from densejudge.data_prep.episodes.episode import Source
from densejudge.models.notes import Note, NoteKind
from densejudge.models.success import is_success


class Withheld(StrEnum):
    """Why a judge gives no verdict. Where several reasons hold, the first is given."""

    BROKEN_PICTURES = "broken_pictures"
    TOO_FEW_EXAMPLES = "too_few_examples"
    UNFAMILIAR_SCENE = "unfamiliar_scene"
    FAILS_OWN_SUCCESSES = "fails_own_successes"
    UNKNOWN_INSTRUCTION = "unknown_instruction"

    @property
    def sentence(self) -> str:
        """The reason in words, and the next step."""
        return _SENTENCES[self]


_SENTENCES = {
    Withheld.BROKEN_PICTURES: (
        "The pictures at the end cannot show the outcome. Check the camera, choose another with "
        "--cameras, or label the episode"
    ),
    Withheld.TOO_FEW_EXAMPLES: (
        "The judge has too few examples of this task. Record or label more of them"
    ),
    Withheld.UNFAMILIAR_SCENE: (
        "The judge's threshold was never set on episodes like this one. Train a judge on this "
        "scene with `densejudge train few_shot`, label some episodes in an audit, or give "
        "--success_threshold"
    ),
    Withheld.FAILS_OWN_SUCCESSES: (
        "The judge fails too many of its own held-out successes. Train it on more episodes, label "
        "some episodes in an audit, or give --success_threshold"
    ),
    Withheld.UNKNOWN_INSTRUCTION: (
        "The instruction is none that the judge knows. Give one of its own as --instruction, or "
        "train it on this task"
    ),
}


@dataclass(frozen=True, kw_only=True)
class Grade:
    """A judge's answer on a whole episode. What the judge does not give is None."""

    score: float | None = None  # from 1 to 10
    success: bool | None = None  # the verdict
    withheld: Withheld | None = None  # why there is a p_success but no verdict
    p_success: float | None = None
    success_threshold: float | None = None  # which p_success must reach
    source: Source | None = None
    p_teleop: float | None = None
    reasoning: str | None = None
    cause: str | None = None  # why it failed, if the judge was trained to say so
    familiar: bool | None = None  # False: unlike the training data. None: the judge cannot tell
    notes: tuple[Note, ...] = ()  # caveats
    error: str | None = None  # why the judge's answer could not be read

    def __post_init__(self) -> None:
        # JSON, and a judge of the user's own, give these two as plain text.
        notes = tuple(n if isinstance(n, Note) else Note.from_text(n) for n in self.notes)
        object.__setattr__(self, "notes", notes)
        object.__setattr__(self, "withheld", self.withheld and Withheld(self.withheld))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Grade":
        """Keys that a later version added are passed over."""
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def reaches_threshold(self) -> bool | None:
        """What the threshold alone says, earned or not. A scorecard measures this."""
        if self.p_success is None or self.success_threshold is None:
            return self.success
        return is_success(self.p_success, self.success_threshold)

    def has_note(self, kind: NoteKind) -> bool:
        return any(note.kind is kind for note in self.notes)

    def at_threshold(self, threshold: float) -> "Grade":
        """The grade under a threshold that the user gave, or that was fitted to their labels."""
        if self.p_success is None:
            return self
        broken = self.withheld if self.withheld is Withheld.BROKEN_PICTURES else None
        return decide(replace(self, success_threshold=threshold), broken)


def decide(grade: Grade, lacking: Withheld | None) -> Grade:
    """The grade with its verdict. `lacking` is the first reason that the judge has to give none."""
    if grade.p_success is None:
        return grade
    if isnan(grade.p_success):
        return replace(grade, success=None, p_success=None, error="its chance of success is NaN")
    notes = tuple(note for note in grade.notes if note.kind is not NoteKind.NO_VERDICT)
    if grade.has_note(NoteKind.STILL) and lacking is not Withheld.BROKEN_PICTURES:
        # It takes no judge to see that a robot which never moves has failed.
        return replace(grade, success=False, withheld=None, notes=notes)
    if lacking is None:
        return replace(grade, success=grade.reaches_threshold, withheld=None, notes=notes)
    reason = Note(NoteKind.NO_VERDICT, lacking.sentence)
    return replace(grade, success=None, withheld=lacking, notes=(reason, *notes))
