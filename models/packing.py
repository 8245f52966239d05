"""Run many branches of one context through the language model in a single pass.

A row holds the context once and then every branch. A block mask lets a branch see the context and
itself, and its positions go on from the context's. So each branch gives what it would give alone.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from transformers import Cache, DynamicCache

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone import Backbone, DeepFeatures

# Text, an image of the backbone's size, or [tokens, hidden] to stand in for words' embeddings.
Piece = str | Pixels | Tensor

_CONTEXT = -1  # in place of a branch's number
_VECTOR = -1  # in place of a token's


@dataclass(frozen=True)
class Prompt:
    """A user's message with several alternative endings."""

    task: str  # opens the message
    context: Sequence[Piece]
    branches: Sequence[Sequence[Piece]]
    replies: Sequence[list[int]] = ()  # if any, the model's answer in each branch, as tokens
    tint: Tensor | None = None  # [hidden]: added to the embedding of every token of the branches


class BranchStates(NamedTuple):
    """The language model's last hidden states, for the branches of all prompts in order."""

    task: Tensor  # [branches, tokens, hidden]: over the task, a short one repeating its last token
    answer: Tensor  # [branches, hidden]: where the answer would begin
    image: Tensor  # [branches, rows, columns, hidden]: over each branch's last image, or zeros
    reply: Tensor  # [tokens, hidden]: those that predict each token of the replies


@dataclass(frozen=True)
class _Block:
    """A context or a branch, as tokens."""

    tokens: Tensor
    positions: Tensor  # [axes, tokens]
    is_image: Tensor
    images: list[Pixels]
    vectors: list[Tensor]
    tint: Tensor | None
    prompt: int
    branch: int
    task: slice  # a context's tokens that spell the task


@dataclass(frozen=True)
class Packed:
    """Rows of blocks, padded on the right, as the language model takes them."""

    embeddings: Tensor  # [rows, length, hidden]
    mask: Tensor
    positions: Tensor  # [axes, rows, length]
    is_token: Tensor  # [rows, length]: not padding
    deep: DeepFeatures | None

    def run(self, backbone: Backbone, cache: Cache | None = None) -> Tensor:
        return backbone.run_language(self.embeddings, self.mask, self.positions, self.deep, cache)


def read_branches(backbone: Backbone, prompts: Sequence[Prompt]) -> BranchStates:
    rows = _fill_rows([_blocks(backbone, prompt, number) for number, prompt in enumerate(prompts)])
    return _branch_states(_pack(backbone, rows).run(backbone), rows, prompts, backbone.grid)


def read_in_turn(backbone: Backbone, prompt: Prompt, at_once: int) -> Iterator[BranchStates]:
    """`read_branches` for scoring very many branches of one length, a few at a time.

    The context is read once and kept as a cache. Each branch then has a row of its own, so that
    attention spends nothing on the others.
    """
    context, *branches = _blocks(backbone, prompt, 0)
    opening = _pack(backbone, [[context]]).run(backbone, known := DynamicCache())
    for start in range(0, len(branches), at_once):
        some, cache = branches[start : start + at_once], deepcopy(known)
        cache.batch_repeat_interleave(len(some))
        packed = _pack(backbone, [[branch] for branch in some])
        seeing_context = nn.functional.pad(packed.mask, (len(context.tokens), 0))
        hidden = replace(packed, mask=seeing_context).run(backbone, cache)
        as_one_row = torch.cat([opening, hidden.flatten(0, 1)[None]], dim=1)
        yield _branch_states(as_one_row, [[context, *some]], [prompt], backbone.grid)


def reply_likelihoods(
    backbone: Backbone, prompts: Sequence[Prompt], endings: Sequence[Sequence[list[int]]]
) -> Tensor:
    """[replies, parts]: the log-likelihood of each of the parts that each reply ends with."""
    lengths = [len(reply) for prompt in prompts for reply in prompt.replies]
    states = read_branches(backbone, prompts).reply.split(lengths)
    wanted = [own[-sum(map(len, parts)) :] for own, parts in zip(states, endings, strict=True)]
    parts = [part for ending in endings for part in ending]
    tokens = torch.tensor([token for part in parts for token in part], device=backbone.device)
    logits = backbone.next_token_logits(torch.cat(wanted)).float()
    per_token = -nn.functional.cross_entropy(logits, tokens, reduction="none")
    per_part = [part.sum() for part in per_token.split(list(map(len, parts)))]
    return torch.stack(per_part).view(len(endings), -1)


def pack_apart(backbone: Backbone, prompts: Sequence[Prompt]) -> Packed:
    """A row for each prompt."""
    return _pack(backbone, [_blocks(backbone, prompt, at) for at, prompt in enumerate(prompts)])


