"""Fit the connector's encoder, or the glance, before the warm-up.

Without the language model a step is almost free. Every process does the same, and so reaches the
same weights.
"""

from collections.abc import Callable, Sequence
from math import nan

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.grader.inputs import even_frames
from densejudge.models.reasoner.connector import FEATURES, PART_WIDTH, Encoded
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.grading.examples import GraderExample, GraderExamples
from densejudge.train.grading.losses import HeadsObjective
from densejudge.train.grading.recipe import LossSettings
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.fitting import fit_module
from densejudge.train.runs.losses import offset_pairs, paraphrase_loss

_GLANCE_STEPS_PER_WARMUP_STEP = 4
_CONNECTOR_STEPS_PER_WARMUP_STEP = 5
_DROPOUT = 0.3
_SCALE = HIGHEST_SCORE - LOWEST_SCORE


def fit_side_losses(judge: Reasoner, examples: GraderExamples, settings: ReasonerRecipe) -> None:
    model, steps = judge.model, settings.sft_steps
    backbone: Backbone = model.backbone
    if (glance := model.glance) is not None:
        objective = HeadsObjective(LossSettings())

        def glance_loss(batch: Sequence[GraderExample]) -> Tensor:
            sums = objective.sums(lambda cases: glance.head_outputs(backbone, cases), batch)
            counts = objective.counts(batch)
            return torch.stack([sums[term] / max(counts[term], 1) for term in sums]).sum()

        _fit(glance.heads, glance_loss, examples, _GLANCE_STEPS_PER_WARMUP_STEP * steps, 4, 1e-3)
    if model.connector is not None:
        encoder = model.connector.encoder
        heads = SideHeads(judge.card.training.causes, settings.paraphrase_weight)

        def connector_loss(batch: Sequence[GraderExample]) -> Tensor:
            cases = [case[:2] for example in batch for case in example.cases]
            return heads(encoder(backbone, cases, _DROPOUT), batch)

        trained = nn.ModuleList([encoder, heads.to(backbone.device)])
        _fit(trained, connector_loss, examples, _CONNECTOR_STEPS_PER_WARMUP_STEP * steps, 10, 2e-3)


class SideHeads(nn.Module):
    """Linear heads, so that each label can be read off the features. They are never saved."""

    def __init__(self, causes: Sequence[str], paraphrase_weight: float) -> None:
        super().__init__()
        self.causes, self.paraphrase_weight = list(causes), paraphrase_weight
        self.from_course = nn.Linear(PART_WIDTH, 1 + len(causes))  # success, and each cause
        self.from_scene = nn.Linear(PART_WIDTH, 3)  # success, collision and source
        self.from_motion = nn.Linear(PART_WIDTH, 1)  # source
        self.score = nn.Linear(FEATURES, 1)

    def forward(self, encoded: Encoded, examples: Sequence[GraderExample]) -> Tensor:
        """The loss. An absent label adds nothing to it."""
        observed = [own for example in examples for own in example.observations]
        cases = [case for example in examples for case in example.cases]
        as_tensor, count = encoded.features.new_tensor, encoded.progress.shape[1]
        success, score, teleop, last = as_tensor([targets for *_, targets in cases]).unbind(1)
        collided = as_tensor(np.array([own.collided for own in observed], float))
        cause = as_tensor([self._index(own.cause) for own in observed])
        curves = [np.full(1, nan) if own.progress is None else own.progress for own in observed]
        progress = as_tensor(np.array([curve[even_frames(len(curve), count)] for curve in curves]))
        progress[:, -1] = last

        course, scene = self.from_course(encoded.course), self.from_scene(encoded.scene)
        # Images reveal the source through lighting and recording day, so joints are preferred.
        has_joints = encoded.features[:, -1] > 0
        source = torch.where(has_joints, self.from_motion(encoded.motion)[:, 0], scene[:, 2])
        middle = LOWEST_SCORE + _SCALE / 2
        binary, huber = functional.binary_cross_entropy_with_logits, functional.smooth_l1_loss
        terms = [
            2 * _where_known(huber, _SCALE * encoded.progress, _SCALE * progress),
            _where_known(huber, middle + self.score(encoded.features)[:, 0], score),
            _where_known(binary, course[:, 0], success),
            _where_known(binary, scene[:, 0], success),
            _where_known(binary, scene[:, 1], collided),
            _where_known(binary, source, teleop),
            _where_known(lambda x, y: functional.cross_entropy(x, y.long()), course[:, 1:], cause),
        ]
        sizes = [len(example.cases) for example in examples]
        reworded = offset_pairs([example.reworded_pairs for example in examples], sizes)
        if len(reworded):
            verdicts = torch.stack([encoded.progress[:, -1], scene[:, 0].sigmoid()], dim=1)
            terms.append(10 * self.paraphrase_weight * paraphrase_loss(verdicts[reworded]).mean())
        return torch.stack(terms).sum()

    def _index(self, cause: str | None) -> float:
        return self.causes.index(cause) if cause in self.causes else nan


def _where_known(loss: Callable[[Tensor, Tensor], Tensor], given: Tensor, label: Tensor) -> Tensor:
    known = label.isfinite()
    return loss(given[known], label[known]) if known.any() else 0 * given.sum()


def _fit(
    module: nn.Module,
    loss: Callable[[Sequence[GraderExample]], Tensor],
    examples: GraderExamples,
    steps: int,
    batch_size: int,
    learning_rate: float,
) -> None:
    def loss_at(step: int) -> Tensor:
        return loss([examples.shuffled_example(step * batch_size + at) for at in range(batch_size)])

    fit_module(module, loss_at, "Fitting by side losses", steps=steps, learning_rate=learning_rate)
