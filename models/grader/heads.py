"""Our form of AutoEval-S: a continuous score and two probabilities in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates, Prompt
from densejudge.models.grader.inputs import (
    JOINT_FEATURES,
    EpisodeSummary,
    GraderInput,
    GradingModel,
    joint_features,
)
from densejudge.models.grader.verdict import Verdict
from densejudge.models.readout import POOLED_WIDTH, Float32Linear, Readout

_MOTION_WIDTH = 64


class HeadOutput(NamedTuple):
    quality: Tensor  # the score, from 0 to 1
    success_logit: Tensor
    teleop_logit: Tensor
    progress: Tensor  # at the last frame. It is a side task, and never reported.


class Heads(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.readout = Readout(hidden)
        self.visual_head = Float32Linear(POOLED_WIDTH, 4)
        self.joint_head = nn.Sequential(
            Float32Linear(JOINT_FEATURES, _MOTION_WIDTH), nn.GELU(), Float32Linear(_MOTION_WIDTH, 3)
        )
        self.success_bonus = nn.Parameter(torch.tensor(1.5))

    def forward(self, states: BranchStates, summaries: Sequence[EpisodeSummary]) -> HeadOutput:
        joints = joint_features(summaries, states.last_token.device)
        quality, success, teleop, progress = self.visual_head(self.readout(states)).unbind(1)
        from_joints = self.joint_head(joints)
        success = success + from_joints[:, 1]
        # Success is known for many more summaries than the score is, so the score builds on it.
        quality = (
            quality + from_joints[:, 0] + self.success_bonus * (success.detach().sigmoid() - 0.5)
        )
        # Images reveal the source through lighting and recording day, so joints are preferred.
        teleop = torch.where(joints[:, -1] > 0, from_joints[:, 2], teleop)
        return HeadOutput(quality.sigmoid(), success, teleop, progress.sigmoid())


class HeadsModel(GradingModel):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.heads = Heads(backbone.hidden_size)

    def predict(self, inputs: Sequence[GraderInput]) -> HeadOutput:
        prompts = [
            Prompt(
                text, summary.context, [[] if summary.last_frame is None else [summary.last_frame]]
            )
            for summary, text in inputs
        ]
        return self.heads(self.backbone.hidden_states(prompts), [summary for summary, _ in inputs])

    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        quality, success, teleop, _ = self.predict(inputs)
        score = LOWEST_SCORE + quality.double() * (HIGHEST_SCORE - LOWEST_SCORE)
        return list(map(Verdict, score.tolist(), success.tolist(), teleop.tolist()))
