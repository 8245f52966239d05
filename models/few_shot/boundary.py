"""The mismatch at which an end stops being a success, from examples that are each left out."""

from typing import NamedTuple

import torch
from torch import Tensor

from densejudge.models.few_shot.matching import Mismatch, Roles, key_patches

# With no failures, the boundary lies this many deviations above the good ends' mean, which passes
# about nine in ten. It stays within these shares of the way from there to the unfinished frames.
_DEVIATIONS = 1.5
_NEAREST, _FURTHEST = 0.35, 0.6
_LOGIT_OF_A_USUAL_SUCCESS = 3.0  # a chance of 0.95
_SMALLEST_MARGIN = 1e-4

_FEWEST_TO_SUSPECT = 6  # fewer successes do not show what is usual
_SUSPECT_DEVIATIONS, _SUSPECT_SHARE = 3.0, 0.85
_MAD_TO_DEVIATION = 1.4826


class LeftOut(NamedTuple):
    """The mismatch of each example with all the other episodes."""

    good: Tensor  # [successes]
    early: Tensor  # [successes, frames]
    failed: Tensor  # [failures]

    @classmethod
    def of(cls, distances: Tensor, roles: Roles) -> "LeftOut":
        def mismatch(frames: Tensor) -> Tensor:
            others = roles.without(int(frames[-1]))
            from_ends = distances[:, frames][others.good_ends]
            keys = key_patches(distances, others)
            return Mismatch.of(distances[frames], from_ends, others, keys).total

        successes = torch.stack(list(map(mismatch, roles.successes)))
        failed = torch.tensor([mismatch(end[None]).item() for end in roles.failures])
        return cls(successes[:, -1], successes[:, :-1], failed)


class Boundary(NamedTuple):
    mismatch: float  # at which the chance of success is one half
    scale: float  # the mismatch that changes its logit by one

    @classmethod
    def fit(cls, left_out: LeftOut) -> "Boundary":
        usual = left_out.good.mean()
        way = (left_out.early.mean() - usual).clamp(min=0)
        margin = (_DEVIATIONS * left_out.good.std()).clamp(_NEAREST * way, _FURTHEST * way)
        if count := len(left_out.failed):  # real failures move it to halfway between the outcomes
            halfway = (left_out.failed.quantile(0.5) - usual).clamp(min=0) / 2
            margin = margin.lerp(halfway, count / (count + 2))
        margin = margin.clamp(min=_SMALLEST_MARGIN)
        return cls(float(usual + margin), float(margin) / _LOGIT_OF_A_USUAL_SUCCESS)

    def logits(self, mismatch: Tensor) -> Tensor:
        return (self.mismatch - mismatch) / self.scale


def without_suspects(distances: Tensor, roles: Roles) -> Roles:
    """The roles without the successes whose ends look unfinished, which may be mislabelled.

    A suspect lies far outside the other good ends, and most of the way to the unfinished frames.
    """
    fewest = max(_FEWEST_TO_SUSPECT - 1, (len(roles.successes) + 1) // 2)
    while len(roles.successes) > fewest:
        good, early, _ = LeftOut.of(distances, roles)
        usual = good.median()
        deviation = _MAD_TO_DEVIATION * (good - usual).abs().median()
        limit = (_SUSPECT_DEVIATIONS * deviation).maximum(_SUSPECT_SHARE * (early.mean() - usual))
        if good.max() - usual <= limit:
            break
        roles = roles.without(int(roles.good_ends[good.argmax()]))
    return roles
