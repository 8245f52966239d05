"""A trained judge implements one method, `answer`, from many requests to many answers.

Single calls, `progress_many`, `grade_many`, scorecards and audits all go through it.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from cachetools import LRUCache

from densejudge.data_prep.episodes.cameras import match_cameras
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.pictures import Pictures
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.loading import load_backbone
from densejudge.models.checkpoint import JudgeCard, load_weights
from densejudge.models.familiarity import scene_embeddings
from densejudge.models.frames import FrameLoader
from densejudge.models.grounds import lacking_grounds, with_pictures
from densejudge.models.hardware import Runtime
from densejudge.models.judge import (
    UNNAMED_TASK,
    Frames,
    Instruction,
    Judge,
    wordings_for,
    zip_frames,
)
from densejudge.models.notes import Note, NoteKind
from densejudge.models.settings import BackboneSettings, ImageSettings
from densejudge.models.success import MIN_EPISODES_OF_EACH_OUTCOME
from densejudge.models.track_record import TrackRecord
from densejudge.models.verdict import Grade, decide

SettingsT = TypeVar("SettingsT", bound=ImageSettings)
AnswerT = TypeVar("AnswerT")
T = TypeVar("T")

_SCENES_AT_ONCE = 12
_PICTURES_KEPT = 64  # episodes; a few batches
_NO_ROUTE_NOTE = Note(NoteKind.UNFAMILIAR_TASK, "the instruction means none that it was trained on")


class Request(NamedTuple):
    """Asks how an episode stands at one frame, under one instruction."""

    episode: Episode
    frame: int  # from 0
    instruction: str


class BatchedJudge(Judge, Generic[SettingsT, AnswerT]):
    settings_class: ClassVar[type[ImageSettings]]
    settings: SettingsT
    track_record = TrackRecord()  # `load_judge` reads it from the checkpoint's scorecard
    given_threshold: float | None = None  # the user's, which overrules the judge's own

    # These two are kept only inside `reusing_answers`.
    _known: dict[Request, AnswerT] | None = None
    _pictures: LRUCache[Episode, Pictures] | None = None

    def __init__(self, card: JudgeCard, runtime: Runtime) -> None:
        """A judge with untrained weights. `load_stored` gives it a checkpoint's."""
        self.card = card
        self.load_model(runtime)

    @abstractmethod
    def load_model(self, runtime: Runtime) -> None:
        """Set `settings` and `model` from the card."""

    def load_stored(self, folder: Path) -> None:
        load_weights(folder, self.model)

    def open_backbone(self, settings: BackboneSettings, runtime: Runtime) -> Backbone:
        """Load a backbone, and record in the card exactly which weights it has."""
        backbone = load_backbone(settings, runtime)
        self.use_settings(backbone.settings)
        return backbone

    def use_settings(self, settings: ImageSettings) -> None:
        self.settings = settings  # type: ignore[assignment]
        self.card = self.card.model_copy(update={"settings": settings.model_dump()})

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> list[AnswerT]:
        """The model's uncalibrated answer to each request. None depends on the others."""

    @abstractmethod
    def progress_from(self, answers: Sequence[AnswerT]) -> FloatArray:
        """The progress that each answer gives, or NaN if it is broken."""

    @abstractmethod
    def grade_from(self, episode: Episode, answers: Sequence[AnswerT]) -> Grade:
        """The grade from the answers at the last frame, one for each wording. It has no verdict."""

    @abstractmethod
    def frames_seen(self, frame: int) -> list[int]:
        """The frames whose images it takes to judge an episode at this frame, or to grade it."""

    def require_progress(self) -> None:
        """Raise a user's error if this judge cannot give progress."""

    def unfamiliar_motion(self, episode: Episode) -> list[Note]:
        """For a judge that reads joints, the ways in which they are unlike those of training."""
        return []

    @property
    def success_threshold(self) -> float:
        given = self.given_threshold
        return self.card.calibration.success_threshold if given is None else given

    @property
    def image_size(self) -> int:
        """The side to which frames are resized."""
        return self.model.pretrained.image_size

    @property
    def patience(self) -> float:
        return self.card.calibration.patience or super().patience

    @property
    def reads_instruction(self) -> bool:
        return self.card.reads_instruction

    def calibration_notes(self) -> list[Note]:
        calibration = self.card.calibration
        if calibration.validated or self.given_threshold is not None:
            return []
        detail = (
            f"the threshold was calibrated on {calibration.real_failures} real failure(s) and "
            f"{calibration.successes} success(es), and needs {MIN_EPISODES_OF_EACH_OUTCOME} of each"
        )
        return [Note(NoteKind.UNVALIDATED, detail)]

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        origin = episode.origin
        return match_cameras(
            self.card.cameras, episode.cameras, chosen=origin.cameras_chosen, where=origin.path
        )

    def pictures_of(self, episode: Episode) -> Pictures:
        kept = {} if self._pictures is None else self._pictures
        if episode not in kept:
            kept[episode] = Pictures(episode, self.cameras_for(episode)[0][1])
        return kept[episode]

    def progress_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[FloatArray]:
        self.require_progress()
        curves = []
        for by_wording in self.ask(episodes, frames, instruction):
            values = np.ma.masked_invalid(list(map(self.progress_from, by_wording)))
            curves.append(values.mean(axis=0).filled(np.nan))  # over the answers that are whole
        return curves

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        episodes = [episode for episode, _ in zip_frames(episodes, None)]
        with self.reusing_answers():
            answers = self.ask_at_end(episodes, [instruction] * len(episodes))
            return self.grades_from(episodes, answers, instruction)

    def grades_from(
        self,
        episodes: Sequence[Episode],
        answers: Sequence[Sequence[AnswerT]],
        instruction: Instruction,
    ) -> list[Grade]:
        """Each episode's grade, with a verdict if the judge has grounds for one."""
        pictures = list(map(self.pictures_of, episodes))
        judged = [found.trimmed for found in pictures]
        familiarity, grades = self.card.familiarity, []
        for episode, found, answered, unfamiliar in zip(
            judged, pictures, answers, self._unfamiliar(judged, instruction), strict=True
        ):
            grade = self.grade_from(episode, answered)
            familiar = False if unfamiliar else (None if familiarity is None else True)
            grade = replace(grade, familiar=familiar, notes=(*unfamiliar, *grade.notes))
            lacking = None
            if familiarity is not None and self.given_threshold is None:
                lacking = lacking_grounds(grade, self.track_record, familiarity.has_own_scenes)
            grades.append(with_pictures(decide(grade, lacking), found))
        return grades

    def _unfamiliar(
        self, episodes: Sequence[Episode], instruction: Instruction
    ) -> list[list[Note]]:
        """For each episode, the ways in which it is known to be unlike the training data."""
        found = list(map(self.unfamiliar_motion, episodes))
        if (familiarity := self.card.familiarity) is None:
            return found
        for notes, episode, scene in zip(found, episodes, self.scenes(episodes), strict=True):
            of_task = self.task_notes(wordings_for(episode, instruction))
            notes[:0] = [*familiarity.scene_notes(scene), *of_task]
        return found

    def task_notes(self, wordings: Sequence[str]) -> list[Note]:
        """A note if the task with these wordings is not one that the judge knows."""
        if (familiarity := self.card.familiarity) is None or list(wordings) == [UNNAMED_TASK]:
            return []
        # A judge that reads no instruction still has tasks of its own, if it has scenes of its own.
        if not (self.reads_instruction or familiarity.has_own_scenes):
            return []
        if (known := self.card.instructions) is None:
            return familiarity.task_notes(wordings, self.card.training.wordings)
        # The checkpoint that it went on from may have only hashes of its instructions.
        hashed = self.card.training.wordings
        is_known = all(known.route(text) or text_hash(text) in hashed for text in wordings)
        return [] if is_known else [_NO_ROUTE_NOTE]

    def routed(self, wordings: Sequence[str]) -> list[str]:
        """What the network is shown: for each text, the trained instruction that it means."""
        known = self.card.instructions
        return [(known and known.route(text)) or text for text in wordings]

    def without_routing(self) -> Judge | None:
        if self.card.instructions is None or self.card.tasks:
            return None
        view = copy(self)
        view.card = self.card.model_copy(update={"instructions": None})
        return view

    def scenes(
        self, episodes: Sequence[Episode], loader: FrameLoader | None = None
    ) -> list[FloatArray]:
        """An embedding of each episode's start image."""
        pretrained = self.model.eval().pretrained
        loader = loader or FrameLoader(pretrained.image_size)
        embeddings: list[FloatArray] = []
        for start in range(0, len(episodes), _SCENES_AT_ONCE):
            batch = episodes[start : start + _SCENES_AT_ONCE]
            images = [loader.load(e, self.cameras_for(e)[0][1], [0])[0] for e in batch]
            embeddings.extend(scene_embeddings(pretrained, images))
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
            self._requests(episode, episode.resolve(asked), instruction)
            for episode, asked in zip_frames(episodes, frames)
        ]
        answers = self.answer_once([r for rows in requests for row in rows for r in row])
        return [[[answers[request] for request in row] for row in rows] for rows in requests]

    def ask_at_end(
        self, episodes: Sequence[Episode], instructions: Sequence[Instruction]
    ) -> list[list[AnswerT]]:
        """The answers at the last frame, by episode and then by wording."""
        requests = [
            [request for [request] in self._requests(episode, [len(episode) - 1], instruction)]
            for episode, instruction in zip(episodes, instructions, strict=True)
        ]
        answers = self.answer_once([request for row in requests for request in row])
        return [[answers[request] for request in row] for row in requests]

    def _requests(
        self, episode: Episode, frames: Sequence[int], instruction: Instruction
    ) -> list[list[Request]]:
        """By wording and frame. A frame that shows nothing is judged as the last that did."""
        wordings = self.routed(wordings_for(episode, instruction))
        pictures = self.pictures_of(episode)
        shown = pictures.shown(frames)
        return [[Request(pictures.trimmed, frame, text) for frame in shown] for text in wordings]

    @contextmanager
    def reusing_answers(self) -> Iterator[None]:
        if self._known is not None:
            yield
            return
        self._known, self._pictures = {}, LRUCache(_PICTURES_KEPT)
        try:
            yield
        finally:
            self._known = self._pictures = None

    def answer_once(self, requests: Sequence[Request]) -> dict[Request, AnswerT]:
        """Answer the requests, except those that `reusing_answers` has kept."""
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
