"""The `glance` shortcut: small heads give the verdict to a language model too shallow to find it.

AutoEval-S's heads read the last frame's features, the instruction's embeddings and the joints,
before any language layer. Their output is added to every token of the answer, since two layers are
slow to learn to attend to it in the prompt.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates
from densejudge.models.grader.heads import HeadOutput, Heads
from densejudge.models.grader.inputs import GraderInput, instruction_embeddings
from densejudge.models.grader.verdict import CHOICES
from densejudge.models.readout import Float32Linear

_LEVELS = len(CHOICES["score"])


class Glance(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.heads = Heads(hidden)
        self.to_embedding = Float32Linear(_LEVELS + 3, hidden, bias=False)
        nn.init.zeros_(self.to_embedding.weight)

    def head_outputs(self, backbone: Backbone, inputs: Sequence[GraderInput]) -> HeadOutput:
        words = instruction_embeddings(backbone, inputs)
        frames = [summary.last_frame for summary, _ in inputs if summary.last_frame is not None]
        zeros = torch.zeros_like(words[:, 0])  # for the states that only a language layer makes
        states = BranchStates(words, zeros, backbone.image_features(frames), zeros)
        return self.heads(states, [summary for summary, _ in inputs])

    def forward(self, backbone: Backbone, inputs: Sequence[GraderInput]) -> Tensor:
        """[inputs, hidden]. The heads learn from labels alone, not from the text that follows."""
        with torch.no_grad():
            quality, success, teleop, progress = self.head_outputs(backbone, inputs)
        levels = torch.arange(_LEVELS, device=quality.device)
        nearness = torch.exp(-((quality[:, None] * (_LEVELS - 1) - levels) ** 2) / 2)
        others = torch.stack([success.sigmoid(), teleop.sigmoid(), progress], dim=1)
        return self.to_embedding(torch.cat([nearness, 2 * others - 1], dim=1))
