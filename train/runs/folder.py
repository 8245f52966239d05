"""A run's output folder: choose it, find what to resume from, and never write over another run."""

import logging
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from densejudge.data_prep.episodes.splits import SPLIT_FILE
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import MODEL_CARD_FILE, SCORECARD_FILE
from densejudge.folders import RECIPE_FILE, claim_folder, new_run_folder
from densejudge.models.checkpoint import CARD_FILE, WEIGHTS_FILE
from densejudge.processes import all_gather
from densejudge.text import read_json
from densejudge.train.runs.recipe import LATEST

log = logging.getLogger(__name__)

CONDITIONS_FILE = "conditions.json"
STATE_FILE = "trainer_state.json"  # the last that the Trainer writes

_RUN_FILES = (RECIPE_FILE, SPLIT_FILE, CARD_FILE, WEIGHTS_FILE, SCORECARD_FILE, MODEL_CARD_FILE)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    resume_from: Path | None


def choose_folder(
    kind: str, output_dir: str | None, resume: str | None, data: Sequence[str] = ()
) -> RunFolder:
    """The run's folder, and the checkpoint to go on from. No file is written."""
    checkpoint = None if resume in (None, LATEST) else Path(str(resume)).expanduser().resolve()
    if checkpoint is not None and not _is_whole(checkpoint):
        raise UserError(
            f"{resume}: this is not a whole checkpoint-N folder. Name one, or resume from `latest`."
        )
    if output_dir is not None:
        path = Path(output_dir).expanduser()
    else:
        path = new_run_folder(kind, data) if checkpoint is None else checkpoint.parent
    claim_folder(path)

    if resume == LATEST:
        checkpoint = next(reversed(whole_checkpoints(path)), None)
    taken = any((path / name).exists() for name in _RUN_FILES) or any(path.glob("checkpoint-*"))
    if checkpoint is not None:
        is_same_run = checkpoint.parent.resolve() == path.resolve()
    else:  # a run that was stopped before its first checkpoint may start over
        is_same_run = (
            resume == LATEST and (path / RECIPE_FILE).exists() and not (path / CARD_FILE).exists()
        )
    if taken and not is_same_run:
        raise UserError(
            f"{path}: it holds another run. Choose another --output_dir, or go on with that run by "
            "adding --resume_from_checkpoint latest."
        )
    last = [whole.name for whole in whole_checkpoints(path)[-1:]]
    if checkpoint is not None and is_same_run and checkpoint.name not in last:
        raise UserError(
            f"{checkpoint}: its run has later checkpoints, which would be written over. Resume "
            "from `latest`, or give another --output_dir."
        )
    if resume is not None:
        log.info(
            f"Resuming from {checkpoint}." if checkpoint else "Nothing to resume: starting afresh."
        )
    # A new folder is named for the time, on which processes may disagree.
    return all_gather(RunFolder(path, checkpoint))[0]


def whole_checkpoints(folder: Path) -> list[Path]:
    """In order of step, without any that was cut off while it was being written."""
    numbered = [p for p in folder.glob("checkpoint-*") if p.name.partition("-")[2].isdigit()]
    return sorted(filter(_is_whole, numbered), key=step_of)


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.partition("-")[2])


def _is_whole(checkpoint: Path) -> bool:
    try:
        read_json(checkpoint / STATE_FILE)
    except UserError:
        return False
    # Other processes write their own files, and deleting an old checkpoint can be cut off too.
    needed = (CARD_FILE, WEIGHTS_FILE, RECIPE_FILE, SPLIT_FILE, CONDITIONS_FILE)
    tensors = [*checkpoint.rglob("*.pt"), *checkpoint.glob("*.pth")]
    return all((checkpoint / n).exists() for n in needed) and all(map(zipfile.is_zipfile, tensors))
