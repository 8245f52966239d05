"""What a backbone is given, and the hidden states that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from densejudge.data_prep.episodes.streams import Pixels

# Text, an image of the backbone's size, or soft tokens: [tokens, hidden] used as word embeddings.
Piece = str | Pixels | Tensor

SOFT_TOKEN = -1  # the id that marks where a soft token goes


@dataclass(frozen=True)
class Prompt:
    """User messages that begin alike. Each is the instruction, the context and then one branch."""

    instruction: str
    context: Sequence[Piece]
    branches: Sequence[Sequence[Piece]]
    completions: Sequence[list[int]] = ()  # if given, the model's answer in each branch, as ids

    def with_completions(self, completions: Sequence[list[int]]) -> "Prompt":
        """This prompt of one branch, answered in each of these ways."""
        return replace(self, branches=[*self.branches] * len(completions), completions=completions)

    @property
    def image_count(self) -> int:
        return sum(map(is_image, chain(self.context, *self.branches)))

    def completion(self, branch: int) -> list[int]:
        return self.completions[branch] if self.completions else []


class BranchStates(NamedTuple):
    """The language model's last hidden states, for the branches of all prompts in order."""

    instruction: Tensor  # [branches, tokens, hidden]; a shorter one repeats its last token
    last_token: Tensor  # [branches, hidden]: the prompt's last, which predicts the answer's first
    image: Tensor  # [branches, rows, columns, hidden]: the branch's last image, or zeros
    completion: Tensor  # [tokens, hidden]: the states that predict each token of the completions


class BranchIndices(NamedTuple):
    """Where one branch's tokens lie in a batch that is flattened to [rows × length]."""

    instruction: Tensor
    image: Tensor | None  # None if the branch has no image
    answer: Tensor  # the prompt's last token, and then the completion


def select_states(
    hidden_states: Tensor, branches: Sequence[BranchIndices], image_grid: tuple[int, int]
) -> BranchStates:
    """Pick each branch's states out of [rows, length, hidden]."""
    flat = nn.functional.pad(hidden_states.flatten(0, 1), (0, 0, 0, 1))
    no_image = torch.full([image_grid[0] * image_grid[1]], len(flat) - 1)  # the row of zeros
    longest = torch.arange(max(len(branch.instruction) for branch in branches))
    instructions = [b.instruction[longest.clamp(max=len(b.instruction) - 1)] for b in branches]
    images = [no_image if branch.image is None else branch.image for branch in branches]
    return BranchStates(
        instruction=flat[torch.stack(instructions)],
        last_token=flat[torch.stack([branch.answer[0] for branch in branches])],
        image=flat[torch.stack(images)].unflatten(1, image_grid),
        completion=flat[torch.cat([branch.answer[:-1] for branch in branches])],
    )


class SoftTokens(NamedTuple):
    """A batch's soft tokens, in reading order."""

    places: Tensor  # [rows, length]: where they go
    values: Sequence[Tensor]  # each [tokens, hidden]

    def put_into(self, embeddings: Tensor) -> Tensor:
        if not self.values:
            return embeddings
        values = torch.cat([*self.values]).to(embeddings.dtype)
        return embeddings.masked_scatter(self.places[..., None], values)


def is_image(piece: object) -> bool:
    return isinstance(piece, np.ndarray)
