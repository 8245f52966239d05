"""What the judges of progress share: a reading for each frame, and a grade made from the last."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.batched import BatchedJudge, Request, SettingsT
from densejudge.models.judge import Frames, Instruction, Readings
from densejudge.models.notes import Note, NoteKind
from densejudge.models.verdict import Grade

ADAPTED_SCORE_NOTE = Note(NoteKind.ADAPTED, "the score is 1 + 9 × the last frame's progress")
_FRAMES_DECODED_AT_ONCE = 48


class ProgressJudge(BatchedJudge[SettingsT, Readings]):
    """Its answer to a request is the `Readings` of that one frame."""

    native = "progress"

    def read_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[Readings]:
        return [
            Readings.mean(map(Readings.joined, by_wording))
            for by_wording in self.ask(episodes, frames, instruction)
        ]

    def progress_from(self, answers: Sequence[Readings]) -> FloatArray:
        return Readings.joined(answers).progress

    def grade_from(self, episode: Episode, answers: Sequence[Readings]) -> Grade:
        return grade_of_readings(answers, self.success_threshold, self.calibration_notes())


def grade_of_readings(at_end: Sequence[Readings], threshold: float, notes: Sequence[Note]) -> Grade:
    """From the last frame's readings, one for each wording."""
    last = Readings.mean(at_end)
    return Grade(
        score=LOWEST_SCORE + (HIGHEST_SCORE - LOWEST_SCORE) * last.progress.item(),
        p_success=last.p_success.item(),
        success_threshold=threshold,
        notes=(ADAPTED_SCORE_NOTE, *notes),
    )


def grouped_by_episode(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Groups of requests on one episode, with few enough frames to decode at once."""
    grouped: dict[Episode, dict[int, list[Request]]] = defaultdict(lambda: defaultdict(list))
    for request in requests:
        grouped[request.episode][request.frame].append(request)
    for by_frame in grouped.values():
        frames = sorted(by_frame)
        for start in range(0, len(frames), _FRAMES_DECODED_AT_ONCE):
            part = frames[start : start + _FRAMES_DECODED_AT_ONCE]
            yield [request for frame in part for request in by_frame[frame]]
