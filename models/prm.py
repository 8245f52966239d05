"""The progress judge: a potential Φ(context, state).

The context is the instruction, the start image and perhaps a goal image. A state is one frame from
each camera. Φ sees no frame number and no other frame, so progress over an interval is a difference
of two numbers however the episode is cut, ordered or batched.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates, Piece, Prompt, is_image
from densejudge.models.batched import BatchedJudge, Request, in_batches
from densejudge.models.frames import FrameLoader, caption, prefetched, resize
from densejudge.models.judge import Frames, Grade, Instruction
from densejudge.models.readout import POOLED_WIDTH, Float32Linear, JudgeModel, Readout
from densejudge.models.settings import PrmSettings

_IMAGE_TOKENS_PER_PASS = {"cpu": 768, "cuda": 8192}
_FEW_STATES = 2  # for so few, a pass of its own for the context costs more than it saves
_FRAMES_DECODED_AT_ONCE = 48


def prm_prompt(
    loader: FrameLoader,
    episode: Episode,
    frames: Sequence[int],
    *,
    instruction: str,
    cameras: Sequence[tuple[str, str]],
    goal: Pixels | None,
) -> Prompt:
    """The PRM's input, in training and in use. `cameras` is (trained name, episode's name)."""
    (_, main), *others = cameras
    start, *now = loader.load(episode, main, [0, *frames])
    context: list[Piece] = ["\nStart:", start]
    if goal is not None:
        context += ["\nGoal:", resize(goal, loader.side)]
    context.append("\nHow far along is the task now?")
    states: list[list[Piece]] = [[] for _ in frames]
    for trained, camera in others:
        for state, image in zip(states, loader.load(episode, camera, frames), strict=True):
            state += [caption(trained), image]
    # The main image comes last, so that its tokens, which the heads read, have seen the others.
    return Prompt(
        instruction, context, [[*state, image] for state, image in zip(states, now, strict=True)]
    )


class PrmOutput(NamedTuple):
    bin_logits: Tensor  # [states, bins]; the bins lie evenly from 0 to 1
    success_logit: Tensor  # [states]

    @property
    def levels(self) -> Tensor:
        return torch.linspace(0, 1, self.bin_logits.shape[1], device=self.bin_logits.device)

    @property
    def progress(self) -> Tensor:
        return (self.bin_logits.softmax(-1) * self.levels).sum(-1)

    @property
    def spread(self) -> Tensor:
        deviations = (self.levels - self.progress[:, None]).square()
        return (self.bin_logits.softmax(-1) * deviations).sum(-1).sqrt()

    def readings(self) -> list["Reading"]:
        columns = [self.progress.clamp(0, 1), self.spread, self.success_logit.sigmoid()]
        return [Reading(*row) for row in torch.stack(columns, dim=1).tolist()]


class Reading(NamedTuple):
    """The PRM's answer for one state."""

    progress: float
    spread: float  # the standard deviation of the bins: the judge's uncertainty
    p_success: float  # if the episode ended at this frame


@dataclass(frozen=True)
class Readings:
    """The fields of `Reading`, with one value for each frame asked for."""

    progress: FloatArray
    spread: FloatArray
    p_success: FloatArray


class PrmModel(JudgeModel):
    def __init__(self, backbone: Backbone, bins: int) -> None:
        super().__init__(backbone)
        self.readout = Readout(backbone.hidden_size)
        self.bin_head = Float32Linear(POOLED_WIDTH, bins)
        self.success_head = Float32Linear(POOLED_WIDTH, 1)

    def predict(self, prompts: Sequence[Prompt]) -> PrmOutput:
        return self.heads(self.backbone.hidden_states(prompts))

    def heads(self, states: BranchStates) -> PrmOutput:
        pooled = self.readout(states)
        return PrmOutput(self.bin_head(pooled), self.success_head(pooled)[:, 0])


class PrmJudge(BatchedJudge[PrmSettings, Reading]):
    kind = "prm"
    native = "progress"
    settings_class = PrmSettings
    model: PrmModel

    def build_model(self, backbone: Backbone) -> PrmModel:
        return PrmModel(backbone, self.settings.bins)

    def read(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> Readings:
        """Progress, its uncertainty and the chance of success, at each frame asked for."""
        return self.read_many([episode], [frames], instruction)[0]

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
            success=p_success >= self.card.calibration.success_threshold,
            p_success=p_success,
            notes=(
                "adapted: the score is 1 + 9 × the last frame's progress",
                *self.calibration_notes(),
            ),
        )

    def answer(self, requests: Sequence[Request]) -> list[Reading]:
        """Short prompts share a pass. A long one has several, against its cached context."""
        backbone = self.model.backbone
        budget = _IMAGE_TOKENS_PER_PASS.get(backbone.device.type, _IMAGE_TOKENS_PER_PASS["cpu"])
        most_images = max(1, budget // backbone.processor.tokens_per_image)
        decoded = chain.from_iterable(prefetched(self._prompts, _by_episode(requests)))
        costs = (((own, prompt), _count_images(prompt)) for own, prompt in decoded)

        readings: dict[Request, Reading] = {}
        for batch in in_batches(costs, most_images):
            prompts = [prompt for _, prompt in batch]
            if len(prompts) == 1 and len(prompts[0].branches) > _FEW_STATES:
                size = max(1, most_images // sum(map(is_image, prompts[0].branches[0])))
                chunks = backbone.hidden_states_in_chunks(prompts[0], size)
                found = [r for states in chunks for r in self.model.heads(states).readings()]
            else:
                found = self.model.predict(prompts).readings()
            readings.update(zip(chain.from_iterable(own for own, _ in batch), found, strict=True))
        return [readings[request] for request in requests]

    def _prompts(self, requests: Sequence[Request]) -> list[tuple[list[Request], Prompt]]:
        """One episode's requests by instruction, with their prompt. A frame is decoded once."""
        episode, frames = requests[0].episode, sorted({request.frame for request in requests})
        whole = prm_prompt(
            FrameLoader(self.model.backbone.image_size),
            episode,
            frames,
            instruction="",
            cameras=self.cameras_for(episode),
            goal=episode.goal if self.settings.use_goal else None,
        )
        states = dict(zip(frames, whole.branches, strict=True))
        by_instruction = defaultdict(list)
        for request in requests:
            by_instruction[request.instruction].append(request)
        return [
            (own, Prompt(instruction, whole.context, [states[request.frame] for request in own]))
            for instruction, own in by_instruction.items()
        ]


def _by_episode(requests: Sequence[Request]) -> Iterator[list[Request]]:
    """Groups of requests on one episode, with few enough frames to decode at once."""
    grouped: dict[Episode, dict[int, list[Request]]] = defaultdict(lambda: defaultdict(list))
    for request in requests:
        grouped[request.episode][request.frame].append(request)
    for by_frame in grouped.values():
        frames = sorted(by_frame)
        for start in range(0, len(frames), _FRAMES_DECODED_AT_ONCE):
            part = frames[start : start + _FRAMES_DECODED_AT_ONCE]
            yield [request for frame in part for request in by_frame[frame]]


def _count_images(prompt: Prompt) -> int:
    return sum(map(is_image, chain(prompt.context, *prompt.branches)))
