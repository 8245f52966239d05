"""Estimate a stage's peak memory and time from the model's shapes and its real batches."""

from dataclasses import replace
from math import ceil
from statistics import mean

import torch
from torch import Tensor

from densejudge.compatibility import CHECKPOINTING
from densejudge.models.backbone import parts
from densejudge.models.backbone.backbone import MERGED_SHARE
from densejudge.models.backbone.encoder import GPU_BATCH
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.models.checkpoint import trained_weights
from densejudge.models.comparison.encoder import GRID, LEVELS, PatchEncoder
from densejudge.models.hardware import tokens_per_pass
from densejudge.models.readout import BackboneModel, JudgeModel
from densejudge.train.estimating.machine import Machine
from densejudge.train.estimating.shapes import BatchShape, Stack, patches_per_image
from densejudge.train.estimating.workloads import Fitting, Judging, Stage, Training

_COPIES_OF_LOGITS = 3  # the logits, their log-softmax and its gradient
_SECONDS_PER_LAYER_AND_TOKEN = 1e-3  # Python's time in generating, which a GPU does not shorten
_MOST_JUDGED_AT_ONCE = 16  # episodes, as a scorecard asks for them


class Costs:
    """Of a judge's networks on a machine: a backbone, a comparison, or both."""

    def __init__(self, model: JudgeModel, machine: Machine) -> None:
        self.machine = machine
        self.backbone = _BackboneCosts(model, machine) if isinstance(model, BackboneModel) else None
        comparison = getattr(model, "comparison", None)
        self.comparison = comparison and _ComparisonCosts(comparison.encoder, machine)

    def peak_bytes(self, stage: Training, zero_stage: int) -> dict[str, float]:
        """What one process holds at its peak, by part. On a GPU, that GPU's memory."""
        memory = {"program": self.machine.program_bytes}
        if self.backbone:
            memory |= self.backbone.peak_bytes(stage, zero_stage)
        if self.comparison:
            memory["comparison"] = self.comparison.peak_bytes(stage)
        return memory

    def model_seconds(self, stage: Stage) -> float:
        return sum(part.seconds(stage) for part in (self.backbone, self.comparison) if part)

    def loading_seconds(self, stage: Stage) -> float:
        """Of decoding, which goes on beside the model's work."""
        if isinstance(stage, Fitting):
            return stage.seconds
        if isinstance(stage, Judging):
            images = sum(prompt.image_count * count for prompt, count in stage.prompts)
            return images * stage.seconds_per_image / self.machine.processes
        if stage.most_images is not None:  # the frames are kept, and decoded only once
            return 0.0
        return (
            _batches(stage) * stage.loading_seconds / max(1, stage.arguments.dataloader_num_workers)
        )


def _batches(stage: Training) -> int:
    """That one process takes."""
    return stage.plan.steps * stage.arguments.gradient_accumulation_steps


class _ComparisonCosts:
    """The frozen encoder is most of the time, and the head is left out."""

    def __init__(self, encoder: PatchEncoder, machine: Machine) -> None:
        self.encoder, self.machine = encoder, machine
        self.dtype = machine.dtype(encoder.runtime.fastest_dtype)
        self.stack = Stack.of(encoder.model.encoder.layer, None, self.dtype)

    def peak_bytes(self, stage: Training) -> float:
        encoder, patches = self.encoder, GRID**2
        # Both images' features in float32, their normalised copies, and their similarities.
        features = max(_states(stage)) * LEVELS * patches * (4 * encoder.width + patches) * 4
        encoding = self.stack.inference_bytes(encoder.encoder.batch_size * patches)
        return parts.count_weights(encoder.model) * self.dtype.itemsize + features + encoding

    def seconds(self, stage: Stage) -> float:
        images = 0.0
        if isinstance(stage, Training):
            images = _batches(stage) * mean(_states(stage))
            images = min(images, stage.most_images or images)
        elif isinstance(stage, Judging):
            images = sum(len(p.branches) * n for p, n in stage.prompts) / self.machine.processes
        return self.stack.forward_flops(images * GRID**2, GRID**2) / self.machine.flops(self.dtype)


def _states(stage: Training) -> list[int]:
    return [sum(len(prompt.branches) for prompt in batch) for batch in stage.batches]


