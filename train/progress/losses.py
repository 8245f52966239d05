"""The PRM's five losses, each for one item."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from densejudge.models.prm import PrmOutput
from densejudge.train.progress.examples import PrmExample
from densejudge.train.progress.recipe import LossSettings
from densejudge.train.runs.losses import offset_pairs, paraphrase_loss

RANKING_TEMPERATURE = 0.03  # in units of progress: a pair ordered by much more than this is settled
MIN_ROOM = 0.1  # of progress: a hop's error is never magnified more than by dividing by this
_HOP_TOLERANCE = 0.1  # below this error the hop's loss is quadratic, and above it linear


def bin_loss(bin_logits: Tensor, progress: Tensor) -> Tensor:
    """Cross-entropy with the label shared between its two nearest bins, which keeps its mean."""
    bins = torch.arange(bin_logits.shape[1], device=bin_logits.device)
    target = (1 - (progress[:, None] * (len(bins) - 1) - bins).abs()).clamp(min=0)
    return functional.cross_entropy(bin_logits, target, reduction="none")


def ranking_loss(ahead: Tensor, behind: Tensor) -> Tensor:
    return functional.softplus((behind - ahead) / RANKING_TEMPERATURE)


def hop_loss(before: Tensor, after: Tensor, hop: Tensor) -> Tensor:
    """Huber's loss of (after - before) / room - hop. The room is 1 - before, or going back, before.

    It is computed as (after - before - hop × room) / max(room, 0.1). So it is finite at 0 and 1,
    and exact predictions still give zero where the room is small.
    """
    room = torch.where(hop > 0, 1 - before, torch.where(hop < 0, before, 1.0))
    error = (after - before - hop * room) / room.clamp(min=MIN_ROOM)
    zero = torch.zeros_like(error)
    return functional.smooth_l1_loss(error, zero, beta=_HOP_TOLERANCE, reduction="none")


def success_loss(logit: Tensor, success: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logit, success, reduction="none")


class PrmObjective:
    def __init__(self, settings: LossSettings) -> None:
        self.weights = {
            "bins": settings.bin_weight,
            "ranking": settings.ranking_weight,
            "success": settings.success_weight,
            "paraphrase": settings.paraphrase_weight,
            "hop": settings.hop_weight,
        }

    def counts(self, examples: Sequence[PrmExample]) -> dict[str, int]:
        progress, success, ranked, reworded = _targets(examples, torch.device("cpu"))
        return {
            "bins": int(progress.isfinite().sum()),
            "ranking": len(ranked),
            "success": int(success.isfinite().sum()),
            "paraphrase": len(reworded),
            "hop": sum(len(example.hops) for example in examples),
        }

    def sums(self, model: nn.Module, examples: Sequence[PrmExample]) -> dict[str, Tensor]:
        """An empty term stays in the graph, so that DDP sees a gradient for every head."""
        output: PrmOutput = model([prompt for example in examples for prompt in example.prompts])
        progress, success, ranked, reworded = _targets(examples, output.bin_logits.device)
        has_progress, has_success = progress.isfinite(), success.isfinite()
        hopped, hops = _hops(examples, output.bin_logits.device)
        before, after = output.progress[hopped].unbind(1)
        predictions = torch.stack([output.progress, output.success_logit.sigmoid()], dim=1)
        return {
            "bins": bin_loss(output.bin_logits[has_progress], progress[has_progress]).sum(),
            "ranking": ranking_loss(*output.progress[ranked].unbind(1)).sum(),
            "success": success_loss(output.success_logit[has_success], success[has_success]).sum(),
            "paraphrase": paraphrase_loss(predictions[reworded]).sum(),
            "hop": hop_loss(before, after, hops).sum(),
        }


def _hops(examples: Sequence[PrmExample], device: torch.device) -> tuple[Tensor, Tensor]:
    """The states before and after, numbered through the batch, and the hop between them."""
    sizes = [len(example.progress) for example in examples]
    return (
        offset_pairs([example.hop_pairs for example in examples], sizes).to(device),
        torch.tensor([hop for example in examples for hop in example.hops], device=device),
    )


def _targets(
    examples: Sequence[PrmExample], device: torch.device
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The examples' labels and pairs, with their states numbered through the batch."""
    sizes = [len(example.progress) for example in examples]
    return (
        torch.tensor([label for example in examples for label in example.progress], device=device),
        torch.tensor([label for example in examples for label in example.success], device=device),
        offset_pairs([example.ranked_pairs for example in examples], sizes).to(device),
        offset_pairs([example.reworded_pairs for example in examples], sizes).to(device),
    )
