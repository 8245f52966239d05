"""A judge that needs no training: an instruction-tuned model, read by its token probabilities.

It is shown the video up to a frame, and asked whether the task is complete. Progress is the
probability of "Yes" against "No". This follows TOPReward (arXiv 2602.19313), but an episode is not
scaled to [0, 1], since that would make a failure look complete.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import ceil, log2
from pathlib import Path

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.batched import Request, in_batches
from densejudge.models.checkpoint import JudgeCard, Training
from densejudge.models.frames import FrameLoader, prefetched
from densejudge.models.grader.domain import measure_domain
from densejudge.models.grader.inputs import Summariser
from densejudge.models.grader.verdict import FIELDS
from densejudge.models.hardware import Runtime
from densejudge.models.judge import Instruction, Readings
from densejudge.models.notes import Note, NoteKind
from densejudge.models.progress.readings import (
    ProgressJudge,
    grouped_by_episode,
)
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.models.verdict import Grade

MAX_EARLIER_FRAMES = 4
_BEFORE_FRAMES = "\nThat is a robot's task. These are frames of its attempt, in order."
_QUESTION = "\nHas the robot completed the task? Answer Yes or No."
_SETTINGS = {
    "lora_rank": 0,
    "inputs": "paper",
    "reasoning_tag": "auto",
    "image_size": 256,
    "key_frames": 4,
    "max_completion_length": 128,
}


def earlier_frames(frame: int) -> range:
    """The frames shown before this one, from the start.

    Their stride is a power of two, so an episode's requests share most of their images.
    """
    stride = 2 ** ceil(log2(max(frame / MAX_EARLIER_FRAMES, 1)))
    return range(0, max(frame, 1), stride)


class PromptedJudge(ProgressJudge[ReasonerSettings]):
    kind = "prompted"
    settings_class = ReasonerSettings
    model: ReasonerModel

    @classmethod
    def card_for(cls, model: str | Path) -> JudgeCard:
        settings = ReasonerSettings.checked({"model": str(model), **_SETTINGS}).model_dump()
        training = Training(taught=list(FIELDS))
        return JudgeCard(kind=cls.kind, settings=settings, cameras=[], training=training)

    def load_model(self, runtime: Runtime) -> None:
        backbone = self.open_backbone(ReasonerSettings.checked(self.card.settings), runtime)
        self.model = ReasonerModel(backbone, self.settings, FIELDS).with_heads_on_device().eval()

    def answer(self, requests: Sequence[Request]) -> list[Readings]:
        backbone, (yes, no) = self.model.backbone, self._answer_ids
        asked = chain.from_iterable(prefetched(self._prompts, grouped_by_episode(requests)))
        costs = ((pair, backbone.tokens_in_pass(pair[1])) for pair in asked)
        chances: dict[Request, float] = {}
        for batch in in_batches(costs, backbone.runtime.tokens_per_pass):
            states = backbone.hidden_states([prompt for _, prompt in batch]).completion
            logits = backbone.logits(states.unflatten(0, (len(batch), -1))[:, -1]).double()
            found = torch.sigmoid(logits[:, yes].logsumexp(1) - logits[:, no].logsumexp(1))
            chances.update(zip((request for request, _ in batch), found.tolist(), strict=True))
        p_yes = np.array([chances[request] for request in requests])
        return Readings(p_yes, np.sqrt(p_yes * (1 - p_yes)), p_yes).by_frame()

    @property
    def is_potential(self) -> bool:
        return False

    def frames_seen(self, frame: int) -> list[int]:
        return [*earlier_frames(frame), *_PromptedReasoner(self).frames_seen(frame)]

    def success_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        return super().grade_many(episodes, instruction)

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        """The model also writes a score, a source and its reasoning, as AutoEval-P is asked to."""
        grades = self.success_many(episodes, instruction)
        written = _PromptedReasoner(self).grade_many(episodes, instruction)
        return list(map(_with_written_answer, grades, written))

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(camera, camera) for camera in episode.cameras[: self.settings.max_cameras]]

    def calibration_notes(self) -> list[Note]:
        return [
            Note(NoteKind.UNTUNED, "this is the backbone alone, with no training or calibration")
        ]

    def _prompts(self, requests: Sequence[Request]) -> list[tuple[Request, Prompt]]:
        """For requests on one episode. Only the main camera is shown."""
        episode, loader = requests[0].episode, FrameLoader(self.model.backbone.image_size)
        shown = [[*earlier_frames(request.frame), request.frame] for request in requests]
        frames = sorted(set(chain(*shown)))
        images = dict(zip(frames, loader.load(episode, episode.cameras[0], frames), strict=True))
        return [
            (
                request,
                Prompt(
                    request.instruction,
                    [_BEFORE_FRAMES, *(images[frame] for frame in frames_shown), _QUESTION],
                    branches=[[]],
                    completions=[self._completion],
                ),
            )
            for request, frames_shown in zip(requests, shown, strict=True)
        ]

    @cached_property
    def _completion(self) -> list[int]:
        """Ends with the answer's place. A Thinking model's template opens a tag, closed here."""
        processor = self.model.backbone.processor
        closing = processor.markup_ids("\n</think>\n\n") if processor.opens_thinking else []
        return [*closing, self._answer_ids[0][0]]

    @cached_property
    def _answer_ids(self) -> tuple[list[int], list[int]]:
        """The tokens that can begin "Yes", and those that can begin "No"."""
        text_ids = self.model.backbone.processor.text_ids
        yes, no = (
            {text_ids(space + form)[0] for space in ("", " ") for form in (word, word.lower())}
            for word in ("Yes", "No")
        )
        if not yes - no or not no - yes:
            raise UserError(
                f"{self.settings.model}: its tokenizer begins Yes and No alike. Choose another."
            )
        return sorted(yes - no), sorted(no - yes)


class _PromptedReasoner(Reasoner):
    """The same model, asked AutoEval-P's question."""

    def __init__(self, judge: PromptedJudge) -> None:
        self.card, self.settings, self.model = judge.card, judge.settings, judge.model
        self._judge = judge

    def summariser_for(self, episode: Episode) -> Summariser:
        return Summariser(self.settings, measure_domain([episode], self.settings))

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return self._judge.cameras_for(episode)

    def calibration_notes(self) -> list[Note]:
        return []


def _with_written_answer(grade: Grade, written: Grade) -> Grade:
    """The verdict stays that of the token probabilities."""
    if written.error:
        return replace(grade, notes=(*grade.notes, Note(NoteKind.NO_WRITTEN_GRADE, written.error)))
    notes = dict.fromkeys([*grade.notes, *written.notes])
    verdict = ("success", "withheld", "p_success", "success_threshold")
    return replace(
        written,
        **{key: getattr(grade, key) for key in verdict},
        notes=tuple(note for note in notes if note.kind is not NoteKind.ADAPTED),
    )
