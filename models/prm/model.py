"""The PRM's network: two heads on a backbone, and in laptop recipes a comparison beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import nn

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates, Prompt
from densejudge.models.comparison.encoder import PatchEncoder
from densejudge.models.comparison.head import StartComparison
from densejudge.models.progress.model import PotentialModel, ProgressOutput
from densejudge.models.readout import POOLED_WIDTH, BackboneModel, Float32Linear, Readout

_IMAGE_TOKENS_PER_PASS = {"cpu": 768, "cuda": 8192}


class PrmModel(BackboneModel, PotentialModel):
    """With an `encoder`, the backbone's bin logits are added to those of a comparison."""

    def __init__(self, backbone: Backbone, bins: int, encoder: PatchEncoder | None = None) -> None:
        super().__init__(backbone)
        self.readout = Readout(backbone.hidden_size)
        self.bin_head = Float32Linear(POOLED_WIDTH, bins)
        self.success_head = Float32Linear(POOLED_WIDTH, 1)
        self.comparison = None if encoder is None else StartComparison(encoder, bins)
        if self.comparison is not None:
            # With this head at zero, progress starts out as that of a trained comparison.
            for weight in self.bin_head.parameters():
                nn.init.zeros_(weight)

    @property
    def images_per_pass(self) -> int:
        backbone = self.backbone
        budget = _IMAGE_TOKENS_PER_PASS.get(backbone.device.type, _IMAGE_TOKENS_PER_PASS["cpu"])
        return max(1, budget // backbone.processor.tokens_per_image)

    def predict(self, prompts: Sequence[Prompt]) -> ProgressOutput:
        return self._heads(self.backbone.hidden_states(prompts), prompts)

    def predict_in_chunks(self, prompt: Prompt, size: int) -> Iterator[ProgressOutput]:
        start = 0
        for states in self.backbone.hidden_states_in_chunks(prompt, size):
            stop = start + len(states.last_token)
            yield self._heads(states, [replace(prompt, branches=prompt.branches[start:stop])])
            start = stop

    def _heads(self, states: BranchStates, prompts: Sequence[Prompt]) -> ProgressOutput:
        regions = self.readout.regions(states)
        pooled = self.readout(states, regions)
        bin_logits, success_logit = self.bin_head(pooled), self.success_head(pooled)[:, 0]
        summary = torch.cat([pooled, regions], dim=1)
        if self.comparison is None:
            return ProgressOutput(bin_logits, success_logit, summary)
        comparison_logits, changes = self.comparison(prompts)
        comparison = ProgressOutput.from_logits(comparison_logits)
        # The comparison is detached here, and learns from a loss of its own. The backbone soon
        # fits the training scenes, and a shared loss would leave the comparison nothing to learn.
        return ProgressOutput(
            bin_logits + comparison.bin_logits.detach(),
            success_logit,
            torch.cat([summary, changes], dim=1),
            comparison,
        )
