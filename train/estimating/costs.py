"""Estimate a stage's peak memory and time from the model's shapes and its real batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil
from statistics import mean

import numpy as np
import psutil
import torch
from torch import nn

from densejudge.compatibility import CHECKPOINTING
from densejudge.models.backbone import parts
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.checkpoint import trained_weights
from densejudge.models.comparison.encoder import GRID, LEVELS, PatchEncoder
from densejudge.models.hardware import matmul_flops
from densejudge.models.readout import BackboneModel, JudgeModel
from densejudge.train.estimating.workloads import Workload

# A layer keeps about this many values for its backward pass, for each that its linear layers read
# or write. Without gradients it needs far fewer at a time.
_KEPT_PER_LINEAR_VALUE, _LIVE_PER_LINEAR_VALUE = 1.3, 0.6
_COPIES_OF_LOGITS = 3  # the logits, their log-softmax and its gradient
_CUDA_CONTEXT_BYTES = 1e9
# The share of the measured matrix rate that a whole pass reaches. The GPU's is a guess.
_EFFICIENCY = {"cpu": 0.75, "cuda": 0.45}
_SECONDS_PER_LAYER_AND_TOKEN = 1e-3  # Python's time in generating, which a GPU does not shorten
_BYTES_PER_SECOND = {"cpu": 15e9, "cuda": 1e12}  # each generated token reads all the weights


@dataclass(frozen=True)
class _Stack:
    """The language model's layers, or the tower's blocks."""

    layers: int
    width: int
    linear_values: float  # that one layer's linear maps read and write, for one token
    active_weights: float  # of all layers: those that one token is multiplied by
    itemsize: int

    @classmethod
    def of(cls, layers: nn.ModuleList, config: object, dtype: torch.dtype) -> "_Stack":
        matrices = [(n, w) for n, w in layers.named_parameters() if w.ndim > 1 and "lora_" not in n]
        chosen = getattr(config, "num_experts_per_tok", 1)

        def count(name: str, weight: torch.Tensor) -> int:
            return chosen if "experts" in name and weight.ndim == 3 else 1

        values = sum(count(n, w) * sum(w.shape[-2:]) for n, w in matrices)
        active = sum(count(n, w) * w.shape[-2:].numel() for n, w in matrices)
        width = next(w.shape[-1] for _, w in matrices if w.ndim == 2)
        return cls(len(layers), width, values / len(layers), active, dtype.itemsize)

    def training_bytes(self, tokens: float, checkpointing: bool) -> float:
        kept = self.linear_values * _KEPT_PER_LINEAR_VALUE
        values = self.layers * self.width + kept if checkpointing else self.layers * kept
        return tokens * values * self.itemsize + self.inference_bytes(tokens)

    def inference_bytes(self, tokens: float) -> float:
        return tokens * self.linear_values * _LIVE_PER_LINEAR_VALUE * self.itemsize

    def forward_flops(self, tokens: float, length: float) -> float:
        return tokens * (2 * self.active_weights + 4 * self.layers * length * self.width)


@dataclass(frozen=True)
class _BatchShape:
    """One batch."""

    tokens: int
    longest: int  # the longest row, in tokens
    images: int  # that the tower is given
    completions: int
    completion_tokens: int


def estimate(model: JudgeModel, workload: Workload) -> tuple[dict[str, float], float]:
    """A stage's peak memory by part, and its seconds."""
    if isinstance(model, BackboneModel):
        costs = CostModel(model, workload)
        memory, seconds = costs.peak_bytes(), costs.seconds()
    else:
        memory, seconds = {"program": _program_bytes(model.pretrained.device)}, 0.0
    if (comparison := getattr(model, "comparison", None)) is not None:
        memory["comparison"], more = _comparison_costs(comparison.encoder, workload)
        seconds += more
    return memory, seconds


