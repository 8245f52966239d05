"""The pieces of a loss that the judges share."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor


def paraphrase_loss(predictions: Tensor) -> Tensor:
    """The variance over wordings, from [items, wordings, quantities]."""
    return (predictions - predictions.mean(1, keepdim=True)).square().mean(1).sum(-1)


def offset_pairs(pairs: Sequence[Sequence[tuple[int, int]]], sizes: Sequence[int]) -> Tensor:
    """[pairs, 2]: each example's pairs of its own items, renumbered for the whole batch."""
    firsts = accumulate(sizes, initial=0)
    shifted = [
        (first + a, first + b)
        for of_example, first in zip(pairs, firsts, strict=False)
        for a, b in of_example
    ]
    return torch.tensor(shifted, dtype=torch.long).view(-1, 2)
