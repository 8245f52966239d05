"""Open a backbone: check its config, fetch its weights, and put it on its device."""

import logging
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.initialization import no_init_weights
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from densejudge.errors import UserError
from densejudge.gpu import require_triton_compiler
from densejudge.hub import after_moving, model_path
from densejudge.models.backbone import parts
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.families import packable_family
from densejudge.models.backbone.kernels import fuse_patch_embedding, warn_of_slow_linear_attention
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.models.backbone.processing import PromptProcessor
from densejudge.models.backbone.tuning import select_trained_weights
from densejudge.models.hardware import Runtime, explain_out_of_memory
from densejudge.models.settings import BackboneSettings
from densejudge.models.shortcuts import remove_layers
from densejudge.pretrained import MODEL_FILES, load_pretrained, loading
from densejudge.text import read_json

log = logging.getLogger(__name__)

_CONFIG_FILES = [pattern for pattern in MODEL_FILES if pattern != "*.safetensors"]


def load_backbone(settings: BackboneSettings, runtime: Runtime) -> Backbone:
    """The backbone, with its `settings` pinned to the exact weights that were loaded."""
    if runtime.device.type == "cuda":
        try:
            require_triton_compiler()
        except UserError as error:  # training has refused already, and judging may not need it
            log.warning(error)
    settings, processor, model = _open_without_weights(settings, runtime.attention)
    warn_of_slow_linear_attention(model.config, runtime.device)
    if runtime.load_weights:
        folder = _fetch(settings, MODEL_FILES)
        options = {"attn_implementation": runtime.attention, "dtype": runtime.language_dtype}
        model = load_pretrained(AutoModelForImageTextToText, folder, settings.model, **options)
    remove_layers(model, settings)
    select_trained_weights(model, settings)
    fuse_patch_embedding(model)

    family = packable_family(model.config, runtime.attention) if runtime.packing else None
    if family is None:
        backbone = Backbone(model, processor, settings, runtime)
    else:
        backbone = PackedBackbone(model, processor, settings, runtime, family)
    _set_precision(backbone)
    if runtime.load_weights:
        with explain_out_of_memory("Choose a smaller --model, or train it with ZeRO-3."):
            _move_to_device(backbone)
    return backbone


def download_backbone(settings: BackboneSettings) -> Path:
    return _fetch(_open_without_weights(settings, None)[0], MODEL_FILES)


def _fetch(settings: BackboneSettings, files: list[str]) -> Path:
    return model_path(settings.model, revision=settings.revision, only=files)


def _open_without_weights(
    settings: BackboneSettings, attention: str | None
) -> tuple[BackboneSettings, PromptProcessor, Any]:
    """Refuse a model that cannot serve, having fetched only its config and processor."""
    name, folder = after_moving(settings.model), _fetch(settings, _CONFIG_FILES)
    written = read_json(folder / "config.json")
    family = written.get("model_type") if isinstance(written, dict) else None

    def refusal(cause: str) -> UserError:
        return UserError(
            f"{name}: {cause}. Choose an instruction-tuned image-text model, such as "
            "Qwen/Qwen3-VL-4B-Instruct."
        )

    if family not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise refusal(
            f"this is a {family} model, which transformers {transformers.__version__} does not "
            "know as one that reads images and text"
        )
    if written.get("quantization_config"):
        raise refusal("its weights are quantised, and a judge needs them in full")
    with loading(name):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    has_images = getattr(config, "image_token_id", None) is not None and "vision_config" in written
    if config.is_encoder_decoder or not has_images:
        raise refusal(f"a {family} model does not take images as tokens of a decoder's prompt")
    with loading(name):
        stock_processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(stock_processor, "image_processor") or not stock_processor.chat_template:
        raise refusal("it has no image processor with a chat template")
    with loading(name):
        processor = PromptProcessor(stock_processor, config, settings.image_size)
    if processor.tokens_per_image < 2:  # it reads images by cross-attention
        raise refusal(f"a {family} model does not take images as tokens of a decoder's prompt")

    try:
        with init_empty_weights(), no_init_weights():
            model = AutoModelForImageTextToText.from_config(config, attn_implementation=attention)
    except (ImportError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(". ")
        remedy = "Change --attn_implementation" if attention else "Choose another --model"
        raise UserError(f"{name}: {cause}. {remedy}.") from None
    model.tie_weights()
    if model.get_decoder() is model or model.get_encoder(modality="image") is model:
        raise refusal(f"a {family} model has no separate vision tower and language model")

    is_local = Path(name).expanduser().exists()
    pinned = (
        {"model": str(folder.resolve())} if is_local else {"model": name, "revision": folder.name}
    )
    return settings.model_copy(update=pinned), processor, model


def _set_precision(backbone: Backbone) -> None:
    """Buffers are left as they are, since rotary frequencies need float32."""
    tower = parts.tower_modules(backbone.model).values()
    in_tower = {id(weight) for module in tower for weight in module.parameters()}
    for weight in backbone.model.parameters():
        frozen = backbone.tower_dtype if id(weight) in in_tower else backbone.runtime.language_dtype
        # DeepSpeed keeps float32 copies of the trained weights itself.
        needs_float32 = weight.requires_grad and not backbone.runtime.zero_stage
        weight.data = weight.data.to(torch.float32 if needs_float32 else frozen)


def _move_to_device(backbone: Backbone) -> None:
    if backbone.device.type == "cuda":
        # cuDNN's attention plans anew for each sequence length, and ours differ at every pass.
        torch.backends.cuda.enable_cudnn_sdp(False)
    # Under ZeRO-3 the layers stay on the CPU, from where each GPU takes only its share.
    layers = parts.language_layers(backbone.model)
    left = {id(w) for w in layers.parameters()} if backbone.runtime.zero_stage == 3 else set()
    for tensor in (*backbone.model.parameters(), *backbone.model.buffers()):
        if id(tensor) not in left:
            tensor.data = tensor.data.to(backbone.device)
