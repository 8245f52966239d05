"""AutoEval-S's losses, for each of its forms. An absent label adds nothing to any term."""

from collections.abc import Callable, Sequence
from functools import partial
from math import isnan

import torch
from torch import Tensor, nn
from torch.nn import functional

from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.grader.heads import HeadOutput
from densejudge.models.grader.verdict import CHOICES, FIELDS, UNLABELLED
from densejudge.train.grading.examples import GraderExample, Targets
from densejudge.train.grading.recipe import LossSettings
from densejudge.train.runs.losses import offset_pairs, paraphrase_loss

_TERMS = (*FIELDS, "progress")  # in the order of `Targets`
_SCALE = HIGHEST_SCORE - LOWEST_SCORE


class _Objective:
    terms: Sequence[str]

    def __init__(self, settings: LossSettings) -> None:
        self.weights = {t: getattr(settings, f"{t}_weight") for t in (*self.terms, "paraphrase")}

    def counts(self, examples: Sequence[GraderExample]) -> dict[str, int]:
        targets, reworded = _targets(examples, torch.device("cpu"))
        labelled = targets.isfinite().sum(0).tolist()
        return dict(zip(_TERMS, labelled, strict=True)) | {"paraphrase": len(reworded)}

    def _summed(
        self, losses: Tensor, predictions: Tensor, examples: Sequence[GraderExample]
    ) -> dict[str, Tensor]:
        """From each case's [cases, terms] losses, and what should not vary with the wording."""
        targets, reworded = _targets(examples, losses.device)
        sums = (losses * targets.isfinite()[:, : len(self.terms)]).sum(0)
        variance = paraphrase_loss(predictions[reworded]).sum()
        return dict(zip(self.terms, sums, strict=True)) | {"paraphrase": variance}


class HeadsObjective(_Objective):
    terms = _TERMS

    def sums(
        self, model: Callable[..., HeadOutput], examples: Sequence[GraderExample]
    ) -> dict[str, Tensor]:
        output = model([case[:2] for example in examples for case in example.cases])
        targets, _ = _targets(examples, output.quality.device)
        success, score, teleop, progress = targets.nan_to_num().unbind(1)
        binary = partial(functional.binary_cross_entropy_with_logits, reduction="none")
        # In points of the score, and linear past one point, since raters have outliers.
        huber = partial(functional.smooth_l1_loss, reduction="none")
        losses = [
            binary(output.success_logit, success),
            huber(LOWEST_SCORE + _SCALE * output.quality, score),
            binary(output.teleop_logit, teleop),
            huber(_SCALE * output.progress, _SCALE * progress),
        ]
        verdicts = [output.quality, output.success_logit.sigmoid(), output.teleop_logit.sigmoid()]
        return self._summed(torch.stack(losses, 1), torch.stack(verdicts, 1), examples)


class TextObjective(_Objective):
    """The cross-entropy of the written verdict, field by field."""

    terms = FIELDS

    def sums(self, model: nn.Module, examples: Sequence[GraderExample]) -> dict[str, Tensor]:
        cases = [case for example in examples for case in example.cases]
        likelihoods = model(
            [(summary, text, [written(targets)]) for summary, text, targets in cases]
        )
        labelled = _targets(examples, likelihoods.device)[0].isfinite()[:, : len(FIELDS)]
        return self._summed(-likelihoods.sum(2), likelihoods[:, :, 1].exp() * labelled, examples)


def written(targets: Targets) -> list[str]:
    """A mean of several raters' scores is rounded, since the text has whole numbers."""
    places = [targets.success, targets.score - LOWEST_SCORE, targets.teleop]
    return [
        UNLABELLED if isnan(place) else CHOICES[field][int(place + 0.5)]
        for field, place in zip(FIELDS, places, strict=True)
    ]


def _targets(examples: Sequence[GraderExample], device: torch.device) -> tuple[Tensor, Tensor]:
    rows = [case[2] for example in examples for case in example.cases]
    sizes = [len(example.cases) for example in examples]
    reworded = offset_pairs([example.reworded_pairs for example in examples], sizes)
    return torch.tensor(rows, dtype=torch.float32, device=device), reworded.to(device)