class _BackboneCosts:
    def __init__(self, model: BackboneModel, machine: Machine) -> None:
        self.model, self.machine = model, machine
        self.backbone = backbone = model.backbone
        self.dtype = machine.dtype(backbone.runtime.language_dtype)
        self.tower_dtype = machine.dtype(backbone.tower_dtype)
        layers = parts.language_layers(backbone.model)
        self.language = Stack.of(layers, backbone.text_config, self.dtype)
        self.tower = Stack.of(parts.vision_blocks(backbone.model), None, self.tower_dtype)
        self.patches = patches_per_image(backbone)
        self.is_packed = isinstance(backbone, PackedBackbone)

    def peak_bytes(self, stage: Training, zero_stage: int) -> dict[str, float]:
        def size(weight: Tensor) -> int:
            if self.machine.gpus is None:
                return weight.nbytes
            return weight.numel() * (4 if weight.requires_grad and not zero_stage else 2)

        stock, processes = self.backbone.model, self.machine.processes
        weights = sum(map(size, {*self.model.parameters(), *stock.parameters()}))
        if zero_stage == 3:
            copies = 2 if stage.has_reference else 1
            weights += int(sum(map(size, self.model.parameters())) * (copies / processes - 1))

        trained = sum(weight.numel() for weight in trained_weights(self.model).values())
        # Adam has two float32 moments, and DeepSpeed a float32 copy of each weight besides.
        optimiser = trained * (12 / processes if zero_stage else 8)
        gradients = trained * 4 / (processes if zero_stage >= 2 else 1)
        reference = trained * self.dtype.itemsize if stage.has_reference and zero_stage < 3 else 0
        working = {
            "activations": max(self._activation_bytes(stage, s) for s in self._shapes(stage))
        }
        if stage.generates:
            working["generation"] = self._generation_bytes(stage, zero_stage)
        largest = max(working, key=working.__getitem__)
        training = {
            "weights": weights + reference,
            "gradients and optimiser": gradients + optimiser,
            largest: working[largest],
        }
        # On a CPU, a file of bf16 weights stays in memory until all are converted to float32.
        stored = stock.config.dtype or torch.float32
        converted = not self.machine.is_gpu and stored != self.dtype
        file = parts.count_weights(stock) * stored.itemsize if converted else 0
        loading: dict[str, float] = {"weights": weights, "their file while it loads": file}
        return max(training, loading, key=lambda by_part: sum(by_part.values()))

    def seconds(self, stage: Stage) -> float:
        if isinstance(stage, Fitting):
            return self._tower_seconds(stage.images)
        return (
            self._training_seconds(stage) if isinstance(stage, Training) else self._judging(stage)
        )

    def _training_seconds(self, stage: Training) -> float:
        tuned, shapes = self.backbone.settings, self._shapes(stage)

        def passes(trains_weights: bool) -> int:
            """In forward passes. Going back costs one, and two if the weights need gradients."""
            forward = 2 if getattr(stage.arguments, CHECKPOINTING) else 1
            return forward + (2 if trains_weights else 1)

        extra = sum([stage.has_reference, stage.generates])  # passes without gradients
        vocabulary = self.backbone.lm_head.weight.numel()
        language = mean(
            (passes(tuned.full_fine_tuning) + extra) * self.language.forward_flops(s.tokens, s.keys)
            + (2 + extra) * 2 * vocabulary * s.completion_tokens
            for s in shapes
        )
        images = _batches(stage) * mean(shape.images for shape in shapes)
        if tuned.tunes_vision:
            images *= passes(tuned.vision_tuning != "lora") + extra
        elif self.is_packed and not stage.is_plain:
            images = min(images, stage.most_images or images)
        else:
            images *= 1 + extra
        rate = self.machine.flops(torch.bfloat16 if stage.arguments.bf16 else self.dtype)
        seconds = _batches(stage) * language / rate + self._tower_seconds(images)
        if stage.generates:
            tokens = len(self._chunks(stage)) * len(stage.batches[0][0].completion(0))
            seconds += stage.plan.steps * tokens * self._seconds_per_token()
        return seconds

    def _judging(self, stage: Judging) -> float:
        seconds, budget = 0.0, tokens_per_pass(self.machine.memory_bytes, self.machine.is_gpu)
        for prompt, total in stage.prompts:
            count = total / self.machine.processes
            shape = BatchShape.of(self.backbone, [prompt], packed=self.is_packed)
            passes = 2 if stage.generates else 1  # the second gives the chances of its verdicts
            flops = passes * self.language.forward_flops(shape.tokens, shape.keys)
            seconds += count * flops / self.machine.flops(self.dtype)
            seconds += self._tower_seconds(count * prompt.image_count)
            if stage.generates:
                at_once = max(1, min(_MOST_JUDGED_AT_ONCE, budget // shape.tokens))
                seconds += (
                    ceil(count / at_once) * shape.completion_tokens * self._seconds_per_token()
                )
        return seconds

    def _tower_seconds(self, images: float) -> float:
        flops = self.tower.forward_flops(images * self.patches, self.patches)
        return flops / self.machine.flops(self.tower_dtype)

    def _seconds_per_token(self) -> float:
        """Each generated token reads all the weights, whatever the batch."""
        weights = self.language.active_weights + self.backbone.lm_head.weight.numel()
        reading = weights * self.dtype.itemsize / self.machine.bytes_per_second
        return reading + self.language.layers * _SECONDS_PER_LAYER_AND_TOKEN

    def _shapes(self, stage: Training) -> list[BatchShape]:
        packed = self.is_packed and not stage.is_plain
        return [BatchShape.of(self.backbone, batch, packed=packed) for batch in stage.batches]

    def _activation_bytes(self, stage: Training, shape: BatchShape) -> float:
        packed = self.is_packed and not stage.is_plain
        checkpointing = bool(getattr(stage.arguments, CHECKPOINTING))
        language = self.language.training_bytes(shape.tokens, checkpointing)
        mask = 0 if packed else shape.tokens * shape.keys * (self.dtype.itemsize + 3)
        # GRPO computes its logits a few at a time.
        logits = 0 if stage.generates else shape.completion_tokens
        logits *= self.backbone.lm_head.out_features * 4 * _COPIES_OF_LOGITS
        if self.backbone.settings.tunes_vision:
            tower = self.tower.training_bytes(shape.images * self.patches, checkpointing)
            return language + mask + logits + tower
        most = GPU_BATCH if self.machine.is_gpu else self.backbone.encoder.batch_size
        at_once = min(shape.images, most) if packed else shape.images
        return max(language + mask + logits, self.tower.inference_bytes(at_once * self.patches))

    def _chunks(self, stage: Training) -> list[tuple[float, float]]:
        """For each chunk of a step's generation: its cache's bytes, and the tokens read."""
        backbone, prompts = self.backbone, [p for batch in stage.batches for p in batch]
        longest = max(prompts, key=backbone.tokens_in_pass)
        samples, new_tokens = len(longest.branches), len(longest.completion(0))
        count = len(stage.batches[0]) * stage.arguments.gradient_accumulation_steps
        asked = [replace(longest, branches=[[]], completions=()) for _ in range(count)]
        length = backbone.tokens_in_pass(asked[0])
        # The backbone counts bytes in the dry run's own precision.
        scale = self.dtype.itemsize / backbone.runtime.language_dtype.itemsize
        if stage.is_plain:  # TRL samples all at once, with a cache for each
            cache = count * samples * (length + new_tokens) * backbone.cache_bytes_per_token
            return [(scale * cache, count * samples * length)]
        rows = [prompt for prompt in asked for _ in range(samples)]
        chunks = backbone.generation_chunks(rows, new_tokens, self.machine.kv_cache_budget / scale)
        shared_by = samples if self.is_packed else 1
        return [(scale * size, ceil(len(rows[at]) / shared_by) * length) for at, size in chunks]

    def _generation_bytes(self, stage: Training, zero_stage: int) -> float:
        merged = parts.count_weights(parts.language_layers(self.backbone.model))
        merged *= self.dtype.itemsize
        has_room = zero_stage != 3 and merged <= MERGED_SHARE * self.machine.memory_bytes
        merges = has_room and not (stage.is_plain or self.backbone.settings.full_fine_tuning)
        working = max(size + self.language.inference_bytes(n) for size, n in self._chunks(stage))
        return working + (merged if merges else 0)
