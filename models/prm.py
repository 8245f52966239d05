"""The progress judge: a potential Φ(context, state).

The context is the instruction, the start image and perhaps a goal image. A state is one frame from
each camera. Φ sees no frame number and no other frame, so progress over an interval is a difference
of two numbers however the episode is cut, ordered or batched.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.backbone import Backbone, load_backbone
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.frames import FrameLoader, caption, one_ahead, resize
from densejudge.models.judge import Grade, Instruction, Judge, wordings_for
from densejudge.models.packing import BranchStates, Piece, Prompt, read_branches, read_in_turn
from densejudge.models.readout import SUMMARY_WIDTH, ExactLinear, JudgeModel, Readout
from densejudge.models.settings import PrmSettings

_IMAGE_TOKENS_PER_PASS = {"cpu": 768, "cuda": 8192}
_FEW_STATES = 2  # for which a second pass costs more than it saves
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

    def readings(self) -> Tensor:
        """[3, states], in the order of `Readings`."""
        return torch.stack([self.progress.clamp(0, 1), self.spread, self.success_logit.sigmoid()])


class PrmModel(JudgeModel):
    def __init__(self, backbone: Backbone, bins: int) -> None:
        super().__init__(backbone)
        self.readout = Readout(backbone.hidden_size)
        self.bin_head = ExactLinear(SUMMARY_WIDTH, bins)
        self.success_head = ExactLinear(SUMMARY_WIDTH, 1)

    def read(self, prompts: Sequence[Prompt]) -> PrmOutput:
        return self._heads(read_branches(self.backbone, prompts))

    def score(self, prompt: Prompt, at_once: int) -> Tensor:
        """[3, states]: the readings that `read` would give, at less cost for many states."""
        if len(prompt.branches) <= _FEW_STATES:
            return self.read([prompt]).readings()
        parts = read_in_turn(self.backbone, prompt, at_once)
        return torch.cat([self._heads(states).readings() for states in parts], dim=1)

    def _heads(self, states: BranchStates) -> PrmOutput:
        summary = self.readout(states)
        return PrmOutput(self.bin_head(summary), self.success_head(summary)[:, 0])


@dataclass(frozen=True)
class Readings:
    """One value for each frame asked for."""

    progress: FloatArray
    spread: FloatArray  # the standard deviation of the bins: the judge's uncertainty
    p_success: FloatArray  # if the episode ended at this frame


class PrmJudge(Judge):
    kind = "prm"
    native = "progress"
    architecture = PrmSettings
    model: PrmModel

    def __init__(self, card: JudgeCard, device: torch.device) -> None:
        self.settings = PrmSettings.checked(card.settings)
        backbone = load_backbone(self.settings, device)
        self.card = card.model_copy(update={"settings": backbone.settings.model_dump()})
        self.model = PrmModel(backbone, self.settings.bins).to(device).eval()

    def read(
        self, episode: Episode, frames: Sequence[int] | None = None, instruction: Instruction = None
    ) -> Readings:
        """Progress, its uncertainty and the chance of success, at each frame asked for."""
        by_wording = self._read_each(episode, frames, wordings_for(episode, instruction))
        return Readings(*by_wording.mean(axis=0))

    def final_progress(self, episode: Episode, instructions: Sequence[str]) -> FloatArray:
        return self._read_each(episode, [-1], wordings_for(episode, instructions))[:, 0, 0]

    @torch.no_grad()
    def _read_each(
        self, episode: Episode, frames: Sequence[int] | None, instructions: Sequence[str]
    ) -> FloatArray:
        """[instructions, the three readings, frames]. A frame is decoded and encoded once."""
        wanted, order = np.unique(np.array(episode.resolve(frames), int), return_inverse=True)
        backbone, cameras = self.model.eval().backbone, self.cameras_for(episode)
        goal = episode.goal if self.settings.use_goal else None
        budget = _IMAGE_TOKENS_PER_PASS.get(backbone.device.type, _IMAGE_TOKENS_PER_PASS["cpu"])
        per_pass = max(1, budget // (backbone.grid**2 * len(cameras)))

        decode = partial(
            prm_prompt,
            FrameLoader(backbone.image_size),
            episode,
            instruction=instructions[0],
            cameras=cameras,
            goal=goal,
        )
        at_once = per_pass * ceil(_FRAMES_DECODED_AT_ONCE / per_pass)
        parts = [wanted[at : at + at_once].tolist() for at in range(0, len(wanted), at_once)]
        columns = [torch.empty(len(instructions), 3, 0)]
        for prompt in one_ahead(decode, parts):
            readings = [self.model.score(replace(prompt, task=t), per_pass) for t in instructions]
            columns.append(torch.stack(readings).cpu())
        return torch.cat(columns, dim=2).double().numpy()[:, :, order]

    def progress(
        self, episode: Episode, frames: Sequence[int] | None = None, instruction: Instruction = None
    ) -> FloatArray:
        return self.read(episode, frames, instruction).progress

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        last = self.read(episode, [-1], instruction)
        progress, p_success = float(last.progress[0]), float(last.p_success[0])
        return Grade(
            score=LOWEST_SCORE + (HIGHEST_SCORE - LOWEST_SCORE) * progress,
            success=p_success >= self.card.calibration.success_threshold,
            p_success=p_success,
            notes=(
                "adapted: the score is 1 + 9 × the last frame's progress",
                *self.calibration_notes(),
            ),
        )
