"""Our form of AutoEval-S: a continuous score and two probabilities in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.backbone import Backbone
from densejudge.models.grader.inputs import MOTION_INPUTS, Case, GradingModel, View, motion_inputs
from densejudge.models.grader.verdict import Verdict
from densejudge.models.packing import BranchStates, Prompt, read_branches
from densejudge.models.readout import SUMMARY_WIDTH, ExactLinear, Readout

_MOTION_WIDTH = 64


class HeadOutput(NamedTuple):
    quality: Tensor  # the score, from 0 to 1
    success_logit: Tensor
    teleop_logit: Tensor
    progress: Tensor  # at the last frame. It is never reported, but it teaches where to look.


class Heads(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.readout = Readout(hidden)
        self.seen = ExactLinear(SUMMARY_WIDTH, 4)
        self.felt = nn.Sequential(
            ExactLinear(MOTION_INPUTS, _MOTION_WIDTH), nn.GELU(), ExactLinear(_MOTION_WIDTH, 3)
        )
        self.success_bonus = nn.Parameter(torch.tensor(1.5))

    def forward(self, states: BranchStates, views: Sequence[View]) -> HeadOutput:
        motion = motion_inputs(views, states.answer.device)
        quality, success, teleop, progress = self.seen(self.readout(states)).unbind(1)
        felt = self.felt(motion)
        success = success + felt[:, 1]
        # Success is known for many more views than the score is, so the score builds on it.
        quality = quality + felt[:, 0] + self.success_bonus * (success.detach().sigmoid() - 0.5)
        # Pictures give the source away by lighting and recording day, so joints come first.
        teleop = torch.where(motion[:, -1] > 0, felt[:, 2], teleop)
        return HeadOutput(quality.sigmoid(), success, teleop, progress.sigmoid())


class HeadsModel(GradingModel):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.heads = Heads(backbone.hidden_size)

    def read(self, cases: Sequence[Case]) -> HeadOutput:
        prompts = [
            Prompt(text, view.context, [[] if view.last_frame is None else [view.last_frame]])
            for view, text in cases
        ]
        return self.heads(read_branches(self.backbone, prompts), [view for view, _ in cases])

    def verdicts(self, cases: Sequence[Case]) -> list[Verdict]:
        quality, success, teleop, _ = self.read(cases)
        score = LOWEST_SCORE + quality.double() * (HIGHEST_SCORE - LOWEST_SCORE)
        return list(map(Verdict, score.tolist(), success.tolist(), teleop.tolist()))
