"""The few-shot judge's network: the comparison with the start image, over a frozen encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from densejudge.models.backbone.prompt import Prompt
from densejudge.models.comparison.encoder import PatchEncoder
from densejudge.models.comparison.head import StartComparison
from densejudge.models.progress.model import PotentialModel, ProgressOutput


class FewShotModel(PotentialModel):
    images_per_pass = 24

    def __init__(self, encoder: PatchEncoder, bins: int) -> None:
        super().__init__()
        self.comparison = StartComparison(encoder, bins)

    @property
    def pretrained(self) -> PatchEncoder:
        return self.comparison.encoder

    def predict(self, prompts: Sequence[Prompt]) -> ProgressOutput:
        return ProgressOutput.from_logits(*self.comparison(prompts))

    def predict_in_chunks(self, prompt: Prompt, size: int) -> Iterator[ProgressOutput]:
        for start in range(0, len(prompt.branches), size):
            yield self.predict([replace(prompt, branches=prompt.branches[start : start + size])])
