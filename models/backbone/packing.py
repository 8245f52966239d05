"""Lay out prompts so that all branches of a context are read in one pass.

A row holds the context once and then every branch. A block mask lets a branch see the context and
itself, and its positions go on from the context's. So each branch gives what it would give alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.families import Family
from densejudge.models.backbone.processing import PromptProcessor
from densejudge.models.backbone.prompt import (
    SOFT_TOKEN,
    BranchIndices,
    Piece,
    Prompt,
    SoftTokens,
)

_CONTEXT = -1  # in place of a branch's number


@dataclass(frozen=True)
class Block:
    """A context or a branch, as tokens."""

    prompt: int
    branch: int
    input_ids: Tensor
    position_ids: Tensor  # [axes, tokens]
    is_image: Tensor
    images: list[Pixels]
    soft_tokens: list[Tensor]
    # The tokens to return: a context's instruction, or a branch's last token and completion.
    output_slice: slice

    def __len__(self) -> int:
        return len(self.input_ids)


Row = Sequence[Block]


@dataclass(frozen=True)
class PackedBatch:
    """Rows of blocks, padded on the right."""

    input_ids: Tensor  # [rows, length]
    position_ids: Tensor  # [axes, rows, length]
    visible: Tensor  # [rows, query, key]
    is_token: Tensor  # [rows, length]: not padding
    is_image: Tensor
    images: list[Pixels]
    soft_tokens: SoftTokens


def to_blocks(
    processor: PromptProcessor, family: Family, prompt: Prompt, number: int
) -> list[Block]:
    """The context, and then each branch. `number` tells this prompt from others in its row."""
    opening, closing = map(processor.markup_ids, family.image_markers())
    image_positions = family.image_positions(processor.image_grid[0]).numpy()

    def block(branch: int, parts: Sequence[list[int] | Piece], start: int, keep: slice) -> Block:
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
            number,
            branch,
            torch.tensor(input_ids),
            torch.from_numpy(np.hstack(position_ids)),
            torch.tensor(is_image),
            [part for part in parts if isinstance(part, np.ndarray)],
            [part for part in parts if isinstance(part, Tensor)],
            keep,
        )

    turn, instruction = processor.prefix_ids, processor.instruction_ids(prompt.instruction)
    of_instruction = slice(len(turn), len(turn) + len(instruction))
    blocks = [block(_CONTEXT, [turn, instruction, *prompt.context], 0, of_instruction)]
    start = int(blocks[0].position_ids.max()) + 1
    for branch, pieces in enumerate(prompt.branches):
        completion = prompt.completion(branch)
        parts = [*pieces, processor.suffix_ids, completion]
        blocks.append(block(branch, parts, start, slice(-1 - len(completion), None)))
    return blocks


def fill_rows(prompts: Sequence[list[Block]]) -> list[list[Block]]:
    """Rows as long as the longest prompt, with short prompts sharing one to save padding."""

    def length(blocks: Row) -> int:
        return sum(map(len, blocks))

    capacity = max(map(length, prompts))
    rows: list[list[Block]] = []
    for blocks in sorted(prompts, key=length, reverse=True):
        row = next((row for row in rows if length(row) + length(blocks) <= capacity), None)
        if row is None:
            rows.append(row := [])
        row += blocks
    return rows


def pack(rows: Sequence[Row], device: torch.device) -> PackedBatch:
    blocks = [block for row in rows for block in row]

    def padded(per_block: Sequence[Tensor], padding: int) -> Tensor:
        """[rows, length, ...] from a [tokens, ...] for each block."""
        pieces = iter(per_block)
        joined = [torch.cat([next(pieces) for _ in row]) for row in rows]
        return pad_sequence(joined, batch_first=True, padding_value=padding).to(device)

    input_ids = padded([block.input_ids for block in blocks], 0)
    prompt = padded([torch.full([len(block)], block.prompt) for block in blocks], -1)
    branch = padded([torch.full([len(block)], block.branch) for block in blocks], _CONTEXT)
    same_prompt = prompt[:, :, None] == prompt[:, None, :]
    shared = (branch[:, :, None] == branch[:, None, :]) | (branch[:, None, :] == _CONTEXT)
    return PackedBatch(
        input_ids=input_ids.clamp(min=0),
        position_ids=padded([block.position_ids.T for block in blocks], 0).permute(2, 0, 1),
        visible=(same_prompt & shared).tril(),
        is_token=prompt >= 0,
        is_image=padded([block.is_image for block in blocks], False),
        images=[image for block in blocks for image in block.images],
        soft_tokens=SoftTokens(
            input_ids == SOFT_TOKEN, [tokens for block in blocks for tokens in block.soft_tokens]
        ),
    )


def branch_indices(rows: Sequence[Row], tokens_per_image: int) -> list[BranchIndices]:
    """Where each branch lies in the packed rows, in the order of prompts and branches."""
    width = max(sum(map(len, row)) for row in rows)
    instructions, branches = {}, {}
    for number, row in enumerate(rows):
        end = number * width
        for block in row:
            index = torch.arange(end, end := end + len(block))
            if block.branch == _CONTEXT:
                instructions[block.prompt] = index[block.output_slice]
            else:
                branches[block.prompt, block.branch] = BranchIndices(
                    instructions[block.prompt],
                    index[block.is_image][-tokens_per_image:] if block.images else None,
                    index[block.output_slice],
                )
    return [branches[key] for key in sorted(branches)]
