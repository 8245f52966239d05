"""Open a text model from a folder or the Hub."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from densejudge.errors import UserError
from densejudge.hub import local_path
from densejudge.pretrained import MODEL_FILES, load_pretrained, loading


def model_folder(name: str | Path) -> Path:
    folder = local_path(name, "model", only=MODEL_FILES)
    # sentence-transformers would unpickle a dense layer that has no safetensors.
    for config in (folder / "config.json", *folder.glob("*_Dense/config.json")):
        if not config.is_file() or not any(config.parent.glob("*.safetensors")):
            raise UserError(
                f"{name}: {config.parent} lacks config.json or safetensors weights. Choose a "
                "model that has both; pickled weights are not loaded."
            )
    return folder


def load_model(name: str, auto_class: Any, device: torch.device, dtype: str) -> tuple[Any, Any]:
    """A model and its tokenizer."""
    folder = model_folder(name)
    with loading(name):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return load_pretrained(auto_class, folder, name, dtype=dtype).to(device).eval(), tokenizer


def use_threads(count: int | None) -> None:
    if count is not None:
        torch.set_num_threads(count)
