"""The grounds that a verdict needs: pictures that show the outcome, and a judge that earned it."""

from dataclasses import replace

from densejudge.data_prep.episodes.pictures import Pictures
from densejudge.models.notes import Note, NoteKind
from densejudge.models.track_record import TrackRecord
from densejudge.models.verdict import Grade, Withheld, decide


def lacking_grounds(grade: Grade, record: TrackRecord, has_own_scenes: bool) -> Withheld | None:
    """Why a trained judge has not earned a verdict on this episode, or None if it has."""
    if grade.has_note(NoteKind.FEW_EXAMPLES):
        return Withheld.TOO_FEW_EXAMPLES
    was_tested_on_new_scenes = not has_own_scenes or record.unfamiliar_share > 0.5
    holds_on_new_scenes = record.is_good and was_tested_on_new_scenes and not record.is_simulated
    is_own_scene = has_own_scenes and not grade.has_note(NoteKind.UNFAMILIAR_SCENE)
    if not (is_own_scene or holds_on_new_scenes):
        return Withheld.UNFAMILIAR_SCENE
    if record.fails_own_successes:
        return Withheld.FAILS_OWN_SUCCESSES
    if grade.has_note(NoteKind.UNFAMILIAR_TASK):
        return Withheld.UNKNOWN_INSTRUCTION
    return None


def with_pictures(grade: Grade, pictures: Pictures) -> Grade:
    """The grade with what its episode's pictures show, which can overrule any judge's verdict."""
    notes = []
    if fault := pictures.describe_end_fault():
        notes.append(Note(NoteKind.BROKEN_PICTURES, fault))
    elif pictures.is_still:
        notes.append(Note(NoteKind.STILL, "no camera sees a change from the first frame on"))
    if stray := pictures.describe_stray_frames():
        notes.append(Note(NoteKind.STRAY_FRAMES, stray))
    if not notes:
        return grade
    grade = replace(grade, notes=(*notes, *grade.notes))
    return decide(grade, Withheld.BROKEN_PICTURES if fault else grade.withheld)
