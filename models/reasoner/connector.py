"""The connector: turns single frames and the joints into a few soft tokens for the prompt.

A few hundred answers cannot teach a language model to read motion, or where an object lies. So the
encoder learns features beforehand, from side losses whose heads are then thrown away. The language
model attends to those features like any other tokens, and gives the verdict itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from densejudge.data_prep.episodes.kinematics import SHAKE_AND_LENGTH
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.grader.inputs import (
    JOINT_FEATURES,
    GraderInput,
    instruction_embeddings,
    joint_features,
)
from densejudge.models.readout import REGIONS, Float32Linear, normalised

PART_WIDTH = 16
_REGION_WIDTH, _FRAME_WIDTH, _TASK_WIDTH, _WIDTH = 16, 128, 4, 64
_COURSE_FIGURES, _TOKENS = 7, 3
FEATURES = 3 * PART_WIDTH + _COURSE_FIGURES + len(SHAKE_AND_LENGTH) + 1


class Encoded(NamedTuple):
    progress: Tensor  # [inputs, frames]
    course: Tensor  # [inputs, PART_WIDTH]: from the shape of that progress, and the gripper
    scene: Tensor  # from the frames
    motion: Tensor  # from the joints
    features: Tensor  # [inputs, FEATURES]: all that the language model is given


class EpisodeEncoder(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.region = Float32Linear(hidden, _REGION_WIDTH)
        self.neck = Float32Linear(2 * REGIONS**2 * _REGION_WIDTH, _FRAME_WIDTH)
        self.gate = Float32Linear(hidden, _FRAME_WIDTH)
        self.mix = Float32Linear(_FRAME_WIDTH + 1, _FRAME_WIDTH)
        self.progress = Float32Linear(_FRAME_WIDTH, 1)
        self.task = Float32Linear(_FRAME_WIDTH, _TASK_WIDTH)
        self.course = _two_layers(_COURSE_FIGURES + _TASK_WIDTH, _WIDTH, PART_WIDTH)
        self.scene = Float32Linear(3 * _FRAME_WIDTH, PART_WIDTH)
        self.motion = _two_layers(JOINT_FEATURES, _WIDTH, PART_WIDTH)

    def forward(
        self, backbone: Backbone, inputs: Sequence[GraderInput], dropout: float = 0.0
    ) -> Encoded:
        summaries, device = [summary for summary, _ in inputs], backbone.device
        with torch.no_grad():
            images = backbone.image_features([frame for s in summaries for frame in s.frames])
            words = instruction_embeddings(backbone, inputs)
        joints = joint_features(summaries, device)
        grips = [np.zeros(len(s.frames)) if s.gripper is None else s.gripper for s in summaries]
        gripper = torch.tensor(np.array(grips), dtype=torch.float32, device=device)

        regions = rearrange(self.region(normalised(images)), "n h w c -> n c h w")
        regions = functional.adaptive_avg_pool2d(regions, REGIONS).reshape(*gripper.shape, -1)
        # What has moved since the start is small beside what the scene always shows.
        regions = torch.cat([regions, 4 * (regions - regions[:, :1])], dim=-1)
        gate = self.gate(normalised(words)).amax(dim=1)
        frames = functional.gelu(self.neck(functional.dropout(regions, dropout))) * gate[:, None]
        frames = functional.gelu(self.mix(torch.cat([frames, 2 * gripper[..., None]], dim=-1)))
        progress = self.progress(frames)[..., 0].sigmoid()

        # Failures are few. So their course is a handful of figures, which cannot be memorised.
        blurred = progress.detach() + (dropout and dropout / 5 * torch.randn_like(progress))
        figures = _course_figures(blurred, gripper)
        course = self.course(torch.cat([figures, self.task(gate.detach()).tanh()], dim=1))
        pooled = torch.cat([frames[:, -1], frames.mean(dim=1), frames.amax(dim=1)], dim=1)
        scene = self.scene(functional.dropout(pooled, dropout))
        motion = self.motion(joints)
        parts = [functional.layer_norm(part, [PART_WIDTH]) for part in (course, scene, motion)]
        features = torch.cat([*parts, figures, joints[:, [*SHAKE_AND_LENGTH, -1]]], dim=1)
        return Encoded(progress, parts[0], parts[1], parts[2], features)


class Connector(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.encoder = EpisodeEncoder(hidden)
        self.to_tokens = _two_layers(FEATURES, 4 * _WIDTH, _TOKENS * hidden)

    def forward(self, backbone: Backbone, inputs: Sequence[GraderInput]) -> Tensor:
        """[inputs, tokens, hidden]. The encoder does not learn from the text that follows."""
        with torch.no_grad():
            features = self.encoder(backbone, inputs).features
        return self.to_tokens(features).unflatten(1, (_TOKENS, -1))


def _course_figures(progress: Tensor, gripper: Tensor) -> Tensor:
    """Where progress ended and peaked, the fall between, when it peaked, and the gripper's use."""
    last, peak = progress[:, -1], progress.amax(dim=1)
    before_peak = (progress.cummax(dim=1).values < peak[:, None] - 0.1).float().mean(dim=1)
    moved = gripper.abs()
    figures = [4 * last - 2, 4 * peak - 2, 8 * (peak - last), 4 * before_peak - 2]
    figures += [2 * moved[:, -1] - 1, 2 * moved.amax(dim=1) - 1, 4 * moved.mean(dim=1) - 2]
    return torch.stack(figures, dim=1)


def _two_layers(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(Float32Linear(inputs, width), nn.GELU(), Float32Linear(width, outputs))
