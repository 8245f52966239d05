"""How far a frame is from the good ends of a task, patch by patch. Nothing here is trained.

A frame can differ from them in two ways. It can lack the *key patches*, which every good end has
and no unfinished frame does, such as the ball inside the cup. Or it can have *stray patches*, which
no good end has, such as a cup on its side. A patch is matched to the nearest one anywhere in the
other frame, so objects may be in other places.
"""

from typing import NamedTuple

import torch
from einops import einsum
from torch import Tensor
from torch.nn import functional

_KEY_PATCHES = 2  # of each good end; with more, the gripper's pose is among them
_STRAY_PATCHES = 5
_STRAY_WEIGHT = 0.5  # stray patches are the noisier sign, since the arm can end in any pose
_UNFINISHED_WEIGHT = 0.5
_FAILURES_FOR_HALF_WEIGHT = 4  # so many failures count as much as all the early frames


def patch_distances(frames: Tensor, others: Tensor) -> Tensor:
    """[frames, others, patches]: the cosine distance from each patch to its nearest in each other.

    Both are [count, patches, width].
    """
    frames, others = (functional.normalize(patches.float(), dim=-1) for patches in (frames, others))
    pattern = "other q width, p width -> other q p"
    return 1 - torch.stack([einsum(others, frame, pattern).amax(dim=1) for frame in frames])


class Roles(NamedTuple):
    """Which of a task's frames show what. Each entry is the index of a frame."""

    successes: Tensor  # [successes, frames]: a success's unfinished frames, and last its end
    failures: Tensor  # [failures]: their ends

    @property
    def good_ends(self) -> Tensor:
        return self.successes[:, -1]

    @property
    def early_frames(self) -> Tensor:
        return self.successes[:, :-1]

    @property
    def unfinished(self) -> Tensor:
        return torch.cat([self.early_frames.flatten(), self.failures])

    def without(self, end: int) -> "Roles":
        """The roles without the episode that ends on this frame."""
        return Roles(self.successes[self.good_ends != end], self.failures[self.failures != end])


def key_patches(distances: Tensor, roles: Roles) -> Tensor:
    """[successes, keys]: the patches of each good end that best tell done from unfinished.

    `distances` is `patch_distances` among all the task's frames.
    """
    from_ends = distances[roles.good_ends]
    to_good = from_ends[:, roles.good_ends].sum(dim=1) / max(len(from_ends) - 1, 1)  # not its own
    to_unfinished = from_ends[:, roles.early_frames].amin(dim=2).mean(dim=1)
    if count := len(roles.failures):
        to_failed = from_ends[:, roles.failures].mean(dim=1)
        to_unfinished = to_unfinished.lerp(to_failed, count / (count + _FAILURES_FOR_HALF_WEIGHT))
    return (to_unfinished - to_good).topk(_KEY_PATCHES).indices


class Mismatch(NamedTuple):
    """How some frames differ from the good ends."""

    missing: Tensor  # [frames, successes]: the distance from that end's key patches to the frame
    stray: Tensor  # [frames, patches]: how little each patch belongs in a good end

    @classmethod
    def of(cls, to_examples: Tensor, from_ends: Tensor, roles: Roles, keys: Tensor) -> "Mismatch":
        """From `patch_distances` of the frames to the examples, and of the good ends to them."""
        missing = from_ends.take_along_dim(keys[:, None], dim=2).mean(dim=2).T
        to_good = to_examples[:, roles.good_ends].amin(dim=1)
        # A patch that is known from unfinished frames is worse than one that is merely new.
        to_unfinished = to_examples[:, roles.unfinished].amin(dim=1)
        return cls(missing, to_good - _UNFINISHED_WEIGHT * to_unfinished)

    @property
    def stray_patches(self) -> Tensor:
        """[frames, 5]: the indices of the patches that count."""
        return self.stray.topk(_STRAY_PATCHES).indices

    @property
    def total(self) -> Tensor:
        stray = self.stray.take_along_dim(self.stray_patches, dim=1).mean(dim=1)
        return self.missing.mean(dim=1) + _STRAY_WEIGHT * stray
