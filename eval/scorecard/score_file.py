"""Another project's judge, by the scores that LeRobot stored for it."""

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.readers.lerobot.scores import ScoreFile
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.judge import Frames, Grade, Instruction, Judge
from densejudge.models.success import is_success


class StoredScores(Judge):
    """It can answer only for the episodes as they were scored, and for no other instruction."""

    kind, native, sees_frames = "scores", "progress", False

    def __init__(self, scores: ScoreFile) -> None:
        self.scores = scores
        self.card = JudgeCard(kind=self.kind, settings={"model": scores.signal}, cameras=[])

    def progress(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> FloatArray:
        return self.scores.curve(episode)[episode.resolve(frames)]

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        last = float(self.progress(episode)[-1])
        score = LOWEST_SCORE + (HIGHEST_SCORE - LOWEST_SCORE) * last
        return Grade(score=score, success=is_success(last, self.success_threshold), p_success=last)

    def calibration_notes(self) -> list[str]:
        return ["unvalidated: it is a last progress of 0.5 or more, so go by the AUC"]

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(episode.cameras[0],) * 2]
