"""Choose the next tokens, from random numbers that the caller supplies."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper


@dataclass(frozen=True)
class Sampling:
    """With its own random numbers, a completion does not depend on what it is batched with."""

    max_new_tokens: int
    # [completions, max_new_tokens], from 0 to 1. Without them, the likeliest token is taken.
    random_numbers: Tensor | None = None
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None

    def of_rows(self, rows: slice | Tensor) -> "Sampling":
        if self.random_numbers is None:
            return self
        return replace(self, random_numbers=self.random_numbers[rows])

    def next_tokens(self, logits: Tensor, step: int) -> Tensor:
        if self.random_numbers is None:
            return logits.argmax(dim=1)
        cumulative = self._truncated(logits.float() / self.temperature).softmax(dim=1).cumsum(dim=1)
        targets = self.random_numbers[:, step, None] * cumulative[:, -1:]
        # Logits that are NaN would point past the vocabulary. The loss then reports them.
        return torch.searchsorted(cumulative, targets)[:, 0].clamp(max=logits.shape[1] - 1)

    def _truncated(self, logits: Tensor) -> Tensor:
        """As transformers does it, and in its order."""
        warpers: list[Any] = [TopKLogitsWarper(self.top_k)] if self.top_k else []
        warpers += [TopPLogitsWarper(self.top_p)] if self.top_p and self.top_p < 1 else []
        warpers += [MinPLogitsWarper(self.min_p)] if self.min_p else []
        for warper in warpers:
            logits = warper(None, logits)
        return logits
