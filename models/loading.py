"""Open a checkpoint of any kind from its path alone."""

from pathlib import Path
from typing import Any

import torch

from densejudge.errors import UserError
from densejudge.folders import RECIPE_FILE
from densejudge.hub import local_path
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import CARD_FILE, JudgeCard, is_untuned, read_card
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.grader.judge import Grader
from densejudge.models.hardware import Runtime
from densejudge.models.opening import is_url
from densejudge.models.prm.judge import PrmJudge
from densejudge.models.prompted.judge import PromptedJudge
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.track_record import TrackRecord
from densejudge.pretrained import MODEL_FILES, chosen_device

WARMUP_FOLDER, MEMORY_FOLDER = "warmup", "with_memory"  # where a run keeps those stages
GENERAL, GENERAL_FOLDER = "general", Path(__file__).with_name("general")

_KINDS: dict[str, type[BatchedJudge[Any, Any]]] = {
    PrmJudge.kind: PrmJudge,
    FewShotJudge.kind: FewShotJudge,
    Grader.kind: Grader,
    Reasoner.kind: Reasoner,
}


def checkpoint_folder(checkpoint: str | Path) -> Path:
    if is_url(checkpoint):
        raise UserError(f"{checkpoint}: this needs the judge's own files. Give its folder.")
    if checkpoint == GENERAL and not any(Path(GENERAL).glob("*.safetensors")):
        return GENERAL_FOLDER
    stages = ["checkpoint-*/*", f"{WARMUP_FOLDER}/*", f"{MEMORY_FOLDER}/*"]
    return local_path(checkpoint, "model", only=[*MODEL_FILES, RECIPE_FILE], without=stages)


def load_checkpoint(checkpoint: str | Path, *, device: str | None = None) -> BatchedJudge[Any, Any]:
    """`load_judge`, for a judge that runs in this process."""
    folder = checkpoint_folder(checkpoint)
    runtime = Runtime(chosen_device(device))
    if is_untuned(folder):
        return PromptedJudge(PromptedJudge.card_for(checkpoint), runtime)
    card = read_card(folder)
    # Building the model draws initial weights, which must not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        judge = judge_class(card, folder)(card, runtime)
    judge.load_stored(folder)
    judge.folder, judge.track_record = folder, TrackRecord.read(folder)
    return judge


def judge_class(card: JudgeCard, folder: Path) -> type[BatchedJudge[Any, Any]]:
    if card.kind not in _KINDS:
        raise UserError(
            f"{folder / CARD_FILE}: a {card.kind!r} is unknown here. Upgrade densejudge."
        )
    settings_class = _KINDS[card.kind].settings_class
    known = {*settings_class.model_fields, *settings_class.retired_keys}
    if unknown := card.settings.keys() - known:
        raise UserError(
            f"{folder / CARD_FILE}: the setting {min(unknown)} is unknown here. Upgrade densejudge."
        )
    return _KINDS[card.kind]
