"""Open a transformers model on a device, running no pickle and no remote code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers.utils.logging import set_tqdm_hook

from densejudge.errors import UserError
from densejudge.gpu import require_usable_gpu
from densejudge.hub import BAR_DELAY_SECONDS

MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def chosen_device(name: str | torch.device | None = None) -> torch.device:
    """The device of this name, or else a GPU if there is one: of several, this process's."""
    if not name:
        require_usable_gpu()
    default = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name or default).device
    except (RuntimeError, AssertionError):  # the second, from a torch built without CUDA
        raise UserError(
            f"the device '{name or default}' is not available. Give cpu, or a GPU's."
        ) from None


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Turn a failure to load this model's files into a user's error."""
    earlier_hook = set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"delay": BAR_DELAY_SECONDS})
    )
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise UserError(f"{name}: {cause}. Download it again, or choose another model.") from None
    finally:
        set_tqdm_hook(earlier_hook)


def load_pretrained(auto_class: Any, folder: Path, name: str | Path, **options: Any) -> Any:
    """The model in `folder`, with all its weights. `name` is what the user called it."""
    with loading(name):
        model, report = auto_class.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers
        raise UserError(
            f"{name}: it has no weight {min(missing)}. Download it again, or choose a model that "
            "was trained for this job."
        )
    return model
