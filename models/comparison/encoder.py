"""A frozen DINOv2, whose features of a patch stay alike when it moves or the light changes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accelerate import init_empty_weights
from einops import rearrange
from torch import Tensor, nn
from torchvision.transforms.v2 import functional
from transformers import AutoConfig, AutoModel
from transformers.utils.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.errors import UserError
from densejudge.hub import after_moving, model_path
from densejudge.models.backbone.encoder import ImageEncoder
from densejudge.models.backbone.feature_cache import FeatureCache
from densejudge.models.hardware import Runtime
from densejudge.models.progress.settings import PotentialSettings
from densejudge.pretrained import load_pretrained, loading
from densejudge.processes import all_gather

GRID = 16  # patches on a side
LEVELS = 2  # features from a third and two thirds of the way up; later ones did no better
_FAMILIES = ("dinov2", "dinov2_with_registers")


def fetch_encoder(settings: PotentialSettings, *, weights: bool = True) -> Path:
    files = ["*.json", "*.safetensors"] if weights else ["config.json"]
    name = str(settings.comparison_model)
    return model_path(name, revision=settings.comparison_revision, only=files)


def why_unavailable(settings: PotentialSettings, *, weights: bool = True) -> str | None:
    """Why some process cannot fetch the encoder, or None if all can."""
    try:
        fetch_encoder(settings, weights=weights)
        cause = None
    except UserError as error:
        cause = str(error)
    return next(filter(None, all_gather(cause)), None)


class PatchEncoder(nn.Module):
    def __init__(self, settings: PotentialSettings, runtime: Runtime) -> None:
        super().__init__()
        self.runtime, self.device, self.image_size = runtime, runtime.device, settings.image_size
        name = after_moving(str(settings.comparison_model))
        folder = fetch_encoder(settings, weights=False)
        with loading(name):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if config.model_type not in _FAMILIES:
            raise UserError(
                f"{name}: comparison_model must be a DINOv2, and this is a {config.model_type} "
                "model. Give facebook/dinov2-small, or none."
            )
        is_local = Path(name).expanduser().exists()
        # The settings that name exactly these weights, for the checkpoint to store.
        self.pinned = (
            {"comparison_model": str(folder.resolve())}
            if is_local
            else {"comparison_model": name, "comparison_revision": folder.name}
        )
        self.width: int = config.hidden_size
        if runtime.load_weights:
            model = load_pretrained(AutoModel, fetch_encoder(settings), name)
            model.to(self.device, runtime.fastest_dtype)
        else:
            with init_empty_weights():
                model = AutoModel.from_config(config)
        del model.encoder.layer[max(LEVELS, 2 * config.num_hidden_layers // 3) :]
        # The model is kept out of `_modules`, so that ZeRO-3 does not partition it.
        self.model: Any
        self.__dict__["model"] = model.eval().requires_grad_(False)
        cache = FeatureCache.from_environment(self._digest)
        self.encoder = ImageEncoder(self._run, cache, self.device)

    def patches(self, images: Sequence[Pixels]) -> Tensor:
        """[images, levels, patches, width], each with mean 0 and variance 1."""
        with torch.autocast(self.device.type, enabled=False):  # the cache holds float16
            return self.encoder.encode(images).float()

    def image_features(self, images: Sequence[Pixels]) -> Tensor:
        return self.patches(images)[:, -1].unflatten(1, (GRID, GRID))

    def _run(self, images: Sequence[Pixels]) -> Tensor:
        pixels = rearrange(torch.from_numpy(np.stack(images)), "n h w c -> n c h w").to(self.device)
        pixels = functional.resize(pixels / 255, [GRID * self.model.config.patch_size] * 2)
        pixels = functional.normalize(pixels, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        layers = self.model.encoder.layer
        outputs = [self.model.embeddings(pixels.to(self.model.dtype))]
        for layer in layers:
            outputs.append(layer(outputs[-1]))
        levels = torch.stack([outputs[len(layers) // 2], outputs[-1]], dim=1)[:, :, -(GRID**2) :]
        return nn.functional.layer_norm(levels.float(), [self.width]).half()

    def _digest(self) -> bytes:
        """A digest of everything that an image's features depend on, except the image."""
        kernel = (self.device.type, transformers.__version__, GRID, LEVELS)
        digest = hashlib.sha256(repr((kernel, self.model.config.to_json_string())).encode())
        for weight in self.model.parameters():
            digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()