def _comparison_costs(encoder: PatchEncoder, workload: Workload) -> tuple[float, float]:
    """Bytes and seconds. The frozen encoder is most of the time, and the head is left out."""
    dtype, patches = encoder.runtime.fastest_dtype, GRID**2
    stack = _Stack.of(encoder.model.encoder.layer, None, dtype)
    states = [sum(len(prompt.branches) for prompt in batch) for batch in workload.batches]
    images = workload.steps * workload.arguments.gradient_accumulation_steps * mean(states)
    flops = stack.forward_flops(min(images, workload.most_images or images) * patches, patches)
    rate = _EFFICIENCY.get(encoder.device.type, 1) * matmul_flops(encoder.device, dtype, 0.5)
    # The start's and the state's features in float32, their normalised copies, and similarities.
    features = max(states) * LEVELS * patches * (4 * encoder.width + patches) * 4
    encoding = stack.inference_bytes(encoder.encoder.batch_size * patches)
    weights = parts.count_weights(encoder.model) * dtype.itemsize
    return weights + features + encoding, flops / rate


def _program_bytes(device: torch.device) -> float:
    return psutil.Process().memory_info().rss if device.type == "cpu" else _CUDA_CONTEXT_BYTES


class CostModel:
    def __init__(self, model: BackboneModel, workload: Workload) -> None:
        self.model, self.workload, self.arguments = model, workload, workload.arguments
        self.backbone = backbone = model.backbone
        stock, self.device = backbone.model, backbone.device
        self.language = _Stack.of(
            parts.language_layers(stock), backbone.text_config, backbone.runtime.language_dtype
        )
        self.tower = _Stack.of(parts.vision_blocks(stock), None, backbone.tower_dtype)
        self.patches = _patches_per_image(backbone)
        self.sizes = [_size(backbone, batch) for batch in workload.batches]
        self.checkpointing = bool(getattr(self.arguments, CHECKPOINTING))

    def peak_bytes(self) -> dict[str, float]:
        """What one process holds at its peak, by part. On a GPU, that GPU's memory."""
        on_cpu, arguments = self.device.type == "cpu", self.arguments
        stage, processes = self.backbone.runtime.zero_stage or 0, arguments.world_size
        partitioned = sum(weight.nbytes for weight in self.model.parameters())
        everything = {*self.model.parameters(), *self.backbone.model.parameters()}
        weights = sum(weight.nbytes for weight in everything)
        if stage == 3:
            copies = 2 if self.workload.has_reference else 1
            weights += int(partitioned * (copies / processes - 1))

        trained = sum(weight.numel() for weight in trained_weights(self.model).values())
        # Adam has two float32 moments, and DeepSpeed a float32 copy of each weight besides.
        optimiser = trained * (12 / processes if stage else 8)
        gradients = trained * 4 / (processes if stage >= 2 else 1)
        has_whole_reference = self.workload.has_reference and stage < 3
        reference = trained * self.language.itemsize if has_whole_reference else 0
        working = {"activations": max(map(self._activation_bytes, self.sizes))}
        if self.workload.generates:
            working["generation"] = self._generation_bytes()
        largest = max(working, key=working.__getitem__)
        program = _program_bytes(self.device)
        training = {
            "program": program,
            "weights": weights + reference,
            "gradients and optimiser": gradients + optimiser,
            largest: working[largest],
        }
        # On a CPU, a file of bf16 weights stays in memory until all are converted to float32.
        stored = self.backbone.model.config.dtype or torch.float32
        converted = on_cpu and stored != self.backbone.runtime.language_dtype
        file = parts.count_weights(self.backbone.model) * stored.itemsize if converted else 0
        loading = {"program": program, "weights": weights, "their file while it loads": file}
        return max(training, loading, key=lambda by_part: sum(by_part.values()))

    def seconds(self) -> float:
        """For all steps, at the matrix rate that this machine has now."""
        runtime, workload = self.backbone.runtime, self.workload
        batches = workload.steps * self.arguments.gradient_accumulation_steps
        tuned = self.backbone.settings

        def passes(trains_weights: bool) -> int:
            """In forward passes. Going back costs one, and two if the weights need gradients."""
            forward = 2 if self.checkpointing else 1
            return forward + (2 if trains_weights else 1)

        extra = sum([workload.has_reference, workload.generates])  # passes without gradients
        vocabulary = self.backbone.lm_head.weight.numel()
        language = mean(
            (passes(tuned.full_fine_tuning) + extra)
            * self.language.forward_flops(s.tokens, s.longest)
            + (2 + extra) * 2 * vocabulary * s.completion_tokens
            for s in self.sizes
        )
        images = batches * mean(size.images for size in self.sizes)
        if tuned.tunes_vision:
            images *= passes(tuned.vision_tuning != "lora") + extra
        elif isinstance(self.backbone, PackedBackbone):
            images = min(images, workload.most_images or images)
        else:
            images *= 1 + extra
        tower = self.tower.forward_flops(images * self.patches, self.patches)

        def rate(dtype: torch.dtype) -> float:
            return _EFFICIENCY.get(self.device.type, 1) * matmul_flops(self.device, dtype, 0.5)

        computed_in = torch.bfloat16 if self.arguments.bf16 else runtime.language_dtype
        seconds = batches * language / rate(computed_in) + tower / rate(self.backbone.tower_dtype)
        return seconds + (workload.steps * self._decoding_seconds() if workload.generates else 0)

    def _activation_bytes(self, size: _BatchShape) -> float:
        language = self.language.training_bytes(size.tokens, self.checkpointing)
        mask = size.tokens * size.longest * (self.language.itemsize + 3)
        # GRPO computes its logits a few at a time.
        logits = 0 if self.workload.generates else size.completion_tokens
        logits *= self.backbone.lm_head.out_features * 4 * _COPIES_OF_LOGITS
        if self.backbone.settings.tunes_vision:
            tower = self.tower.training_bytes(size.images * self.patches, self.checkpointing)
            return language + mask + logits + tower
        at_once = size.images
        if isinstance(self.backbone, PackedBackbone):
            at_once = min(at_once, self.backbone.encoder.batch_size)
        return max(language + mask + logits, self.tower.inference_bytes(at_once * self.patches))

    def _chunks(self) -> tuple[int, int, int]:
        """Of a step's generation: the chunks, the rows in each, and the length of a row."""
        prompts = [prompt for batch in self.workload.batches for prompt in batch]
        counts = map(self.backbone.processor.count_tokens, prompts)
        length = max(context + max(branches) for context, branches in counts)
        rows = self.sizes[0].completions * self.arguments.gradient_accumulation_steps
        at_once = min(
            rows,
            max(
                1,
                int(
                    self.backbone.runtime.kv_cache_budget
                    // (length * self.backbone.cache_bytes_per_token)
                ),
            ),
        )
        return ceil(rows / at_once), at_once, length

    def _generation_bytes(self) -> float:
        _, rows, length = self._chunks()
        cache = rows * length * self.backbone.cache_bytes_per_token
        group = len(self.workload.batches[0][0].branches)
        prefill_rows = ceil(rows / group) if isinstance(self.backbone, PackedBackbone) else rows
        return cache + self.language.inference_bytes(prefill_rows * length)

    def _decoding_seconds(self) -> float:
        chunks, _, _ = self._chunks()
        new_tokens = self.sizes[0].completion_tokens / self.sizes[0].completions
        weights = self.language.active_weights + self.backbone.lm_head.weight.numel()
        reading = weights * self.language.itemsize / _BYTES_PER_SECOND.get(self.device.type, 1e12)
        return chunks * new_tokens * (reading + self.language.layers * _SECONDS_PER_LAYER_AND_TOKEN)


