"""Another project's judge, by the scores that LeRobot stored for it."""

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.readers.lerobot.scores import ScoreFile
from densejudge.eval.scoring.ready_curves import (
    READY_CURVE_THRESHOLD,
    UNVALIDATED_NOTE,
    grade_of_ready_curve,
)
from densejudge.models.checkpoint import Calibration, JudgeCard
from densejudge.models.judge import Frames, Instruction, Judge
from densejudge.models.notes import Note
from densejudge.models.verdict import Grade


class StoredScores(Judge):
    """It can answer only for the episodes as they were scored, and for no other instruction."""

    kind, native, sees_frames = "scores", "progress", False

    def __init__(self, scores: ScoreFile) -> None:
        self.scores = scores
        self.card = JudgeCard(
            kind=self.kind,
            settings={"model": scores.signal},
            cameras=[],
            calibration=Calibration(success_threshold=READY_CURVE_THRESHOLD),
        )

    def progress(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> FloatArray:
        return self.scores.curve(episode)[episode.resolve(frames)]

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        return grade_of_ready_curve(self.progress(episode))

    @property
    def success_threshold(self) -> float:
        return READY_CURVE_THRESHOLD

    def calibration_notes(self) -> list[Note]:
        return [UNVALIDATED_NOTE]

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(episode.cameras[0],) * 2]
