"""Let the language model write replies. A prompt is read once, however many replies it gets."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import DynamicCache

from densejudge.models.backbone import Backbone
from densejudge.models.packing import Prompt, additive_mask, pack_apart


@torch.no_grad()
def write_replies(
    backbone: Backbone,
    prompts: Sequence[Prompt],
    of: Sequence[int],
    *,
    most_tokens: int,
    draws: Tensor | None = None,
    temperature: float = 1.0,
) -> list[list[int]]:
    """A reply to each prompt numbered in `of`, with its stop token unless it was cut off.

    Each prompt has one branch. With `draws`, [replies, most_tokens] between 0 and 1, tokens are
    sampled by them. Without, the likeliest is taken.
    """
    packed, cache = pack_apart(backbone, prompts), DynamicCache()
    hidden = packed.run(backbone, cache)
    rows = torch.tensor(of, device=backbone.device)
    cache.batch_select_indices(rows)
    visible = packed.is_token[rows]  # shorter prompts leave padding in the cache
    hidden = hidden[rows, visible.sum(dim=1) - 1]
    positions = packed.positions.amax(dim=(0, 2))[rows]
    untinted = hidden.new_zeros(backbone.hidden_size)
    tints = torch.stack([untinted if p.tint is None else p.tint.to(untinted) for p in prompts])[
        rows
    ]

    replies: list[list[int]] = [[] for _ in of]
    writing = torch.arange(len(of), device=backbone.device)
    stops = torch.tensor(backbone.stop_tokens, device=backbone.device)
    for place in range(most_tokens):
        logits = backbone.next_token_logits(hidden).float() / temperature
        tokens = logits.argmax(dim=1) if draws is None else _sample(logits, draws[writing, place])
        for reply, token in zip(writing.tolist(), tokens.tolist(), strict=True):
            replies[reply].append(token)
        going_on = torch.isin(tokens, stops, invert=True).nonzero()[:, 0]
        if not len(going_on):
            break
        if len(going_on) < len(writing):
            cache.batch_select_indices(going_on)
        writing, positions = writing[going_on], positions[going_on] + 1
        visible = torch.nn.functional.pad(visible[going_on], (0, 1), value=True)
        embeddings = backbone.language.get_input_embeddings()(tokens[going_on, None])
        embeddings = embeddings + tints[writing, None].to(embeddings.dtype)
        mask = additive_mask(visible[:, None], embeddings.dtype)
        on_each_axis = positions[None, :, None].expand(len(packed.positions), -1, -1)
        hidden = backbone.run_language(embeddings, mask, on_each_axis, cache=cache)[:, 0]
    return replies


def _sample(logits: Tensor, draws: Tensor) -> Tensor:
    cumulative = logits.softmax(dim=1).cumsum(dim=1)
    tokens = torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:])[:, 0]
    # Logits that are NaN would point past the vocabulary. The loss then reports them.
    return tokens.clamp(max=logits.shape[1] - 1)
