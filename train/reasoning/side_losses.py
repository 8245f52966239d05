"""Fit the connector's encoder before the warm-up.

Without the language model a step is almost free, and decoding is most of the work. So one process
fits, with the loader workers of its whole node.
"""

from collections.abc import Callable, Iterator, Sequence
from math import nan

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.grader.inputs import even_frames
from densejudge.models.hardware import local_process_count
from densejudge.models.reasoner.connector import FEATURES, PART_WIDTH, Encoded
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.grading.examples import GraderExample, GraderExamples
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.fitting import SavedWork, fit_module
from densejudge.train.runs.losses import offset_pairs, paraphrase_loss

STEPS_PER_WARMUP_STEP = 5
BATCH_SIZE = 10
_LEARNING_RATE = 2e-3
_DROPOUT = 0.3
_SCALE = HIGHEST_SCORE - LOWEST_SCORE


def fit_connector(
    judge: Reasoner,
    examples: GraderExamples,
    settings: ReasonerRecipe,
    saved: SavedWork,
    warmup_steps: int,
    workers_per_process: int,
) -> None:
    backbone, connector = judge.model.backbone, judge.model.connector
    if connector is None:
        return
    heads = SideHeads(judge.card.training.causes, settings.paraphrase_weight).to(backbone.device)
    steps = STEPS_PER_WARMUP_STEP * warmup_steps

    def losses_from(first: int) -> Iterator[Tensor]:
        loader = DataLoader(
            _Shuffled(examples.without_tiles(frames=True)),
            BATCH_SIZE,
            sampler=range(first * BATCH_SIZE, steps * BATCH_SIZE),
            num_workers=workers_per_process * local_process_count(),
            collate_fn=list,
            generator=torch.Generator(),  # or starting it would move dropout's random numbers
        )
        for batch in loader:
            inputs = [case[:2] for example in batch for case in example.cases]
            yield heads(connector.encoder(backbone, inputs, _DROPOUT), batch)

    fit_module(
        nn.ModuleList([connector.encoder, heads]),
        losses_from,
        "Fitting the connector",
        saved,
        steps=steps,
        learning_rate=_LEARNING_RATE,
    )


class _Shuffled(Dataset[GraderExample]):
    def __init__(self, examples: GraderExamples) -> None:
        self.examples = examples

    def __getitem__(self, number: int) -> GraderExample:
        return self.examples.shuffled_example(number)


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
        observed = [seen for example in examples for seen in example.observations]
        cases = [case for example in examples for case in example.cases]
        as_tensor, count = encoded.features.new_tensor, encoded.progress.shape[1]
        success, score, teleop, last = as_tensor([targets for *_, targets in cases]).unbind(1)
        collided = as_tensor(np.array([seen.collided for seen in observed], float))
        cause = as_tensor([self._index(seen.cause) for seen in observed])
        curves = [np.full(1, nan) if seen.progress is None else seen.progress for seen in observed]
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
