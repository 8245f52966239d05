"""A trained judge implements one method, `answer`, from many requests to many answers.

Single calls, `progress_many`, `grade_many`, scorecards and audits all go through it.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.loading import load_backbone
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.familiarity import scene_embeddings
from densejudge.models.frames import FrameLoader
from densejudge.models.hardware import Runtime
from densejudge.models.judge import Frames, Grade, Instruction, Judge, wordings_for, zip_frames
from densejudge.models.readout import JudgeModel
from densejudge.models.settings import BackboneSettings

SettingsT = TypeVar("SettingsT", bound=BackboneSettings)
AnswerT = TypeVar("AnswerT")
T = TypeVar("T")

_SCENES_AT_ONCE = 12


class Request(NamedTuple):
    """Asks how an episode stands at one frame, under one instruction."""

    episode: Episode
    frame: int  # from 0
    instruction: str


class BatchedJudge(Judge, Generic[SettingsT, AnswerT]):
    settings_class: ClassVar[type[BackboneSettings]]
    settings: SettingsT

    def __init__(self, card: JudgeCard, runtime: Runtime) -> None:
        """A judge with untrained weights. `load_weights` gives it a checkpoint's."""
        self.card = card
        self._known: dict[Request, AnswerT] | None = None  # inside `reusing_answers`
        self.load_model(runtime)

    def load_model(self, runtime: Runtime) -> None:
        settings = self.settings_class.checked(self.card.settings)
        backbone = load_backbone(settings, runtime)
        self.use_settings(backbone.settings)
        self.model = self.build_model(backbone).eval()
        if runtime.load_weights:
            for head in filter(lambda module: module is not backbone, self.model.children()):
                head.to(runtime.device)

    def use_settings(self, settings: BackboneSettings) -> None:
        self.settings = settings  # type: ignore[assignment]
        self.card = self.card.model_copy(update={"settings": settings.model_dump()})

    @abstractmethod
    def build_model(self, backbone: Backbone) -> JudgeModel: ...

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> list[AnswerT]:
        """The model's uncalibrated answer to each request. None depends on the others."""

    @abstractmethod
    def progress_from(self, answers: Sequence[AnswerT]) -> FloatArray:
        """The progress that each answer gives, or NaN if it is broken."""

    @abstractmethod
    def grade_from(self, episode: Episode, answers: Sequence[AnswerT]) -> Grade:
        """The grade that the answers at an episode's last frame give, one for each wording."""

    @abstractmethod
    def frames_seen(self, frame: int) -> list[int]:
        """The frames whose images it takes to judge an episode at this frame, or to grade it."""

    def require_progress(self) -> None:
        """Raise a user's error if this judge cannot give progress."""

    def progress_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[FloatArray]:
        self.require_progress()
        curves = []
        for by_wording in self.ask(episodes, frames, instruction):
            values = np.ma.masked_invalid([self.progress_from(own) for own in by_wording])
            curves.append(values.mean(axis=0).filled(np.nan))  # over the answers that are whole
        return curves

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        episodes = [episode for episode, _ in zip_frames(episodes, None)]
        answers = self.ask_at_end(episodes, [instruction] * len(episodes))
        return self.grades_from(episodes, answers, instruction)

    def grades_from(
        self,
        episodes: Sequence[Episode],
        answers: Sequence[Sequence[AnswerT]],
        instruction: Instruction,
    ) -> list[Grade]:
        grades = list(map(self.grade_from, episodes, answers))
        if self.card.familiarity is None:
            return grades
        return [
            replace(grade, familiar=not notes, notes=(*notes, *grade.notes))
            for grade, notes in zip(grades, self.unfamiliar(episodes, instruction), strict=True)
        ]

    def unfamiliar(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[list[str]]:
        """For each episode, the ways in which it is known to be unlike the training data."""
        if (familiarity := self.card.familiarity) is None:
            return [[] for _ in episodes]
        reads = not self.card.settings.get("comparison_only")  # or no task is new to it
        return [
            familiarity.notes(scene, wordings_for(episode, instruction) if reads else [])
            for episode, scene in zip(episodes, self.scenes(episodes), strict=True)
        ]

    def scenes(
        self, episodes: Sequence[Episode], loader: FrameLoader | None = None
    ) -> list[FloatArray]:
        """An embedding of each episode's start image."""
        backbone = self.model.eval().backbone
        loader = loader or FrameLoader(backbone.image_size)
        embeddings: list[FloatArray] = []
        for start in range(0, len(episodes), _SCENES_AT_ONCE):
            batch = episodes[start : start + _SCENES_AT_ONCE]
            images = [loader.load(e, self.cameras_for(e)[0][1], [0])[0] for e in batch]
            embeddings.extend(scene_embeddings(backbone, images))
        return embeddings

    def final_progress_many(
        self, episodes: Sequence[Episode], instructions: Sequence[Sequence[str]]
    ) -> list[FloatArray]:
        self.require_progress()
        return list(map(self.progress_from, self.ask_at_end(episodes, instructions)))

    def progress(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> FloatArray:
        return self.progress_many([episode], [frames], instruction)[0]

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        return self.grade_many([episode], instruction)[0]

    def final_progress(self, episode: Episode, instructions: Sequence[str]) -> FloatArray:
        return self.final_progress_many([episode], [instructions])[0]

    def ask(
        self, episodes: Sequence[Episode], frames: Sequence[Frames] | None, instruction: Instruction
    ) -> list[list[list[AnswerT]]]:
        """The answers by episode, then by wording, then by frame."""
        requests = [
            [
                [Request(episode, frame, wording) for frame in episode.resolve(own)]
                for wording in wordings_for(episode, instruction)
            ]
            for episode, own in zip_frames(episodes, frames)
        ]
        answers = self.answer_once([r for rows in requests for row in rows for r in row])
        return [[[answers[request] for request in row] for row in rows] for rows in requests]

    def ask_at_end(
        self, episodes: Sequence[Episode], instructions: Sequence[Instruction]
    ) -> list[list[AnswerT]]:
        """The answers at the last frame, by episode and then by wording."""
        requests = [
            [Request(episode, len(episode) - 1, text) for text in wordings_for(episode, own)]
            for episode, own in zip(episodes, instructions, strict=True)
        ]
        answers = self.answer_once([request for row in requests for request in row])
        return [[answers[request] for request in row] for row in requests]

    @contextmanager
    def reusing_answers(self) -> Iterator[None]:
        outer, self._known = self._known, self._known or {}
        try:
            yield
        finally:
            self._known = outer

    def answer_once(self, requests: Sequence[Request]) -> dict[Request, AnswerT]:
        """Answer the requests, but for those that `reusing_answers` has kept."""
        known = {} if self._known is None else self._known
        if new := [request for request in dict.fromkeys(requests) if request not in known]:
            self.model.eval()
            with torch.no_grad():
                known.update(zip(new, self.answer(new), strict=True))
        return known


def in_batches(costs: Iterable[tuple[T, int]], budget: int) -> Iterator[list[T]]:
    """Group (item, cost) in order. A batch has one item, or else costs at most `budget`."""
    batch: list[T] = []
    spent = 0
    for item, cost in costs:
        if batch and spent + cost > budget:
            yield batch
            batch, spent = [], 0
        batch.append(item)
        spent += cost
    if batch:
        yield batch
