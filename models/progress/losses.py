"""The losses on the outputs of a judge of progress. Each gives one value for each item."""

import torch
from torch import Tensor
from torch.nn import functional

NEAR_GAPS = (0.02, 0.25)  # labels this far apart make a pair to rank; further ones are easy
RANKING_TEMPERATURE = 0.03  # in units of progress: a pair ordered by much more than this is settled


def bin_loss(bin_logits: Tensor, progress: Tensor) -> Tensor:
    """Cross-entropy with the label shared between its two nearest bins, which keeps its mean."""
    bins = torch.arange(bin_logits.shape[1], device=bin_logits.device)
    target = (1 - (progress[:, None] * (len(bins) - 1) - bins).abs()).clamp(min=0)
    return functional.cross_entropy(bin_logits, target, reduction="none")


def ranking_loss(ahead: Tensor, behind: Tensor) -> Tensor:
    return functional.softplus((behind - ahead) / RANKING_TEMPERATURE)


def success_loss(logit: Tensor, success: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logit, success, reduction="none")
