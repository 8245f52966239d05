"""The PRM's objective: bins, ranking, success, paraphrases and hops."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from densejudge.models.progress.judge import PotentialJudge
from densejudge.models.progress.losses import bin_loss, ranking_loss, success_loss
from densejudge.models.progress.model import ProgressOutput
from densejudge.train.progress.examples import PrmExample
from densejudge.train.progress.recipe import LossSettings
from densejudge.train.runs.losses import offset_pairs, paraphrase_loss

T = TypeVar("T")

MIN_ROOM = 0.1  # of progress: a hop's error is never magnified more than by dividing by this
_HOP_TOLERANCE = 0.1  # below this error the hop's loss is quadratic, and above it linear


def hop_loss(before: Tensor, after: Tensor, hop: Tensor) -> Tensor:
    """Huber's loss of (after - before) / room - hop. The room is 1 - before, or going back, before.

    It is computed as (after - before - hop × room) / max(room, 0.1). So it is finite at 0 and 1,
    and exact predictions still give zero where the room is small.
    """
    room = torch.where(hop > 0, 1 - before, torch.where(hop < 0, before, 1.0))
    error = (after - before - hop * room) / room.clamp(min=MIN_ROOM)
    zero = torch.zeros_like(error)
    return functional.smooth_l1_loss(error, zero, beta=_HOP_TOLERANCE, reduction="none")


class _Targets(NamedTuple):
    """The examples' labels and pairs, with their states numbered through the batch."""

    progress: Tensor  # NaN: no label
    success: Tensor
    ranked: Tensor
    reworded: Tensor

    @classmethod
    def of(
        cls, examples: Sequence[PrmExample], device: torch.device, *, reads_instruction: bool
    ) -> "_Targets":
        """A head that reads no instruction gets no label for a state under a wrong one."""
        sizes = [len(example.progress) for example in examples]
        labels = [
            pair if reads_instruction or state not in example.misinstructed else (nan, nan)
            for example in examples
            for state, pair in enumerate(zip(example.progress, example.success, strict=True))
        ]
        progress, success = torch.tensor(labels, device=device).unbind(1)
        return cls(
            progress,
            success,
            offset_pairs([example.ranked_pairs for example in examples], sizes).to(device),
            offset_pairs([example.reworded_pairs for example in examples], sizes).to(device),
        )

    def counts(self) -> dict[str, int]:
        return {
            "bins": int(self.progress.isfinite().sum()),
            "ranking": len(self.ranked),
            "success": int(self.success.isfinite().sum()),
        }

    def sums(self, output: ProgressOutput) -> dict[str, Tensor]:
        has_progress, has_success = self.progress.isfinite(), self.success.isfinite()
        return {
            "bins": bin_loss(output.bin_logits[has_progress], self.progress[has_progress]).sum(),
            "ranking": ranking_loss(*output.progress[self.ranked].unbind(1)).sum(),
            "success": success_loss(
                output.success_logit[has_success], self.success[has_success]
            ).sum(),
        }


class PrmObjective:
    """A comparison beside a backbone has its own copy of the bin, ranking and success terms."""

    def __init__(self, settings: LossSettings, judge: PotentialJudge[Any]) -> None:
        self.reads_instruction = judge.card.reads_instruction
        self.has_comparison_terms = "comparison" in judge.parts()
        main = {
            "bins": settings.bin_weight,
            "ranking": settings.ranking_weight,
            "success": settings.success_weight,
        }
        self.weights = main | {"paraphrase": settings.paraphrase_weight, "hop": settings.hop_weight}
        if self.has_comparison_terms:
            self.weights |= _of_comparison(main)

    def counts(self, examples: Sequence[PrmExample]) -> dict[str, int]:
        cpu = torch.device("cpu")
        targets = _Targets.of(examples, cpu, reads_instruction=self.reads_instruction)
        counts = targets.counts() | {
            "paraphrase": len(targets.reworded),
            "hop": sum(len(example.hops) for example in examples),
        }
        if self.has_comparison_terms:
            counts |= _of_comparison(_Targets.of(examples, cpu, reads_instruction=False).counts())
        return counts

    def sums(self, model: nn.Module, examples: Sequence[PrmExample]) -> dict[str, Tensor]:
        """An empty term stays in the graph, so that DDP sees a gradient for every head."""
        output: ProgressOutput = model(
            [prompt for example in examples for prompt in example.prompts]
        )
        device = output.bin_logits.device
        targets = _Targets.of(examples, device, reads_instruction=self.reads_instruction)
        hopped, hops = _hops(examples, device)
        before, after = output.progress[hopped].unbind(1)
        predictions = torch.stack([output.progress, output.success_logit.sigmoid()], dim=1)
        sums = targets.sums(output) | {
            "paraphrase": paraphrase_loss(predictions[targets.reworded]).sum(),
            "hop": hop_loss(before, after, hops).sum(),
        }
        if output.comparison is not None:
            without_instruction = _Targets.of(examples, device, reads_instruction=False)
            sums |= _of_comparison(without_instruction.sums(output.comparison))
        return sums


def _of_comparison(terms: Mapping[str, T]) -> dict[str, T]:
    return {f"comparison_{name}": value for name, value in terms.items()}


def _hops(examples: Sequence[PrmExample], device: torch.device) -> tuple[Tensor, Tensor]:
    """The states before and after, numbered through the batch, and the hop between them."""
    sizes = [len(example.progress) for example in examples]
    return (
        offset_pairs([example.hop_pairs for example in examples], sizes).to(device),
        torch.tensor([hop for example in examples for hop in example.hops], device=device),
    )
