"""All of an untuned judge but the way in which its model is reached."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.special import expit

from densejudge.data_prep.episodes.causes import KNOWN_CAUSES
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.models.batched import BatchedJudge, Request
from densejudge.models.checkpoint import JudgeCard, Training
from densejudge.models.frames import prefetched
from densejudge.models.grader.inputs import GraderInput
from densejudge.models.grader.tiles import tiled_frames
from densejudge.models.grader.verdict import FIELDS, Verdict
from densejudge.models.judge import Frames, Instruction, Readings
from densejudge.models.notes import Note, NoteKind
from densejudge.models.progress.readings import grade_of_readings
from densejudge.models.prompted.questions import earlier_frames, grading_summary
from densejudge.models.reasoner.answer import Broken
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.models.verdict import Grade

SETTINGS = {
    "lora_rank": 0,
    "inputs": "paper",
    "reasoning_tag": "auto",
    "image_size": 256,
    "key_frames": 4,
    "max_completion_length": 128,
}
_NO_READING = Readings(*np.full((3, 1), np.nan))

Completion = Readings | Broken  # the answer to whether the task is complete, at one frame


def reading_of(p_yes: float) -> Readings:
    return Readings(*np.array([[p_yes], [np.sqrt(p_yes * (1 - p_yes))], [p_yes]]))


class UntunedJudge(BatchedJudge[ReasonerSettings, Completion]):
    """A subclass implements `answer` and `write_verdicts`."""

    kind, native = "prompted", "progress"
    settings_class = ReasonerSettings

    @classmethod
    def card_for(cls, model: str | Path, **changes: object) -> JudgeCard:
        settings = ReasonerSettings.checked({"model": str(model), **SETTINGS, **changes})
        training = Training(taught=list(FIELDS), causes=list(KNOWN_CAUSES))
        return JudgeCard(
            kind=cls.kind, settings=settings.model_dump(), cameras=[], training=training
        )

    @abstractmethod
    def write_verdicts(self, inputs: Iterable[GraderInput]) -> list[Verdict]:
        """The model's answer to AutoEval-P's question. The inputs are decoded as they are taken."""

    @property
    def is_potential(self) -> bool:
        return False

    def frames_seen(self, frame: int) -> list[int]:
        tiled = tiled_frames(frame, self.settings.key_frames, self.settings.tile_size)
        return [*earlier_frames(frame), *tiled]

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(camera, camera) for camera in episode.cameras[: self.settings.max_cameras]]

    def calibration_notes(self) -> list[Note]:
        return [Note(NoteKind.UNTUNED, "this is the model alone, with no training or calibration")]

    def read_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[Readings]:
        return [
            Readings.mean(map(_joined, by_wording))
            for by_wording in self.ask(episodes, frames, instruction)
        ]

    def progress_from(self, answers: Sequence[Completion]) -> FloatArray:
        return _joined(answers).progress

    def grade_from(self, episode: Episode, answers: Sequence[Completion]) -> Grade:
        notes = self.calibration_notes()
        whole = [answer for answer in answers if isinstance(answer, Readings)]
        broken = [answer for answer in answers if isinstance(answer, Broken)]
        if not whole:
            return Grade(error=f"the answer is broken: {broken[0].cause}", notes=tuple(notes))
        if broken:
            detail = f"{len(broken)} of the {len(answers)} wordings got a broken answer"
            notes.append(Note(NoteKind.BROKEN_ANSWERS, detail))
        return grade_of_readings(whole, self.success_threshold, notes)

    def success_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        return super().grade_many(episodes, instruction)

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        """The model also writes a score, a source, a cause and its reasoning."""
        with self.reusing_answers():
            grades = self.success_many(episodes, instruction)
            requests = [  # one for each wording
                [] if grade.error else [r for [r] in self._requests(e, [len(e) - 1], instruction)]
                for e, grade in zip(episodes, grades, strict=True)
            ]
        verdicts = iter(self.write_verdicts(self._grader_inputs(filter(None, requests))))
        return [
            _with_written_answers(grade, [next(verdicts) for _ in asked]) if asked else grade
            for grade, asked in zip(grades, requests, strict=True)
        ]

    def _grader_inputs(self, by_episode: Iterable[list[Request]]) -> Iterator[GraderInput]:
        def inputs(requests: list[Request]) -> list[GraderInput]:
            episode, last, _ = requests[0]
            cut = episode if last == len(episode) - 1 else episode.select(range(last + 1))
            summary = grading_summary(cut, self.settings, self.image_size)
            return [(summary, request.instruction) for request in requests]

        for of_episode in prefetched(inputs, by_episode):
            yield from of_episode


def _joined(answers: Sequence[Completion]) -> Readings:
    return Readings.joined(_NO_READING if isinstance(one, Broken) else one for one in answers)


def _with_written_answers(grade: Grade, written: Sequence[Verdict]) -> Grade:
    """The verdict stays that of the question whether the task is complete."""
    if not (whole := [verdict for verdict in written if verdict.error is None]):
        note = Note(NoteKind.NO_WRITTEN_GRADE, str(written[0].error))
        return replace(grade, notes=(*grade.notes, note))
    notes = [note for note in grade.notes if note.kind is not NoteKind.ADAPTED]
    agreeing = [v for v in whole if (v.success_logit > 0) == grade.reaches_threshold]
    if not agreeing:
        notes.append(Note(NoteKind.CONTRADICTED, "its written answer has the other outcome"))
    shown = (agreeing or whole)[0]
    p_teleop = fmean(expit(verdict.teleop_logit) for verdict in whole)
    return replace(
        grade,
        score=fmean(verdict.score for verdict in whole),
        source="teleop" if p_teleop >= 0.5 else "policy",
        p_teleop=p_teleop,
        reasoning=shown.reasoning,
        cause=None if grade.reaches_threshold else shown.cause,
        notes=tuple(notes),
    )
