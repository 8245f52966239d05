"""What the judges of progress share: a reading for each frame, and a grade made from the last."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.batched import BatchedJudge, Request, SettingsT
from densejudge.models.judge import Frames, Instruction, Readings
from densejudge.models.notes import Note, NoteKind
from densejudge.models.verdict import Grade

ADAPTED_SCORE_NOTE = Note(NoteKind.ADAPTED, "the score is 1 + 9 × the last frame's progress")
_FRAMES_DECODED_AT_ONCE = 48


class Reading(NamedTuple):
    """The answer for one state."""

    progress: float
    spread: float  # the standard deviation of progress: the judge's uncertainty
    p_success: float  # if the episode ended at this frame

    @classmethod
    def of(cls, readings: Readings) -> "Reading":
        """The last of them."""
        return cls(*(float(values[-1]) for values in vars(readings).values()))


class ProgressJudge(BatchedJudge[SettingsT, Reading]):
    native = "progress"

    def read_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[Readings]:
        return [
            Readings(*np.reshape(by_wording, (len(by_wording), -1, 3)).mean(axis=0).T)
            for by_wording in self.ask(episodes, frames, instruction)
        ]

    def progress_from(self, answers: Sequence[Reading]) -> FloatArray:
        return np.array([reading.progress for reading in answers])

    def grade_from(self, episode: Episode, answers: Sequence[Reading]) -> Grade:
        progress, _, p_success = np.mean(answers, axis=0).tolist()
        return Grade(
            score=LOWEST_SCORE + (HIGHEST_SCORE - LOWEST_SCORE) * progress,
            p_success=p_success,
            success_threshold=self.success_threshold,
            notes=(ADAPTED_SCORE_NOTE, *self.calibration_notes()),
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
