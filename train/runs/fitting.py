"""A plain training loop, for the small modules that are fitted outside the Trainer."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm.auto import trange
from transformers import get_cosine_schedule_with_warmup


def fit_module(
    module: nn.Module,
    loss_at: Callable[[int], Tensor],
    title: str,
    *,
    steps: int,
    learning_rate: float,
    weight_decay: float = 0,
) -> None:
    """`loss_at` gives the loss of each step, from its number."""
    weights = list(module.parameters())
    optimiser = torch.optim.AdamW(weights, learning_rate, weight_decay=weight_decay, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimiser, steps // 20, steps)
    for step in trange(steps, desc=title, leave=False, disable=None):
        loss_at(step).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
