"""What `score` and `curate` say about their verdicts as a whole."""

from collections import Counter
from collections.abc import Sequence

from densejudge.models.notes import NoteKind, notes_by_kind
from densejudge.models.verdict import Grade

# A missing verdict is explained by itself, and these commands show no score to call adapted.
UNSHOWN_NOTES = (NoteKind.NO_VERDICT, NoteKind.ADAPTED)


def withheld_lines(grades: Sequence[Grade]) -> list[str]:
    """For each reason that verdicts are missing: how many, why, and the next step."""
    reasons = Counter(why_no_verdict(grade) for grade in grades if grade.success is None)
    return [f"No verdict on {count}: {reason}." for reason, count in reasons.most_common()]


def why_no_verdict(grade: Grade) -> str:
    if grade.withheld:
        return grade.withheld.sentence
    return "The judge's answer could not be read. Label the episode"


def note_lines(grades: Sequence[Grade]) -> list[str]:
    return [
        f"Note, on {len(notes)} of {len(grades)}: {notes[0]}."
        for kind, notes in notes_by_kind(grade.notes for grade in grades).items()
        if kind not in UNSHOWN_NOTES
    ]