def _size(backbone: Backbone, prompts: Sequence[Prompt]) -> _BatchShape:
    def images(*pieces: Sequence[object]) -> list[bytes]:
        return [piece.tobytes() for piece in chain(*pieces) if isinstance(piece, np.ndarray)]

    tokens = [backbone.tokens_in_pass(prompt) for prompt in prompts]
    if isinstance(backbone, PackedBackbone):
        longest = max(tokens)
        count = len({image for p in prompts for image in images(p.context, *p.branches)})
    else:
        longest = max(total // len(p.branches) for total, p in zip(tokens, prompts, strict=True))
        count = sum(len(images(p.context, branch)) for p in prompts for branch in p.branches)
    completions = [len(ids) for prompt in prompts for ids in prompt.completions]
    return _BatchShape(sum(tokens), longest, count, len(completions), sum(completions))


def _patches_per_image(backbone: Backbone) -> int:
    """At the size that the processor gives the tower, which may not be the judge's."""
    side = backbone.image_size
    blank = Prompt("", [np.zeros((side, side, 3), np.uint8)], [[]])
    pixels = backbone.processor.batch([blank], torch.device("cpu")).inputs["pixel_values"]
    vision = backbone.model.config.vision_config
    return pixels.numel() // (3 * vision.patch_size**2 * getattr(vision, "temporal_patch_size", 1))