def _pack(backbone: Backbone, rows: Sequence[Sequence[_Block]]) -> Packed:
    blocks = [block for row in rows for block in row]

    def padded(per_block: Sequence[Tensor], padding: int) -> Tensor:
        """[..., rows, length] from a [..., tokens] for each block."""
        pieces = iter(per_block)
        joined = [torch.cat([next(pieces) for _ in row], dim=-1).transpose(0, -1) for row in rows]
        stacked = nn.utils.rnn.pad_sequence(joined, batch_first=True, padding_value=padding)
        return (stacked if stacked.ndim == 2 else stacked.permute(2, 0, 1)).to(backbone.device)

    tokens = padded([block.tokens for block in blocks], 0)
    positions = padded([block.positions for block in blocks], 0)
    is_image = padded([block.is_image for block in blocks], False)
    prompt = padded([torch.full_like(block.tokens, block.prompt) for block in blocks], -1)
    branch = padded([torch.full_like(block.tokens, block.branch) for block in blocks], _CONTEXT)

    embeddings = backbone.language.get_input_embeddings()(tokens.clamp(min=0))
    deep = None
    if images := [image for block in blocks for image in block.images]:
        features = rearrange(backbone.encode(images), "n level token h -> level (n token) h")
        embeddings = embeddings.masked_scatter(
            is_image[..., None], features[0].to(embeddings.dtype)
        )
        deep = DeepFeatures(is_image, features[1:])
    if vectors := [vector for block in blocks for vector in block.vectors]:
        is_vector = (tokens == _VECTOR)[..., None]
        embeddings = embeddings.masked_scatter(is_vector, torch.cat(vectors).to(embeddings.dtype))
    if tints := [b.tint.expand(len(b.tokens), -1) for b in blocks if b.tint is not None]:
        tinted = padded([torch.full_like(b.is_image, b.tint is not None) for b in blocks], False)
        added = torch.cat(tints).to(embeddings.dtype)
        embeddings = embeddings + torch.zeros_like(embeddings).masked_scatter(
            tinted[..., None], added
        )
    mask = additive_mask(_visible(prompt, branch), embeddings.dtype)
    return Packed(embeddings, mask, positions, prompt >= 0, deep)


def _branch_states(
    hidden: Tensor, rows: Sequence[Sequence[_Block]], prompts: Sequence[Prompt], grid: int
) -> BranchStates:
    blank = hidden.shape[0] * hidden.shape[1]  # one row of zeros stands in for an absent image
    flat = nn.functional.pad(hidden.flatten(0, 1), (0, 0, 0, 1))
    places, tasks = {}, {}
    for number, row in enumerate(rows):
        end = number * hidden.shape[1]
        for block in row:
            span = torch.arange(end, end := end + len(block.tokens))
            if block.branch == _CONTEXT:
                tasks[block.prompt] = span[block.task]
            else:
                replies = prompts[block.prompt].replies
                answer = len(span) - 1 - (len(replies[block.branch]) if replies else 0)
                image = span[block.is_image] if block.images else torch.full([grid**2], blank)
                places[block.prompt, block.branch] = (
                    span[answer],
                    image[-(grid**2) :],
                    span[answer:-1],
                )
    answers, images, predicting = zip(*(places[key] for key in sorted(places)), strict=True)
    longest = torch.arange(max(map(len, tasks.values())))
    filled = {prompt: task[longest.clamp(max=len(task) - 1)] for prompt, task in tasks.items()}
    return BranchStates(
        task=flat[torch.stack([filled[prompt] for prompt, _ in sorted(places)])],
        answer=flat[torch.stack(answers)],
        image=flat[torch.stack(images)].unflatten(1, (grid, grid)),
        reply=flat[torch.cat(predicting)],
    )


def _blocks(backbone: Backbone, prompt: Prompt, number: int) -> list[_Block]:
    opening, closing = map(backbone.special_tokens, backbone.image_markers())
    image_positions, task = backbone.image_positions(), backbone.text_tokens(f" {prompt.task}")

    def block(parts: Sequence[list[int] | Piece], start: int, branch: int) -> _Block:
        runs: list[list[int] | None] = []  # None stands for an image's own tokens
        for part in parts:
            if isinstance(part, str | list):
                runs.append(backbone.text_tokens(part) if isinstance(part, str) else part)
            elif isinstance(part, Tensor):
                runs.append([_VECTOR] * len(part))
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
        return _Block(
            torch.tensor(tokens),
            torch.cat(positions, 1),
            torch.tensor(is_image),
            [part for part in parts if isinstance(part, np.ndarray)],
            [part for part in parts if isinstance(part, Tensor)],
            None if branch == _CONTEXT else prompt.tint,
            number,
            branch,
            slice(len(backbone.user_turn), len(backbone.user_turn) + len(task)),
        )

    context = block([backbone.user_turn, task, *prompt.context], 0, _CONTEXT)
    start = int(context.positions.max()) + 1
    replies = prompt.replies or [[] for _ in prompt.branches]
    return [context] + [
        block([*pieces, backbone.answer_turn, reply], start, branch)
        for branch, (pieces, reply) in enumerate(zip(prompt.branches, replies, strict=True))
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


def _visible(prompt: Tensor, branch: Tensor) -> Tensor:
    """[rows, query, key], from each token's prompt and branch numbers."""
    same_prompt = prompt[:, :, None] == prompt[:, None, :]
    shared = (branch[:, :, None] == branch[:, None, :]) | (branch[:, None, :] == _CONTEXT)
    return (same_prompt & shared).tril()


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[rows, 1, query, key]."""
    mask = torch.zeros(visible.shape, dtype=dtype, device=visible.device)
    return mask.masked_fill(~visible, torch.finfo(dtype).min)[:, None]
