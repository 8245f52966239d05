"""The faster path: read a context once for all its branches, and encode each image once."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import accumulate, chain
from typing import Any

import torch
from einops import rearrange
from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.attention import (
    Attention,
    KeysAndValues,
    PackedAttention,
    SharedCache,
    Span,
    install_packed_attention,
)
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.families import Family
from densejudge.models.backbone.packing import (
    Block,
    branch_indices,
    branch_spans,
    pack,
    prompt_spans,
    to_blocks,
)
from densejudge.models.backbone.processing import PromptProcessor
from densejudge.models.backbone.prompt import BranchStates, Prompt, select_states
from densejudge.models.backbone.sampling import Sampling
from densejudge.models.hardware import Runtime
from densejudge.models.settings import BackboneSettings


class PackedBackbone(Backbone):
    """Gives what `Backbone` gives, by calling the tower and the language model separately."""

    def __init__(
        self,
        model: Any,
        processor: PromptProcessor,
        settings: BackboneSettings,
        runtime: Runtime,
        family: type[Family],
    ) -> None:
        super().__init__(model, processor, settings, runtime)
        self.family = family(model, processor.processor, self.device)
        install_packed_attention(self.language)

    @property
    def tower_dtype(self) -> torch.dtype:
        """A frozen tower runs apart from the language model, so it can use bf16 on a CPU too."""
        runs_apart = not (self.settings.tunes_vision or self.runtime.runs_stock_model)
        return self.runtime.fastest_dtype if runs_apart else super().tower_dtype

    def hidden_states(self, prompts: Sequence[Prompt]) -> BranchStates:
        blocks = self._blocks(prompts)
        states = self._run([*chain(*blocks)], PackedAttention(prompt_spans(blocks)))
        return self._select(states, blocks)

    def hidden_states_in_chunks(self, prompt: Prompt, size: int) -> Iterator[BranchStates]:
        """The context is read once, and its keys and values are kept for every chunk."""
        [[context, *branches]] = self._blocks([prompt])
        kept: dict[int, list[KeysAndValues]] = {}
        keeping = PackedAttention([Span(1, len(context))], keep=kept.__setitem__)
        context_states = self._run([context], keeping)
        for start in range(0, len(branches), size):
            chunk = branches[start : start + size]
            states = self._run(chunk, PackedAttention(branch_spans(context, chunk), earlier=kept))
            yield self._select(torch.cat([context_states, states], dim=1), [[context, *chunk]])

    def tokens_in_pass(self, prompt: Prompt) -> int:
        context, branches = self.processor.count_tokens(prompt)
        return context + sum(branches)

    def cached_tokens(self, samples: Sequence[int], prompt_length: int, new_tokens: int) -> int:
        return len(samples) * (prompt_length + max(samples) * new_tokens)

    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[list[int]]:
        """A prompt is read once and cached once, however many completions it gets."""
        distinct = {id(prompt): prompt for prompt in prompts}
        numbers = {key: number for number, key in enumerate(distinct)}
        prompt_of_row = [numbers[id(prompt)] for prompt in prompts]
        blocks = self._blocks([*distinct.values()])
        spans = prompt_spans(blocks)
        lengths = [span.length for span in spans]
        cache = SharedCache(lengths, prompt_of_row, sampling.max_new_tokens, self.device)
        states = self._run([*chain(*blocks)], PackedAttention(spans, keep=cache.keep_prompts))
        ends = [*accumulate(lengths)]
        states = states[0, [ends[number] - 1 for number in prompt_of_row]]
        # [axes, rows, 1]. A prompt ends in text, whose position is the same on every axis.
        positions = torch.stack([blocks[n][-1].position_ids[:, -1:] for n in prompt_of_row], dim=1)
        positions = positions.to(self.device)

        completions: list[list[int]] = [[] for _ in prompts]
        active = torch.arange(len(prompts), device=self.device)
        stops = torch.tensor(self.processor.stop_token_ids, device=self.device)
        for step in range(sampling.max_new_tokens):
            tokens = self.choose_tokens(self.logits(states), sampling.of_rows(active), step)
            for row, token in zip(active.tolist(), tokens.tolist(), strict=True):
                completions[row].append(token)
            unfinished = torch.isin(tokens, stops, invert=True).nonzero()[:, 0]
            if not len(unfinished) or step + 1 == sampling.max_new_tokens:
                break
            active, positions = active[unfinished], positions[:, unfinished] + 1
            cache.start_step(active)
            embeddings = self.word_embeddings(tokens[unfinished, None])
            states = self._run_language(embeddings, positions, cache)[:, 0]
        return completions

    def _blocks(self, prompts: Sequence[Prompt]) -> list[list[Block]]:
        return [to_blocks(self.processor, self.family, prompt) for prompt in prompts]

    def _select(self, states: Tensor, prompts: Sequence[Sequence[Block]]) -> BranchStates:
        branches = branch_indices(prompts, self.processor.tokens_per_image)
        return select_states(states, branches, self.processor.image_grid)

    def _run(self, blocks: Sequence[Block], attention: Attention) -> Tensor:
        """[1, length, hidden]: the hidden states of these blocks, as one row."""
        batch = pack(blocks, self.device)
        embeddings, deep_features = self.word_embeddings(batch.input_ids), {}
        if batch.images:
            features = rearrange(self._encode(batch.images), "n level token h -> level (n token) h")
            features = features.to(embeddings.dtype)
            embeddings = embeddings.masked_scatter(batch.is_image[..., None], features[0])
            deep_features = self.family.deep_feature_arguments(batch.is_image, features[1:])
        embeddings = batch.soft_tokens.put_into(embeddings)
        return self._run_language(embeddings, batch.position_ids, attention, **deep_features)

    def _run_language(
        self, embeddings: Tensor, position_ids: Tensor, attention: Attention, **deep_features: Any
    ) -> Tensor:
        with self.autocast():
            return self.language(
                inputs_embeds=embeddings,
                # Given any mask of four dimensions, transformers builds none of its own.
                attention_mask=embeddings.new_empty(0, 0, 0, 0),
                packed_attention=attention,
                use_cache=False,
                **self.family.position_arguments(position_ids),
                **deep_features,
            ).last_hidden_state

    def _run_tower(self, images: Sequence[Pixels]) -> Tensor:
        with self.autocast() if self.settings.tunes_vision else nullcontext():
            return self.family.run_tower(images)
