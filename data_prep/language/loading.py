"""Open a text model from a folder or the Hub, running no pickle and no remote code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from densejudge.errors import UserError
from densejudge.hub import local_path

_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def chosen_device(name: str | None) -> torch.device:
    """The device of this name, or else a GPU if there is one."""
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError):  # the second, from a torch built without CUDA
        raise UserError(f"the device {name!r} is not available. Give cpu, or a GPU's.") from None


@contextmanager
def model_folder(name: str | Path) -> Iterator[Path]:
    """The model's folder. A failure to load from it becomes a user's error."""
    folder = local_path(name, "model", only=_MODEL_FILES)
    for config in (folder / "config.json", *folder.glob("*_Dense/config.json")):
        if not config.is_file() or not any(config.parent.glob("*.safetensors")):
            raise UserError(
                f"{name}: {config.parent} lacks config.json or safetensors weights. Choose a "
                "model that has both; pickled weights are not loaded."
            )
    try:
        yield folder
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{name}: {cause} Download it again, or choose another model.") from None


def load_model(name: str, auto_class: Any, device: torch.device, dtype: str) -> tuple[Any, Any]:
    """A model and its tokenizer."""
    with model_folder(name) as folder:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model, report = auto_class.from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers
        raise UserError(
            f"{name}: it has no weight {min(missing)}, so it was not trained for this job. "
            "Choose another model."
        )
    return model.to(device).eval(), tokenizer
