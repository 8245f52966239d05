"""A first impression, for a language model too shallow to read pictures by itself.

AutoEval-S's heads look at the last frame's features, the instruction's embeddings and the joints,
before any language layer. What they say is added to every token of the answer, since two layers are
slow to learn to fetch it from a token of the prompt.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from densejudge.models.backbone import Backbone
from densejudge.models.grader.heads import HeadOutput, Heads
from densejudge.models.grader.inputs import Case
from densejudge.models.grader.verdict import CHOICES
from densejudge.models.packing import BranchStates
from densejudge.models.readout import ExactLinear

_LEVELS = len(CHOICES["score"])


class Glance(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.heads = Heads(hidden)
        self.tell = ExactLinear(_LEVELS + 3, hidden, bias=False)
        nn.init.zeros_(self.tell.weight)

    def impressions(self, backbone: Backbone, cases: Sequence[Case]) -> HeadOutput:
        tasks = [backbone.text_tokens(f" {text}") for _, text in cases]
        longest = max(map(len, tasks))
        filled = [task + task[-1:] * (longest - len(task)) for task in tasks]
        task = backbone.language.get_input_embeddings()(
            torch.tensor(filled, device=backbone.device)
        )
        frames = [view.last_frame for view, _ in cases if view.last_frame is not None]
        image = backbone.encode(frames)[:, 0].unflatten(1, (backbone.grid, backbone.grid))
        unread = torch.zeros_like(task[:, 0])
        states = BranchStates(task=task, answer=unread, image=image, reply=unread)
        return self.heads(states, [view for view, _ in cases])

    def forward(self, backbone: Backbone, cases: Sequence[Case]) -> Tensor:
        """[cases, hidden]. The heads learn from labels alone, not from the text that follows."""
        with torch.no_grad():
            quality, success, teleop, progress = self.impressions(backbone, cases)
        levels = torch.arange(_LEVELS, device=quality.device)
        nearness = torch.exp(-((quality[:, None] * (_LEVELS - 1) - levels) ** 2) / 2)
        others = torch.stack([success.sigmoid(), teleop.sigmoid(), progress], dim=1)
        return self.tell(torch.cat([nearness, 2 * others - 1], dim=1))
