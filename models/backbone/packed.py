"""The faster path: read a context once for all its branches, and encode each image once."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from transformers import Cache, DynamicCache

from densejudge.compatibility import CACHE_ARGUMENT
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.families import Family
from densejudge.models.backbone.packing import (
    Block,
    PackedBatch,
    branch_indices,
    fill_rows,
    pack,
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

    @property
    def tower_dtype(self) -> torch.dtype:
        """A frozen tower runs apart from the language model, so it can use bf16 on a CPU too."""
        return super().tower_dtype if self.settings.tunes_vision else self.runtime.fastest_dtype

    def hidden_states(self, prompts: Sequence[Prompt]) -> BranchStates:
        rows = fill_rows(self._blocks(prompts))
        return self._select(self._run(pack(rows, self.device)), rows)

    def hidden_states_in_chunks(self, prompt: Prompt, size: int) -> Iterator[BranchStates]:
        """The context is read once, and kept as a key-value cache.

        Each branch then has a row of its own, so that attention spends nothing on the others.
        """
        [[context, *branches]] = self._blocks([prompt])
        context_cache = DynamicCache()
        context_states = self._run(pack([[context]], self.device), context_cache)
        for start in range(0, len(branches), size):
            chunk, cache = branches[start : start + size], deepcopy(context_cache)
            cache.batch_repeat_interleave(len(chunk))
            states = self._run(pack([[branch] for branch in chunk], self.device), cache)
            as_one_row = torch.cat([context_states, states.flatten(0, 1)[None]], dim=1)
            yield self._select(as_one_row, [[context, *chunk]])

    def tokens_in_pass(self, prompt: Prompt) -> int:
        context, branches = self.processor.count_tokens(prompt)
        return context + sum(branches)

    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[list[int]]:
        """A prompt is read once, however many completions it gets."""
        distinct = {id(prompt): prompt for prompt in prompts}
        batch, cache = pack(self._blocks([*distinct.values()]), self.device), DynamicCache()
        states = self._run(batch, cache)
        rows = torch.tensor([[*distinct].index(id(p)) for p in prompts], device=self.device)
        cache.batch_select_indices(rows)
        visible = batch.is_token[rows]  # shorter prompts leave padding in the cache
        states = states[rows, visible.sum(dim=1) - 1]
        positions = batch.position_ids.amax(dim=(0, 2))[rows]

        completions: list[list[int]] = [[] for _ in prompts]
        active = torch.arange(len(prompts), device=self.device)
        stops = torch.tensor(self.processor.stop_token_ids, device=self.device)
        for step in range(sampling.max_new_tokens):
            tokens = self.choose_tokens(self.logits(states), sampling.of_rows(active), step)
            for row, token in zip(active.tolist(), tokens.tolist(), strict=True):
                completions[row].append(token)
            unfinished = torch.isin(tokens, stops, invert=True).nonzero()[:, 0]
            if not len(unfinished):
                break
            if len(unfinished) < len(active):
                cache.batch_select_indices(unfinished)
            active, positions = active[unfinished], positions[unfinished] + 1
            visible = nn.functional.pad(visible[unfinished], (0, 1), value=True)
            embeddings = self.word_embeddings(tokens[unfinished, None])
            position_ids = positions[None, :, None].expand(len(batch.position_ids), -1, -1)
            states = self._run_language(embeddings, visible[:, None], position_ids, cache)[:, 0]
        return completions

    def _blocks(self, prompts: Sequence[Prompt]) -> list[list[Block]]:
        return [to_blocks(self.processor, self.family, p, n) for n, p in enumerate(prompts)]

    def _select(self, states: Tensor, rows: Sequence[Sequence[Block]]) -> BranchStates:
        branches = branch_indices(rows, self.processor.tokens_per_image)
        return select_states(states, branches, self.processor.image_grid)

    def _run(self, batch: PackedBatch, cache: Cache | None = None) -> Tensor:
        """The batch's hidden states. It sees all that the cache holds, and is added to that."""
        embeddings, deep_features = self.word_embeddings(batch.input_ids), {}
        if batch.images:
            features = rearrange(self._encode(batch.images), "n level token h -> level (n token) h")
            features = features.to(embeddings.dtype)
            embeddings = embeddings.masked_scatter(batch.is_image[..., None], features[0])
            deep_features = self.family.deep_feature_arguments(batch.is_image, features[1:])
        cached = 0 if cache is None else cache.get_seq_length()
        visible = nn.functional.pad(batch.visible, (cached, 0), value=True)
        embeddings = batch.soft_tokens.put_into(embeddings)
        return self._run_language(embeddings, visible, batch.position_ids, cache, **deep_features)

    def _run_language(
        self,
        embeddings: Tensor,
        visible: Tensor,
        position_ids: Tensor,
        cache: Cache | None,
        **deep_features: Any,
    ) -> Tensor:
        mask = embeddings.new_zeros(visible.shape)
        mask = mask.masked_fill_(~visible, torch.finfo(mask.dtype).min)[:, None]
        with self.autocast():
            return self.language(
                inputs_embeds=embeddings,
                attention_mask=mask,
                use_cache=cache is not None,
                **{CACHE_ARGUMENT: cache},
                **self.family.position_arguments(position_ids),
                **deep_features,
            ).last_hidden_state

    def _run_tower(self, images: Sequence[Pixels]) -> Tensor:
        with self.autocast() if self.settings.tunes_vision else nullcontext():
            return self.family.run_tower(images)
