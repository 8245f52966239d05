"""Run many branches of one context through the language model in a single pass.

A row holds the context once and then every branch. A block mask lets a branch see the context and
itself, and its positions go on from the context's. So each branch gives what it would give alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone import Backbone

Piece = str | Pixels  # text, or an image of the backbone's size

_CONTEXT = -1  # in place of a branch's number


@dataclass(frozen=True)
class Prompt:
    """A user's message with several alternative endings."""

    context: Sequence[Piece]
    branches: Sequence[Sequence[Piece]]


@dataclass(frozen=True)
class BranchStates:
    """The language model's last hidden states, for the branches of all prompts in order."""

    answer: Tensor  # [branches, hidden]: where the answer would begin
    image: Tensor  # [branches, rows, columns, hidden]: over each branch's last image


@dataclass(frozen=True)
class _Block:
    """A context or a branch, as tokens."""

    tokens: Tensor
    positions: Tensor  # [axes, tokens]
    is_image: Tensor
    images: list[Pixels]
    prompt: int
    branch: int


def read_branches(backbone: Backbone, prompts: Sequence[Prompt]) -> BranchStates:
    rows = _fill_rows([_blocks(backbone, prompt, number) for number, prompt in enumerate(prompts)])
    blocks = [block for row in rows for block in row]

    def padded(per_block: Sequence[Tensor], padding: int) -> Tensor:
        """[..., rows, length] from a [..., tokens] for each block."""
        pieces = iter(per_block)
        joined = [torch.cat([next(pieces) for _ in row], dim=-1).transpose(0, -1) for row in rows]
        stacked = torch.nn.utils.rnn.pad_sequence(joined, batch_first=True, padding_value=padding)
        return (stacked if stacked.ndim == 2 else stacked.permute(2, 0, 1)).to(backbone.device)

    tokens = padded([block.tokens for block in blocks], 0)
    positions = padded([block.positions for block in blocks], 0)
    is_image = padded([block.is_image for block in blocks], False)
    prompt = padded([torch.full_like(block.tokens, block.prompt) for block in blocks], -1)
    branch = padded([torch.full_like(block.tokens, block.branch) for block in blocks], _CONTEXT)

    embeddings = backbone.language.get_input_embeddings()(tokens)
    features = backbone.encode([image for block in blocks for image in block.images])
    features = rearrange(features, "image level token hidden -> level (image token) hidden")
    embeddings = embeddings.masked_scatter(is_image[..., None], features[0].to(embeddings.dtype))
    mask = _block_mask(prompt, branch, embeddings.dtype)
    hidden = backbone.run_language(embeddings, mask, positions, is_image, features[1:])

    # Where each branch's tokens lie in the flattened rows.
    places = {}
    for number, row in enumerate(rows):
        start = number * tokens.shape[1]
        for block in row:
            span = start + torch.arange(len(block.tokens))
            if block.branch != _CONTEXT:
                last_image = span[block.is_image][-(backbone.grid**2) :]
                places[block.prompt, block.branch] = torch.cat([last_image, span[-1:]])
            start += len(span)
    picked = hidden.flatten(0, 1)[torch.stack([places[key] for key in sorted(places)])]
    return BranchStates(picked[:, -1], picked[:, :-1].unflatten(1, (backbone.grid, backbone.grid)))


def _blocks(backbone: Backbone, prompt: Prompt, number: int) -> list[_Block]:
    opening, closing = map(backbone.special_tokens, backbone.image_markers())
    image_positions = backbone.image_positions()

    def block(parts: Sequence[list[int] | Piece], start: int, branch: int) -> _Block:
        runs: list[list[int] | None] = []  # None stands for an image's own tokens
        for part in parts:
            if isinstance(part, str | list):
                runs.append(backbone.text_tokens(part) if isinstance(part, str) else part)
            else:
                runs += [opening, None, closing]
        tokens, positions, is_image = [], [], []
        for run in filter(lambda run: run != [], runs):
            ids = [backbone.image_token_id] * backbone.grid**2 if run is None else run
            in_line = torch.arange(len(ids)).expand(len(image_positions), -1)
            positions.append(start + (image_positions if run is None else in_line))
            start = int(positions[-1].max()) + 1
            tokens += ids
            is_image += [run is None] * len(ids)
        images = [part for part in parts if not isinstance(part, str | list)]
        return _Block(
            torch.tensor(tokens),
            torch.cat(positions, 1),
            torch.tensor(is_image),
            images,
            number,
            branch,
        )

    context = block([backbone.user_turn, *prompt.context], 0, _CONTEXT)
    start = int(context.positions.max()) + 1
    return [context] + [
        block([*pieces, backbone.answer_turn], start, branch)
        for branch, pieces in enumerate(prompt.branches)
    ]


def _fill_rows(prompts: Sequence[list[_Block]]) -> list[list[_Block]]:
    """Rows as long as the longest prompt, with short prompts sharing one to save padding."""

    def length(blocks: Sequence[_Block]) -> int:
        return sum(len(block.tokens) for block in blocks)

    capacity = max(map(length, prompts))
    rows: list[list[_Block]] = []
    for blocks in sorted(prompts, key=length, reverse=True):
        row = next((row for row in rows if length(row) + length(blocks) <= capacity), None)
        if row is None:
            rows.append(row := [])
        row += blocks
    return rows


def _block_mask(prompt: Tensor, branch: Tensor, dtype: torch.dtype) -> Tensor:
    """Additive [rows, 1, query, key], from each token's prompt and branch numbers."""
    same_prompt = prompt[:, :, None] == prompt[:, None, :]
    shared = (branch[:, :, None] == branch[:, None, :]) | (branch[:, None, :] == _CONTEXT)
    visible = (same_prompt & shared).tril()
    mask = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return mask.masked_fill(~visible, torch.finfo(dtype).min)[:, None]
