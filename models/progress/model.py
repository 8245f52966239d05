"""What the network of a judge of progress takes and gives."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from densejudge.models.backbone.prompt import Prompt
from densejudge.models.judge import Readings
from densejudge.models.progress.memory import MemoryModel
from densejudge.models.readout import JudgeModel


class ProgressOutput(NamedTuple):
    bin_logits: Tensor  # [states, bins]; the bins lie evenly from 0 to 1
    success_logit: Tensor  # [states]
    summary: Tensor | None = None  # [states, width]: the features that a memory reads
    comparison: "ProgressOutput | None" = None  # the output of a comparison beside a backbone

    @classmethod
    def from_logits(cls, logits: Tensor, summary: Tensor | None = None) -> "ProgressOutput":
        return cls(logits[:, :-1], logits[:, -1], summary)

    @property
    def logits(self) -> Tensor:
        """[states, bins + 1]: the bin logits, followed by the success logit."""
        return torch.cat([self.bin_logits, self.success_logit[:, None]], dim=1)

    @property
    def levels(self) -> Tensor:
        """The progress that each bin stands for."""
        return torch.linspace(0, 1, self.bin_logits.shape[1], device=self.bin_logits.device)

    @property
    def progress(self) -> Tensor:
        return (self.bin_logits.softmax(-1) * self.levels).sum(-1)

    @property
    def spread(self) -> Tensor:
        deviations = (self.levels - self.progress[:, None]).square()
        return (self.bin_logits.softmax(-1) * deviations).sum(-1).sqrt()

    @property
    def p_success(self) -> Tensor:
        return self.success_logit.sigmoid()

    def readings(self) -> Readings:
        columns = [self.progress.clamp(0, 1), self.spread, self.p_success]
        return Readings(*torch.stack(columns).detach().cpu().double().numpy())


class PotentialModel(JudgeModel):
    """Judges each state from its own frame. The judge applies `memory` afterwards, if any."""

    def __init__(self) -> None:
        super().__init__()
        self.memory: MemoryModel | None = None

    @property
    @abstractmethod
    def images_per_pass(self) -> int:
        """How many images to judge at once."""

    @abstractmethod
    def predict(self, prompts: Sequence[Prompt]) -> ProgressOutput: ...

    @abstractmethod
    def predict_in_chunks(self, prompt: Prompt, size: int) -> Iterator[ProgressOutput]:
        """`predict` for a prompt with very many states, `size` states at a time."""
