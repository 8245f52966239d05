"""Our form of AutoEval-S: a continuous score and two probabilities in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from densejudge.data_prep.episodes.kinematics import MOTION_FEATURES, POSE_JOINTS
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.backbone import Backbone
from densejudge.models.grader.inputs import View
from densejudge.models.grader.verdict import Verdict
from densejudge.models.packing import Prompt, read_branches
from densejudge.models.readout import SUMMARY_WIDTH, JudgeModel, Readout

_FEATURES = MOTION_FEATURES + 2 * POSE_JOINTS
_MOTION_WIDTH = 64


class HeadOutput(NamedTuple):
    quality: Tensor  # the score, from 0 to 1
    success_logit: Tensor
    teleop_logit: Tensor
    progress: Tensor  # at the last frame. It is never reported, but it teaches where to look.


class HeadsModel(JudgeModel):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.readout = Readout(backbone.hidden_size)
        self.seen = nn.Linear(SUMMARY_WIDTH, 4)
        self.felt = nn.Sequential(
            nn.Linear(_FEATURES + 1, _MOTION_WIDTH), nn.GELU(), nn.Linear(_MOTION_WIDTH, 3)
        )
        self.success_bonus = nn.Parameter(torch.tensor(1.5))

    def read(self, cases: Sequence[tuple[View, str]]) -> HeadOutput:
        """One output for each (view, instruction)."""
        prompts = [
            Prompt(text, view.context, [[] if view.last_frame is None else [view.last_frame]])
            for view, text in cases
        ]
        states = read_branches(self.backbone, prompts)
        device = self.backbone.device
        has_joints = torch.tensor([view.features is not None for view, _ in cases], device=device)
        rows = [np.zeros(_FEATURES) if v.features is None else v.features for v, _ in cases]
        features = torch.tensor(np.array(rows), dtype=torch.float32, device=device)
        with torch.autocast(device.type, enabled=False):
            quality, success, teleop, progress = self.seen(self.readout(states)).unbind(1)
            felt = self.felt(torch.cat([features, has_joints[:, None]], dim=1))
            success = success + felt[:, 1]
            # Success is known for many more views than the score is, so the score builds on it.
            quality = quality + felt[:, 0] + self.success_bonus * (success.detach().sigmoid() - 0.5)
            # Pictures give the source away by lighting and recording day, so joints come first.
            teleop = torch.where(has_joints, felt[:, 2], teleop)
        return HeadOutput(quality.sigmoid(), success, teleop, progress.sigmoid())

    def verdict(self, view: View, instruction: str) -> Verdict:
        quality, success, teleop, _ = map(float, self.read([(view, instruction)]))
        return Verdict(LOWEST_SCORE + quality * (HIGHEST_SCORE - LOWEST_SCORE), success, teleop)
