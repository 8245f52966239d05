"""The one place that knows how Qwen3-VL, Qwen2.5-VL and SmolVLM differ.

To add a family, subclass `Backbone` and list it in `FAMILIES`.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText, AutoProcessor, Cache

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.errors import UserError
from densejudge.hub import local_path
from densejudge.models.encoder import Encoder
from densejudge.models.hardware import has_fast_bf16, short_of_memory
from densejudge.models.settings import BackboneSettings
from densejudge.pretrained import MODEL_FILES, load_pretrained, loading
from densejudge.text import read_json

LORA_TARGETS = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]


class DeepFeatures(NamedTuple):
    is_image: Tensor  # [rows, length]
    levels: Tensor  # [levels - 1, image tokens, hidden]


class Backbone(nn.Module, ABC):
    """A frozen vision tower and a language model to tune, for square images of one size."""

    # Where the family's base model keeps its parts.
    language_path: ClassVar[str]
    vision_paths: ClassVar[tuple[str, ...]]
    vision_layers_path: ClassVar[str]

    def __init__(self, model: Any, processor: Any, settings: BackboneSettings) -> None:
        super().__init__()
        # The tower is no submodule, so that DeepSpeed leaves it whole: which images a process must
        # encode depends on its cache, and a partitioned layer has to be run by all at once.
        self.model: Any
        self.__dict__["model"] = model
        self.tower = [model.model.get_submodule(path).eval() for path in self.vision_paths]
        self.language: Any = model.model.get_submodule(self.language_path)
        self.lm_head: nn.Linear = model.get_output_embeddings()
        self.processor, self.settings = processor, settings
        self.hidden_size: int = model.config.text_config.hidden_size
        self.grid = max(1, round(settings.image_size / self.pixels_per_token))  # tokens a side
        self.image_size = self.grid * self.pixels_per_token
        self.image_token_id: int = model.config.image_token_id
        self.user_turn, self.answer_turn = self._chat_turns()
        # An answer ends as the user's turn does, or else with the end of all text.
        self.stop_tokens: list[int] = [self.answer_turn[0], processor.tokenizer.eos_token_id]

        _keep_first(model.model.get_submodule(self.vision_layers_path), settings.vision_layers)
        _keep_first(self.language.layers, settings.language_layers)
        model.config.text_config.num_hidden_layers = len(self.language.layers)
        model.requires_grad_(False)
        if settings.full_fine_tuning:  # but not the word embeddings: few words are ever seen
            self.language.layers.requires_grad_(True)
        elif settings.lora_rank:
            lora = LoraConfig(
                r=settings.lora_rank,
                lora_alpha=settings.lora_alpha,  # type: ignore[arg-type]
                target_modules=LORA_TARGETS,
            )
            inject_adapter_in_model(lora, self.language)

    @property
    def device(self) -> torch.device:
        return self.lm_head.weight.device

    @property
    @abstractmethod
    def pixels_per_token(self) -> int:
        """The side of the square of pixels that one image token covers."""

    @abstractmethod
    def image_markers(self) -> tuple[str, str]:
        """The special tokens that come before and after an image's own."""

    @abstractmethod
    def run_tower(self, images: Sequence[Pixels]) -> Tensor:
        """[images, levels, tokens, hidden]. Level 0 is the embedding; others feed deeper layers."""

    def image_positions(self) -> Tensor:
        """[axes, tokens]: each image token's position, counted from the first's."""
        return torch.arange(self.grid**2)[None]

    def run_language(
        self,
        embeddings: Tensor,
        mask: Tensor,
        positions: Tensor,
        deep: DeepFeatures | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """Last hidden states. A cache is read, and added to."""
        # Weights that train are float32, and may sit among frozen ones in bf16.
        in_half = embeddings.dtype == torch.bfloat16
        with torch.autocast(self.device.type, torch.bfloat16) if in_half else nullcontext():
            output = self.language(
                inputs_embeds=embeddings,
                attention_mask=mask,
                cache=cache,
                use_cache=cache is not None,
                **self.language_arguments(positions, deep),
            )
        return output.last_hidden_state

    def language_arguments(self, positions: Tensor, deep: DeepFeatures | None) -> dict[str, Any]:
        return {"position_ids": positions[0]}

    def place(self, device: torch.device) -> None:
        """Move to the device, in the precision that is fastest there."""
        half = torch.bfloat16 if has_fast_bf16(device) else torch.float32
        # On a CPU the language model is the cheap part, and float32 there keeps a score from
        # depending on what it was batched with.
        dtypes = {self: torch.float32 if device.type == "cpu" else half}
        for part, dtype in (dtypes | dict.fromkeys(self.tower, half)).items():
            # Not the buffers, since rotary frequencies need float32.
            for name, weight in part.named_parameters():
                weight.data = weight.data.to(torch.float32 if "lora_" in name else dtype)
        if device.type == "cuda":  # it plans anew for each length, and ours differ at every pass
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.encoder = Encoder(self.run_tower, self._digest(device), device)
        self.model.to(device)

    def next_token_logits(self, hidden: Tensor) -> Tensor:
        return self.lm_head(hidden.to(self.lm_head.weight.dtype))

    def special_tokens(self, markup: str) -> list[int]:
        return self.processor.tokenizer.encode(markup, add_special_tokens=False)

    def text_tokens(self, text: str) -> list[int]:
        """An instruction that spells out a special token, such as `<image>`, stays text."""
        tokenizer = self.processor.tokenizer
        return tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def encode(self, images: Sequence[Pixels]) -> Tensor:
        """`run_tower`, but each distinct image goes through the tower only once."""
        return self.encoder.encode(images)

    def _digest(self, device: torch.device) -> bytes:
        """Of all that an image's features depend on, but the image."""
        preprocessing = self.processor.image_processor.to_json_string()
        shape = self.model.config.vision_config.to_json_string()
        facts = (type(self).__name__, self.image_size, device.type, transformers.__version__)
        digest = hashlib.sha256(repr((facts, preprocessing, shape)).encode())
        for weight in (weight for part in self.tower for weight in part.parameters()):
            digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()

    def _chat_turns(self) -> tuple[list[int], list[int]]:
        """The tokens that the chat template puts before a user's message, and after it."""
        message = {"role": "user", "content": [{"type": "text", "text": "MESSAGE"}]}
        chat = self.processor.apply_chat_template([message], add_generation_prompt=True)
        before, after = chat.split("MESSAGE")
        return self.special_tokens(before.rstrip(" ")), self.special_tokens(after)


class SmolVLM(Backbone):
    language_path = "text_model"
    vision_paths = ("vision_model", "connector")
    vision_layers_path = "vision_model.encoder.layers"

    @property
    def pixels_per_token(self) -> int:
        return self.model.config.vision_config.patch_size * self.model.config.scale_factor

    def image_markers(self) -> tuple[str, str]:
        around = self.processor.fake_image_token
        return around + self.processor.global_image_token, around

    def run_tower(self, images: Sequence[Pixels]) -> Tensor:
        size = {"longest_edge": self.image_size}
        inputs = self.processor.image_processor(
            [list(images)],
            do_image_splitting=False,
            size=size,
            max_image_size=size,
            return_tensors="pt",
        )
        pixels = inputs["pixel_values"].to(self.device)
        features = torch.cat(self.model.model.get_image_features(pixels).pooler_output)
        return features.view(len(images), 1, self.grid**2, -1)


class Qwen25VL(Backbone):
    language_path = "language_model"
    vision_paths = ("visual",)
    vision_layers_path = "visual.blocks"

    @property
    def pixels_per_token(self) -> int:
        vision = self.model.config.vision_config
        return vision.patch_size * vision.spatial_merge_size

    def image_markers(self) -> tuple[str, str]:
        return "<|vision_start|>", "<|vision_end|>"

    def image_positions(self) -> Tensor:
        """M-RoPE places a token by time, row and column."""
        tokens = torch.arange(self.grid**2)
        return torch.stack([torch.zeros_like(tokens), tokens // self.grid, tokens % self.grid])

    def run_tower(self, images: Sequence[Pixels]) -> Tensor:
        inputs = self.processor.image_processor(list(images), do_resize=False, return_tensors="pt")
        inputs = inputs.to(self.device)
        output = self.model.model.get_image_features(
            inputs["pixel_values"], inputs["image_grid_thw"]
        )
        levels = [output.pooler_output, *getattr(output, "deepstack_features", [])]
        return torch.stack([torch.stack(level) for level in levels], dim=1)

    def language_arguments(self, positions: Tensor, deep: DeepFeatures | None) -> dict[str, Any]:
        return {"position_ids": positions}


class Qwen3VL(Qwen25VL):
    """Also adds features from inside the tower to its first language layers (deepstack)."""

    def language_arguments(self, positions: Tensor, deep: DeepFeatures | None) -> dict[str, Any]:
        arguments = super().language_arguments(positions, deep)
        if deep is not None:
            arguments["visual_pos_masks"] = deep.is_image
            arguments["deepstack_visual_embeds"] = list(deep.levels)
        return arguments


FAMILIES: dict[str, type[Backbone]] = {
    "qwen3_vl": Qwen3VL,
    "qwen2_5_vl": Qwen25VL,
    "smolvlm": SmolVLM,
}


def backbone_folder(settings: BackboneSettings) -> Path:
    return local_path(settings.model, "model", revision=settings.revision, only=MODEL_FILES)


def load_backbone(settings: BackboneSettings, device: torch.device) -> Backbone:
    """The backbone, with its `settings` pinned to the exact weights that were loaded."""
    folder = backbone_folder(settings)
    family = read_json(folder / "config.json").get("model_type")
    if family not in FAMILIES:
        raise UserError(
            f"{settings.model}: this is a {family} model. Use one of {', '.join(FAMILIES)}."
        )
    with loading(settings.model):
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    # Flash attention takes no block mask.
    model = load_pretrained(
        AutoModelForImageTextToText, folder, settings.model, attn_implementation="sdpa"
    )
    is_local = Path(settings.model).expanduser().exists()
    pinned = {"model": str(folder.resolve())} if is_local else {"revision": folder.name}
    backbone = FAMILIES[family](model, processor, settings.model_copy(update=pinned))
    with short_of_memory("Choose a smaller --model, or keep fewer --language_layers."):
        backbone.place(device)
    return backbone


def _keep_first(layers: nn.ModuleList, count: int | None) -> None:
    if count is not None:
        del layers[count:]
