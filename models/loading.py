"""Open a checkpoint of any kind from its path alone."""

from pathlib import Path

import torch

from densejudge.errors import UserError
from densejudge.hub import local_path
from densejudge.models.checkpoint import CARD_FILE, load_weights, read_card
from densejudge.models.grader.judge import Grader
from densejudge.models.hardware import default_device
from densejudge.models.judge import Judge
from densejudge.models.prm import PrmJudge

_KINDS: dict[str, type[PrmJudge | Grader]] = {PrmJudge.kind: PrmJudge, Grader.kind: Grader}


def checkpoint_folder(checkpoint: str | Path) -> Path:
    return local_path(checkpoint, "model", without=["checkpoint-*/*"])


def load_judge(checkpoint: str | Path, *, device: str | None = None) -> Judge:
    """Open a trained judge from a folder or a Hugging Face id, on a GPU if there is one."""
    folder = checkpoint_folder(checkpoint)
    card = read_card(folder)
    if card.kind not in _KINDS:
        raise UserError(
            f"{folder / CARD_FILE}: a {card.kind!r} is unknown here. Upgrade densejudge."
        )
    # Building the model draws initial weights, which must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        judge = _KINDS[card.kind](card, torch.device(device) if device else default_device())
    load_weights(folder, judge.model)
    return judge
