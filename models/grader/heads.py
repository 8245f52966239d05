"""Our form of AutoEval-S: a continuous score and two probabilities in one pass."""

from collections.abc import Sequence
from dataclasses import replace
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
    Part,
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
    """The joint head is a shortcut. Without it, the prompt has the kinematics as text."""

    def __init__(self, hidden: int, *, with_joint_head: bool) -> None:
        super().__init__()
        self.readout = Readout(hidden)
        self.visual_head = Float32Linear(POOLED_WIDTH, 4)
        self.joint_head = None
        if with_joint_head:
            self.joint_head = nn.Sequential(
                Float32Linear(JOINT_FEATURES, _MOTION_WIDTH),
                nn.GELU(),
                Float32Linear(_MOTION_WIDTH, 3),
            )
        self.success_bonus = nn.Parameter(torch.tensor(1.5))

    def forward(self, states: BranchStates, summaries: Sequence[EpisodeSummary]) -> HeadOutput:
        return self.combine(self.visual_head(self.readout(states)), summaries)

    def combine(self, from_backbone: Tensor, summaries: Sequence[EpisodeSummary]) -> HeadOutput:
        """Add the joint head's logits, if there is one, to the backbone's [summaries, 4]."""
        quality, success, teleop, progress = from_backbone.unbind(1)
        if self.joint_head is not None:
            joints = joint_features(summaries, from_backbone.device)
            from_joints = self.joint_head(joints)
            quality, success = quality + from_joints[:, 0], success + from_joints[:, 1]
            # Images reveal the source through lighting and recording day, so joints are preferred.
            teleop = torch.where(joints[:, -1] > 0, from_joints[:, 2], teleop)
        # Success is known for many more summaries than the score is, so the score builds on it.
        quality = quality + self.success_bonus * (success.detach().sigmoid() - 0.5)
        return HeadOutput(quality.sigmoid(), success, teleop, progress.sigmoid())


class HeadsModel(GradingModel):
    def __init__(self, backbone: Backbone, *, with_joint_head: bool) -> None:
        super().__init__(backbone)
        self.heads = Heads(backbone.hidden_size, with_joint_head=with_joint_head)

    def predict(self, inputs: Sequence[GraderInput]) -> HeadOutput:
        prompts = [
            Prompt(
                text, summary.context, [[] if summary.last_frame is None else [summary.last_frame]]
            )
            for summary, text in inputs
        ]
        return self.heads(self.backbone.hidden_states(prompts), [summary for summary, _ in inputs])

    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        return _verdicts(self.predict(inputs))

    def parts(self) -> dict[str, GradingModel]:
        if self.heads.joint_head is None:
            return {}
        return {
            "backbone": Part(self, self._verdicts_without_joints),
            "joint_head": Part(self, self._verdicts_from_joints),
        }

    def _verdicts_without_joints(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        return self.verdicts([(replace(summary, features=None), text) for summary, text in inputs])

    def _verdicts_from_joints(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        nothing = torch.zeros(len(inputs), 4, device=self.backbone.device)
        return _verdicts(self.heads.combine(nothing, [summary for summary, _ in inputs]))


def _verdicts(output: HeadOutput) -> list[Verdict]:
    score = LOWEST_SCORE + output.quality.double() * (HIGHEST_SCORE - LOWEST_SCORE)
    return list(
        map(Verdict, score.tolist(), output.success_logit.tolist(), output.teleop_logit.tolist())
    )
