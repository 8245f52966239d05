"""The packed path's attention. It needs no mask over the row, so a GPU can use its flash kernel.

The linear layers see one long row. Here that row is taken apart again: a context attends to
itself, and then each of its branches attends to the context and to itself.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_IMPLEMENTATION = "densejudge_packed"

# (layer, query, key, value, scale) -> the heads' outputs, in the order of rows, tokens and heads.
Attention = Callable[[int, Tensor, Tensor, Tensor, float | None], Tensor]
KeysAndValues = tuple[Tensor, Tensor]  # each [1, key heads, tokens, width]


def install_packed_attention(language_model: nn.Module) -> None:
    """A call may then give `packed_attention`. A call without it gets the stock `sdpa`."""
    AttentionInterface.register(_IMPLEMENTATION, _attention_forward)
    AttentionMaskInterface.register(_IMPLEMENTATION, sdpa_mask)
    language_model.config._attn_implementation = _IMPLEMENTATION  # type: ignore[union-attr]


def _attention_forward(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    packed_attention: Attention | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if packed_attention is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    # Under autocast, a norm or the rotary embedding can leave these two in float32.
    query, key = query.to(value.dtype), key.to(value.dtype)
    return packed_attention(module.layer_idx, query, key, value, options.get("scaling")), None


class Span(NamedTuple):
    """Consecutive sequences of a row that have one length, and so can share a kernel call."""

    sequences: int
    length: int
    context_length: int = 0  # of the last context before them. 0 if this is a context itself.


class PackedAttention:
    """Attention over one row of spans."""

    def __init__(
        self,
        spans: Sequence[Span],
        *,
        keep: Callable[[int, list[KeysAndValues]], None] | None = None,
        earlier: dict[int, list[KeysAndValues]] | None = None,
    ) -> None:
        """`keep` is given each layer's contexts. A row that starts with branches goes on from the
        last of those in `earlier`.
        """
        self.spans, self._keep, self._earlier = spans, keep, earlier or {}
        self._sizes = [span.sequences * span.length for span in spans]
        # These stand for a mask without being one, except on a CPU.
        self._biases = [
            causal_lower_right(length, context + length) if context else None
            for _, length, context in spans
        ]

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None
    ) -> Tensor:
        contexts, outputs = [*self._earlier.get(layer, ())], []
        pieces = (states[0].split(self._sizes, dim=1) for states in (query, key, value))
        for span, bias, *of_span in zip(self.spans, self._biases, *pieces, strict=True):
            # [heads, sequences × length, width] -> [sequences, heads, length, width]
            queries, keys, values = (
                states.unflatten(1, (span.sequences, span.length)).transpose(0, 1)
                for states in of_span
            )
            if bias is None:
                contexts.append((keys, values))
            else:
                keys, values = (
                    torch.cat([shared.expand(span.sequences, -1, -1, -1), own], dim=2)
                    for shared, own in zip(contexts[-1], (keys, values), strict=True)
                )
            output = functional.scaled_dot_product_attention(
                queries, keys, values, bias, is_causal=bias is None, scale=scale, enable_gqa=True
            )
            outputs.append(output.transpose(1, 2).flatten(0, 1))
        if self._keep is not None:
            self._keep(layer, contexts)
        return torch.cat(outputs)[None]


class SharedCache:
    """The key-value cache of generation, which holds each prompt once for all its samples.

    A prompt has one row: its own tokens, and then at each step a place for each of its samples.
    The samples' queries attend to that row together, so each key is also read only once a step.
    """

    def __init__(
        self,
        prompt_lengths: Sequence[int],
        prompt_of_sample: Sequence[int],
        max_new_tokens: int,
        device: torch.device,
    ) -> None:
        counts, slots = [0] * len(prompt_lengths), []
        for prompt in prompt_of_sample:
            slots.append(counts[prompt])
            counts[prompt] += 1
        self._lengths, self._group = prompt_lengths, max(counts)
        self._all_samples = torch.tensor([prompt_of_sample, slots], device=device)
        self._end = max(prompt_lengths)  # of the places that are in use
        self._places = self._end + self._group * (max_new_tokens - 1)
        self._layers: dict[int, KeysAndValues] = {}
        self._buffers: tuple[Tensor, Tensor] | None = None

    def keep_prompts(self, layer: int, prompts: list[KeysAndValues]) -> None:
        _, heads, _, width = prompts[0][0].shape
        keys, values = prompts[0][0].new_zeros(2, len(prompts), heads, self._places, width)
        for row, (key, value) in enumerate(prompts):
            keys[row, :, : key.shape[2]], values[row, :, : key.shape[2]] = key[0], value[0]
        self._layers[layer] = keys, values

    def start_step(self, samples: Tensor) -> None:
        """The next pass has one new token for each of these samples."""
        self._prompt, self._slot = self._all_samples[:, samples]
        self._place = self._end + self._slot
        self._end += self._group

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None
    ) -> Tensor:
        keys, values = self._layers[layer]
        keys[self._prompt, :, self._place] = key.squeeze(2)
        values[self._prompt, :, self._place] = value.squeeze(2)
        queries, mask = self._buffers = self._buffers or self._new_buffers(query, keys)
        by_key_head = query.reshape(len(query), keys.shape[1], -1, query.shape[-1])
        queries[self._prompt, :, self._slot] = by_key_head
        output = functional.scaled_dot_product_attention(
            queries.flatten(2, 3),
            keys[:, :, : self._end],
            values[:, :, : self._end],
            mask[..., : self._end],
            scale=scale,
        )
        return output.unflatten(2, queries.shape[2:4])[self._prompt, :, self._slot].flatten(1, 2)

    def _new_buffers(self, query: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Room for the queries, [prompts, key heads, samples, queries a key head, width], and
        the mask that shows a sample its prompt and its own tokens. All layers use the same.
        """
        prompts, key_heads, _, width = keys.shape
        shared_by = query.shape[1] // key_heads
        places = torch.arange(self._places, device=query.device)
        slots = torch.arange(self._group, device=query.device).repeat_interleave(shared_by)
        generated = places - max(self._lengths)
        is_own = (generated >= 0) & (generated % self._group == slots[:, None])
        in_prompt = places < places.new_tensor(self._lengths)[:, None, None, None]
        visible = in_prompt | is_own
        return (
            query.new_zeros(prompts, key_heads, self._group, shared_by, width),
            query.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf),
        )
