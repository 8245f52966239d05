"""The verdict on a curve that another judge made: one from a score file, or from a manifest."""

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.eval.figures.opd import COMPLETE
from densejudge.models.notes import Note, NoteKind
from densejudge.models.verdict import Grade

READY_CURVE_THRESHOLD = COMPLETE
UNVALIDATED_NOTE = Note(
    NoteKind.UNVALIDATED,
    f"a success is a last progress of {READY_CURVE_THRESHOLD} or more, which a learned judge "
    "seldom reaches",
)


def grade_of_ready_curve(progress: FloatArray) -> Grade:
    """Such a curve has no chance of success, so its last progress stands in for one."""
    last = float(progress[-1])
    score = LOWEST_SCORE + (HIGHEST_SCORE - LOWEST_SCORE) * last
    grade = Grade(score=score, p_success=last, notes=(UNVALIDATED_NOTE,))
    return grade.at_threshold(READY_CURVE_THRESHOLD)
