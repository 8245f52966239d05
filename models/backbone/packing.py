"""Lay out prompts so that all branches of a context are read in one pass.

One row holds all prompts, so there is no padding. Each has its context once and then every branch.
A branch attends to the context and to itself, and its positions go on from the context's. So each
branch gives what it would give alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.attention import Span
from densejudge.models.backbone.families import Family
from densejudge.models.backbone.processing import PromptProcessor
from densejudge.models.backbone.prompt import (
    SOFT_TOKEN,
    BranchIndices,
    Piece,
    Prompt,
    SoftTokens,
)


@dataclass(frozen=True)
class Block:
    """A context or a branch, as tokens."""

    input_ids: Tensor
    position_ids: Tensor  # [axes, tokens]
    is_image: Tensor
    images: list[Pixels]
    soft_tokens: list[Tensor]
    # The tokens to return: a context's instruction, or a branch's last token and completion.
    output_slice: slice

    def __len__(self) -> int:
        return len(self.input_ids)


@dataclass(frozen=True)
class PackedBatch:
    """Blocks, joined into one row."""

    input_ids: Tensor  # [1, length]
    position_ids: Tensor  # [axes, 1, length]
    is_image: Tensor
    images: list[Pixels]
    soft_tokens: SoftTokens


def to_blocks(processor: PromptProcessor, family: Family, prompt: Prompt) -> list[Block]:
    """The context, and then each branch."""
    opening, closing = map(processor.markup_ids, family.image_markers())
    image_positions = family.image_positions(processor.image_grid[0]).numpy()

    def block(parts: Sequence[list[int] | Piece], start: int, keep: slice) -> Block:
        runs: list[list[int] | None] = []  # None stands for an image's own tokens
        for part in parts:
            if isinstance(part, np.ndarray):
                runs += [opening, None, closing]
            else:
                runs.append(part if isinstance(part, list) else processor.piece_ids(part))
        input_ids, position_ids, is_image = [], [], []
        for run in filter(lambda run: run != [], runs):
            ids = [processor.image_token_id] * processor.tokens_per_image if run is None else run
            in_line = np.arange(len(ids))[None].repeat(len(image_positions), axis=0)
            position_ids.append(start + (image_positions if run is None else in_line))
            start = int(position_ids[-1].max()) + 1
            input_ids += ids
            is_image += [run is None] * len(ids)
        return Block(
            torch.tensor(input_ids),
            torch.from_numpy(np.hstack(position_ids)),
            torch.tensor(is_image),
            [part for part in parts if isinstance(part, np.ndarray)],
            [part for part in parts if isinstance(part, Tensor)],
            keep,
        )

    turn, instruction = processor.prefix_ids, processor.instruction_ids(prompt.instruction)
    of_instruction = slice(len(turn), len(turn) + len(instruction))
    blocks = [block([turn, instruction, *prompt.context], 0, of_instruction)]
    start = int(blocks[0].position_ids.max()) + 1
    for branch, pieces in enumerate(prompt.branches):
        completion = prompt.completion(branch)
        parts = [*pieces, processor.suffix_ids, completion]
        blocks.append(block(parts, start, slice(-1 - len(completion), None)))
    return blocks


def pack(blocks: Sequence[Block], device: torch.device) -> PackedBatch:
    input_ids = torch.cat([block.input_ids for block in blocks])[None].to(device)
    soft_tokens = [tokens for block in blocks for tokens in block.soft_tokens]
    return PackedBatch(
        input_ids=input_ids.clamp(min=0),
        position_ids=torch.hstack([block.position_ids for block in blocks])[:, None].to(device),
        is_image=torch.cat([block.is_image for block in blocks])[None].to(device),
        images=[image for block in blocks for image in block.images],
        soft_tokens=SoftTokens(input_ids == SOFT_TOKEN, soft_tokens),
    )


def prompt_spans(prompts: Sequence[Sequence[Block]]) -> list[Span]:
    """A prompt with one branch is a single sequence, which saves a kernel call."""
    spans = []
    for context, *branches in prompts:
        if len(branches) == 1:
            spans.append(Span(1, len(context) + len(branches[0])))
        else:
            spans += [Span(1, len(context)), *branch_spans(context, branches)]
    return spans


def branch_spans(context: Block, branches: Sequence[Block]) -> list[Span]:
    return [Span(len([*same]), length, len(context)) for length, same in groupby(branches, len)]


def branch_indices(
    prompts: Sequence[Sequence[Block]], tokens_per_image: int
) -> list[BranchIndices]:
    """Where each branch lies in the packed row."""
    found, end = [], 0
    for context, *branches in prompts:
        instruction = torch.arange(end, end := end + len(context))[context.output_slice]
        for block in branches:
            index = torch.arange(end, end := end + len(block))
            image = index[block.is_image][-tokens_per_image:] if block.images else None
            found.append(BranchIndices(instruction, image, index[block.output_slice]))
    return found
