"""GRPO's plain path: TRL trains the stock model, on prompts of text and images.

So all of TRL works here, vLLM too. `policy.py` learns the same for less, and is held to this path
by a test.
"""

import re
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, GenerationConfig, TrainingArguments

from densejudge.compatibility import with_image_features_cast
from densejudge.errors import UserError
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.processing import PromptProcessor
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.checkpoint import load_weights, trained_weights
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.reasoning.grpo import ReasonerTrainer
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs import zero
from densejudge.train.runs.trainer import expect_only_trained_weights


class PlainTrainer(ReasonerTrainer):
    def trained_model(self) -> Any:
        backbone = self.reasoner.backbone
        stock = with_image_features_cast(backbone.model)
        stock.generation_config = GenerationConfig(eos_token_id=backbone.processor.stop_token_ids)
        model = _as_peft_model(backbone)
        model.register_load_state_dict_post_hook(expect_only_trained_weights)
        return model

    def reference_model(self, frozen: ReasonerModel) -> Any:
        return with_image_features_cast(frozen.backbone.model)

    def trl_processor(self) -> Any:
        return self.reasoner.backbone.processor.processor

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        """The dataset holds only numbers, since a question depends on the rewards before it."""
        backbone, numbers = self.reasoner.train().backbone, [row["number"] for row in inputs]
        self.questions.prefetch_with_next_step(numbers, len(numbers) * self.args.world_size)
        prompts = self.questions.prompts(self.reasoner, numbers)
        rows = {n: _row(prompt, backbone.processor) for n, prompt in prompts.items()}
        self._prompts = [prompts[number] for number in numbers]
        with nullcontext() if self.use_vllm else backbone.autocast():
            return super()._generate_and_score_completions(
                [rows[number] | {"number": number} for number in numbers]
            )

    def _tokenize_prompts(self, prompts: list[Any]) -> tuple[Any, Any, Any]:
        """The judge's own tokens. It encodes each piece of text alone, and never as a special one.

        TRL would encode the joined text, in which a full stop and a new line can become one token.
        """
        cpu = torch.device("cpu")
        inputs = self.reasoner.backbone.processor.batch(self._prompts, cpu, "left").inputs
        ids, is_token = inputs.pop("input_ids"), inputs.pop("attention_mask").bool()
        images = [
            [part["image"] for part in message["content"] if part["type"] == "image"]
            for [message] in prompts
        ]
        prompt_ids = [row[kept].tolist() for row, kept in zip(ids, is_token, strict=True)]
        return prompt_ids, images if any(images) else None, inputs

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Tensor, *args: Any, **options: Any
    ) -> Any:
        """TRL found the images' places in its own tokens of the text, so they are found again."""
        backbone = self.reasoner.backbone
        is_image = (input_ids == backbone.processor.image_token_id).long()
        for name in ("token_type_ids", "mm_token_type_ids"):
            if options.get(name) is not None:
                options[name] = is_image
        with backbone.autocast():
            return super()._get_per_token_logps_and_entropies(model, input_ids, *args, **options)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        """A checkpoint has a judge's names for the weights, and not the stock model's."""
        load_weights(Path(resume_from_checkpoint), self.reasoner)


def require_plain_path(
    model: ReasonerModel, settings: ReasonerRecipe, arguments: TrainingArguments
) -> None:
    """The checks that need the model. They come before the warm-up, which can take hours."""
    if not zero.should_gather(model, arguments, settings.zero3_gather):
        raise UserError(
            "under ZeRO-3, GRPO's plain path needs each GPU to hold the whole model while it "
            "validates. Give --zero3_gather true, or leave out use_vllm and plain_grpo."
        )
    if settings.use_vllm:
        _require_same_images_in_vllm(model.backbone)


def _require_same_images_in_vllm(backbone: Backbone) -> None:
    """vLLM prepares images with the model's processor as it is published."""
    stock = AutoProcessor.from_pretrained(backbone.model.name_or_path, trust_remote_code=False)
    blank = [[np.zeros((backbone.image_size, backbone.image_size, 3), np.uint8)]]
    published, ours = (
        processor.image_processor(blank, return_tensors="pt")["pixel_values"].shape
        for processor in (stock, backbone.processor.processor)
    )
    if published != ours:
        raise UserError(
            f"use_vllm: vLLM would resize or tile an image of {backbone.image_size} pixels for "
            f"{backbone.settings.model}, and so sample from another input than the judge's. Choose "
            "an --image_size that the model takes as it is, or leave out --use_vllm."
        )


def _row(prompt: Prompt, processor: PromptProcessor) -> dict[str, Any]:
    """The prompt as a row of a TRL dataset."""
    content, images = [], []
    for piece in (f" {prompt.instruction}", *prompt.context):
        if isinstance(piece, str):
            # The processor would look for one more image wherever a user's text spells its token.
            text = processor.tokenizer.decode(processor.markup_ids(piece), skip_special_tokens=True)
            content.append({"type": "text", "text": text})
        else:
            content.append({"type": "image"})
            images.append(Image.fromarray(np.asarray(piece)))
    return {"prompt": [{"role": "user", "content": content}], "images": images}


def _as_peft_model(backbone: Backbone) -> Any:
    """The stock model, in the wrapper from which TRL knows to merge adapters for vLLM."""
    stock, settings = backbone.model, backbone.settings
    adapted = [name for name, module in stock.named_modules() if isinstance(module, LoraLayer)]
    if not adapted:
        return stock
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,  # type: ignore[arg-type]
        target_modules="|".join(map(re.escape, adapted)),
    )
    trained = trained_weights(stock)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*with PEFT for a second time")
        wrapped = get_peft_model(stock, config, autocast_adapter_dtype=False)
    # PEFT has made new adapters and frozen all else, so the judge's weights are put back.
    for name, weight in trained.items():
        owner, _, attribute = name.rpartition(".")
        setattr(stock.get_submodule(owner), attribute, weight.requires_grad_())
    return wrapped
