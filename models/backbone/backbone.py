"""A backbone: a stock image-text model, called with what its own processor makes.

This plain path serves any family and attention kernel. Each branch of a prompt is a row of its own.
`packed.py` gives the same results faster, for the families that allow it.
"""

import hashlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import accumulate, groupby, pairwise
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn
from transformers import GenerationConfig

from densejudge.compatibility import CHECKPOINTING
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone import parts
from densejudge.models.backbone.encoder import ImageEncoder
from densejudge.models.backbone.feature_cache import GPU_MEMORY_BYTES, SIZE_VARIABLE, FeatureCache
from densejudge.models.backbone.processing import Batch, PromptProcessor
from densejudge.models.backbone.prompt import BranchStates, Prompt, select_states
from densejudge.models.backbone.sampling import Sampling
from densejudge.models.backbone.tuning import merged_adapters
from densejudge.models.hardware import Runtime, explain_out_of_memory, memory_bytes
from densejudge.models.settings import BackboneSettings

MERGED_SHARE = 0.2  # of the device's memory: the most that layers with merged adapters may take


class Backbone(nn.Module):
    def __init__(
        self, model: Any, processor: PromptProcessor, settings: BackboneSettings, runtime: Runtime
    ) -> None:
        super().__init__()
        self.processor, self.settings, self.runtime = processor, settings, runtime
        self.device, self.image_size = runtime.device, processor.image_size
        self.text_config = model.config.get_text_config()
        self.hidden_size: int = self.text_config.hidden_size

        # The stock model is kept out of `_modules`, so that weights have the same names in every
        # family. Only its decoder, its output layer and a tower that trains are registered.
        # A frozen tower is left out, so that ZeRO-3 keeps it whole: which images a process must
        # encode depends on its cache, and a partitioned layer has to be run by all at once.
        self.model: Any
        self.__dict__["model"] = model.eval()
        self.language: Any = model.get_decoder()
        self.lm_head: nn.Linear = model.get_output_embeddings()
        self._output_ids: Tensor | None = None  # the token of each row of a cut output layer
        if settings.tunes_vision:
            self.tower = nn.ModuleDict(parts.tower_modules(model))
        model.generation_config = GenerationConfig()  # without the model's repetition penalty

        if settings.tunes_vision:  # its features hold only until its weights change
            cache = FeatureCache()
            self.register_load_state_dict_post_hook(lambda module, _: module.encoder.cache.clear())
        elif self.device.type == "cuda" and not os.environ.get(SIZE_VARIABLE):
            # A GPU encodes an image sooner than its features are checksummed and written.
            cache = FeatureCache(memory_bytes=GPU_MEMORY_BYTES)
        else:
            cache = FeatureCache.from_environment(self._tower_digest)
        self.encoder = ImageEncoder(self._run_tower, cache, self.device)

    @property
    def tower_dtype(self) -> torch.dtype:
        return self.runtime.language_dtype

    def train(self, mode: bool = True) -> Self:
        if mode and self.settings.tunes_vision:
            self.encoder.cache.clear()
        return super().train(mode)

    def hidden_states(self, prompts: Sequence[Prompt]) -> BranchStates:
        batch = self.processor.batch(prompts, self.device)
        with self.autocast(), self._editing_embeddings(batch):
            output = self.model.base_model(**batch.inputs, use_cache=False)
        return select_states(output.last_hidden_state, batch.branches, self.processor.image_grid)

    def hidden_states_in_chunks(self, prompt: Prompt, size: int) -> Iterator[BranchStates]:
        """`hidden_states` for a prompt with very many branches of one length, `size` at a time."""
        # Each row repeats the context, so fewer of them take the memory that `size` branches would.
        context, [branch, *_] = self.processor.count_tokens(prompt)
        size = max(1, size * branch // (context + branch))
        for start in range(0, len(prompt.branches), size):
            chunk = replace(prompt, branches=prompt.branches[start : start + size])
            yield self.hidden_states([chunk])

    def image_features(self, images: Sequence[Pixels]) -> Tensor:
        """[images, rows, columns, hidden]: the images' tokens as they enter the language model."""
        return self._encode(images)[:, 0].unflatten(1, self.processor.image_grid)

    def word_embeddings(self, input_ids: Tensor) -> Tensor:
        return self.language.get_input_embeddings()(input_ids)

    def cut_output_layer(self, token_ids: Collection[int]) -> None:
        """Keep only these tokens. In a shortened model, the whole layer is most of the work."""
        ids, whole = sorted(token_ids), self.lm_head
        self.lm_head = nn.Linear(whole.in_features, len(ids), whole.bias is not None, "meta")
        kept = {name: weight[ids] for name, weight in whole.state_dict().items()}
        self.lm_head.requires_grad_(False).load_state_dict(kept, assign=True)
        self.model.set_output_embeddings(self.lm_head)
        self._output_ids = torch.tensor(ids, device=self.device)

    def output_rows(self, token_ids: Tensor) -> Tensor:
        """Where each token lies in `logits`."""
        ids = self._output_ids
        return token_ids if ids is None else torch.searchsorted(ids, token_ids.contiguous())

    def choose_tokens(self, logits: Tensor, sampling: Sampling, step: int) -> Tensor:
        rows = sampling.next_tokens(logits, step)
        return rows if self._output_ids is None else self._output_ids[rows]

    def logits(self, hidden_states: Tensor) -> Tensor:
        """The next token's logits, scaled and capped as the stock model does it."""
        logits = self.lm_head(hidden_states.to(self.lm_head.weight.dtype))
        if scale := getattr(self.text_config, "logit_scale", None):
            logits = logits * scale
        if cap := getattr(self.text_config, "final_logit_softcapping", None):
            logits = (logits / cap).tanh() * cap
        return logits

    def log_likelihoods(
        self, prompts: Sequence[Prompt], endings: Sequence[Sequence[list[int]]]
    ) -> Tensor:
        """[completions, parts]: the summed log-probability of each part of a completion's end."""
        lengths = [len(completion) for prompt in prompts for completion in prompt.completions]
        states = self.hidden_states(prompts).completion.split(lengths)
        wanted = [row[-sum(map(len, end)) :] for row, end in zip(states, endings, strict=True)]
        all_parts = [part for ending in endings for part in ending]
        ids = torch.tensor([id for part in all_parts for id in part], device=self.device)
        logits = self.logits(torch.cat(wanted)).float()
        per_token = -nn.functional.cross_entropy(logits, self.output_rows(ids), reduction="none")
        per_part = [part.sum() for part in per_token.split(list(map(len, all_parts)))]
        return torch.stack(per_part).view(len(endings), -1)

    @torch.no_grad()
    def generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[list[int]]:
        """A completion of each prompt, with its stop token unless it was cut off.

        Each prompt has one branch. To sample it several times, list the same object again. If
        it has a completion already, that is continued.
        """
        completions = []
        # Autocast keeps its bf16 copies of float32 weights only for as long as it stays open.
        with self._with_merged_adapters(), self.autocast():
            for rows, cache_bytes in self.generation_chunks(prompts, sampling.max_new_tokens):
                with self._explaining_memory(len(prompts[rows]), cache_bytes):
                    completions += self._generate(prompts[rows], sampling.of_rows(rows))
        return completions

    def tokens_in_pass(self, prompt: Prompt) -> int:
        """How many tokens the language model reads for this prompt."""
        context, branches = self.processor.count_tokens(prompt)
        return context * len(branches) + sum(branches)

    def generation_chunks(
        self, prompts: Sequence[Prompt], new_tokens: int, budget: float | None = None
    ) -> list[tuple[slice, int]]:
        """The rows that are generated together, and the bytes that their cache takes.

        A prompt's samples stay in one chunk if they fit, so that the prompt is read once.
        """
        budget = self.runtime.kv_cache_budget if budget is None else budget
        longest = max(map(self.tokens_in_pass, {id(p): p for p in prompts}.values()))

        def size(samples: Sequence[int]) -> int:
            return self.cached_tokens(samples, longest, new_tokens) * self.cache_bytes_per_token

        chunks: list[list[int]] = []  # each lists how many samples its prompts have
        for _, same in groupby(prompts, id):
            left = len([*same])
            if chunks and size([*chunks[-1], left]) <= budget:
                chunks[-1].append(left)
                continue
            most = next((count for count in range(left, 1, -1) if size([count]) <= budget), 1)
            chunks += [[min(most, left - done)] for done in range(0, left, most)]
        bounds = pairwise(accumulate(map(sum, chunks), initial=0))
        return [(slice(*rows), size(chunk)) for rows, chunk in zip(bounds, chunks, strict=True)]

    def cached_tokens(self, samples: Sequence[int], prompt_length: int, new_tokens: int) -> int:
        """The places in a cache for prompts that each get this number of samples."""
        return sum(samples) * (prompt_length + new_tokens)

    @property
    def cache_bytes_per_token(self) -> int:
        """An upper bound, where some layers have linear or sliding-window attention."""
        config = self.text_config
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        width = getattr(config, "head_dim", None) or self.hidden_size // config.num_attention_heads
        return 2 * config.num_hidden_layers * heads * width * self.runtime.language_dtype.itemsize

    def enable_checkpointing(self, options: Mapping[str, Any]) -> None:
        """Activation checkpointing, with the options that the Trainer passes."""
        getattr(self.language, f"{CHECKPOINTING}_enable")(**options)
        if self.settings.tunes_vision:
            vision = self.model.get_encoder(modality="image")
            getattr(vision, f"{CHECKPOINTING}_enable")(**options)
            vision.disable_input_require_grads()  # or gradients would go through frozen blocks

    def shared_by_copies(self) -> list[object]:
        """What a deep copy of this backbone should share with it."""
        frozen = [] if self.settings.tunes_vision else [self.encoder]
        return [self.processor, self.processor.processor, *frozen]

    def autocast(self) -> AbstractContextManager[Any]:
        """Weights that train are float32, and may sit among frozen ones in bf16."""
        if self.lm_head.weight.dtype == torch.bfloat16:
            return torch.autocast(self.device.type, torch.bfloat16)
        return nullcontext()

    def _encode(self, images: Sequence[Pixels]) -> Tensor:
        # A trained tower is changing, or else ZeRO-3 needs every process to run it once a pass.
        changing = self.training or torch.is_grad_enabled()
        if self.settings.tunes_vision and (changing or self.runtime.zero_stage == 3):
            return self.encoder.encode_without_cache(images)
        return self.encoder.encode(images)

    def _run_tower(self, images: Sequence[Pixels]) -> Tensor:
        """[images, levels, tokens, hidden], with the one level that enters as an embedding."""
        batch = self.processor.batch([Prompt("", [], [[image] for image in images])], self.device)
        text = ("input_ids", "attention_mask")
        pixels = {k: v for k, v in batch.inputs.items() if k not in text and "token_type" not in k}
        with self.autocast():
            features = self.model.base_model.get_image_features(**pixels).pooler_output
        return torch.cat([*features]).view(len(images), 1, self.processor.tokens_per_image, -1)

    def _tower_digest(self) -> bytes:
        """A digest of all that an image's features depend on, but the image."""
        preprocessing = self.processor.processor.image_processor.to_json_string()
        shape = self.model.config.vision_config.to_json_string()
        kernel = (self.device.type, self.runtime.attention, transformers.__version__)
        digest = hashlib.sha256(repr((self.image_size, kernel, preprocessing, shape)).encode())
        if not self.runtime.packing:  # the packed path keeps more levels
            digest.update(b"plain")
        for module in parts.tower_modules(self.model).values():
            for weight in module.parameters():
                digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()

    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[list[int]]:
        batch = self.processor.batch(prompts, self.device, padding_side="left")
        length, stops = batch.inputs["input_ids"].shape[1], self.processor.stop_token_ids

        def force_choice(input_ids: Tensor, logits: Tensor) -> Tensor:
            chosen = self.choose_tokens(logits, sampling, input_ids.shape[1] - length)
            forced = logits.new_full((len(logits), int(chosen.max()) + 1), -torch.inf)
            return forced.scatter(1, chosen[:, None], 0)

        with self._editing_embeddings(batch):
            output = self.model.generate(
                **batch.inputs,
                logits_processor=[force_choice],
                max_new_tokens=sampling.max_new_tokens,
                eos_token_id=stops,
                pad_token_id=self.processor.tokenizer.pad_token_id,
                use_cache=True,
                synced_gpus=False,
            )
        completions = []
        for ids in output[:, length:].tolist():
            end = next((index for index, id in enumerate(ids) if id in stops), len(ids))
            completions.append(ids[: end + 1])
        return completions

    def _with_merged_adapters(self) -> AbstractContextManager[None]:
        """Merging takes a second copy of the layers. ZeRO-3 is for when there is no such room."""
        layers = parts.language_layers(self.model)
        size = parts.count_weights(layers) * self.runtime.language_dtype.itemsize
        has_room = self.runtime.zero_stage != 3 and size <= MERGED_SHARE * memory_bytes(self.device)
        return merged_adapters(layers) if has_room else nullcontext()

    def _explaining_memory(self, rows: int, cache_bytes: int) -> AbstractContextManager[None]:
        """Batch sizes do not change what generation needs, so it has a remedy of its own."""
        if rows == 1:
            return nullcontext()
        half = cache_bytes / 2e9
        return explain_out_of_memory(
            f"It ran out while generating {rows} answers at once. In training, give "
            f"--generation_cache_gb {half:.2g} to halve that. Otherwise, use fewer --cameras."
        )

    @contextmanager
    def _editing_embeddings(self, batch: Batch) -> Iterator[None]:
        """Put soft tokens in from inside the stock model, which needs ids to place the images."""

        def restore_ids(_module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            ids, stray = inputs[0], batch.is_stray_image_token
            if ids.shape != stray.shape:
                return ids
            return ids.masked_fill(stray, self.processor.image_token_id)

        def edit(_module: nn.Module, _inputs: object, embeddings: Tensor) -> Tensor:
            is_prompt = embeddings.shape[:-1] == batch.soft_tokens.places.shape
            return batch.soft_tokens.put_into(embeddings) if is_prompt else embeddings

        layer = self.language.get_input_embeddings()
        with layer.register_forward_pre_hook(restore_ids), layer.register_forward_hook(edit):
            yield
