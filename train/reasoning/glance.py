"""Fit the glance's heads before the warm-up. Without the language model, a step is almost free."""

import torch
from tqdm.auto import trange
from transformers import get_cosine_schedule_with_warmup

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.reasoner.glance import Glance
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.grading.losses import HeadsObjective
from densejudge.train.grading.recipe import LossSettings

STEPS_PER_WARMUP_STEP = 4
_BATCH, _LEARNING_RATE = 4, 1e-3


def fit_glance(glance: Glance, backbone: Backbone, examples: GraderExamples, steps: int) -> None:
    """Every process does the same, and so reaches the same weights."""
    objective, weights = HeadsObjective(LossSettings()), list(glance.heads.parameters())
    optimiser = torch.optim.AdamW(weights, _LEARNING_RATE, weight_decay=0, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimiser, steps // 20, steps)
    for step in trange(steps, desc="Fitting the glance", leave=False, disable=None):
        batch = [examples.shuffled_example(step * _BATCH + at) for at in range(_BATCH)]
        sums = objective.sums(lambda cases: glance.head_outputs(backbone, cases), batch)
        counts = objective.counts(batch)
        torch.stack([sums[term] / max(counts[term], 1) for term in sums]).sum().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
