"""Give a run the rewordings and near misses that its data lacks. A model writes them once.

With one wording for a task, a judge learns to follow those words and not their meaning.
"""

import gc
import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.paraphrasing.generator import Request
from densejudge.data_prep.paraphrasing.rounds import generate_and_filter
from densejudge.data_prep.paraphrasing.selection import with_splits
from densejudge.data_prep.paraphrasing.settings import CPU_WRITER, ParaphraseSettings
from densejudge.data_prep.paraphrasing.types import TYPES
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.wordings import (
    RUN_WORDINGS_FILE,
    Wordings,
    read_wordings,
    wording_row,
)
from densejudge.errors import UserError
from densejudge.models.hardware import Runtime
from densejudge.processes import all_gather, is_first_process, share_out
from densejudge.staging import staged
from densejudge.train.runs.data import RunData
from densejudge.train.runs.folder import RunFolder
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)

_GPU_ROUNDS, _GPU_BATCH_SIZE = 2, 64


def with_written_wordings(
    data: RunData, recipe: Recipe[Any], folder: RunFolder, device: torch.device
) -> RunData:
    """The data with the wordings in the run's folder, which are written first if it has none."""
    settings = recipe.settings
    if not settings.use_wordings:
        return data
    table = (folder.resume_from.parent if folder.resume_from else folder.path) / RUN_WORDINGS_FILE
    written: list[Wording] = []
    if all_gather(table.exists())[0]:
        [written] = share_out([table], lambda paths: list(map(read_wordings, paths)))
        log.info(f"Wordings: {len(written)} are in {table}, so none are written.")
    elif settings.wording_model is not None and folder.resume_from is None:
        requests = _missing(data, settings.max_written_instructions)
        if requests and recipe.dry_run:
            log.info("The run will first write wordings, which this estimate leaves out.")
        elif requests:
            writing = _paraphrase_settings(settings, device)
            [written] = share_out([data], lambda one: [_write(d, requests, writing) for d in one])
            if written and is_first_process():
                _save(table, data.wordings, written, writing.model)
    data = replace(data, wordings=Wordings([*data.wordings, *written]), run_wordings=written)
    if not data.has_wordings and not recipe.dry_run:
        log.info(
            "Each task has one wording, so the judge cannot learn what its instructions mean. "
            "To teach it, give other wordings as --wordings."
        )
    return data


def _missing(data: RunData, most_instructions: int) -> list[Request]:
    """For the commonest instructions, the types to write: rewordings, near misses or both."""
    requests = []
    counts = Counter(episode.instruction for episode in data.split.train)
    for instruction in sorted(counts, key=lambda text: (-counts[text], text))[:most_instructions]:
        has_some = {
            True: data.wordings.of(instruction, "train"),
            False: data.wordings.near_misses(instruction, "train"),
        }
        requests += [Request(instruction, n) for n, t in TYPES.items() if not has_some[t.same_task]]
    if requests and len(counts) > most_instructions:
        log.info(
            f"Only the {most_instructions} commonest of {len(counts):,} instructions get written "
            "wordings. For more, raise --max_written_instructions."
        )
    return requests


def writer_of(settings: Any, *, on_gpu: bool) -> str:
    """A backbone that a recipe cuts is too small to write well."""
    if settings.wording_model != "auto":
        return settings.wording_model
    return settings.model if on_gpu and settings.language_layers is None else CPU_WRITER


def _paraphrase_settings(settings: Any, device: torch.device) -> ParaphraseSettings:
    on_gpu = device.type == "cuda"
    model = writer_of(settings, on_gpu=on_gpu)
    is_bf16 = Runtime(device).fastest_dtype == torch.bfloat16
    values = {"model": model, "device": str(device), "dtype": "bfloat16" if is_bf16 else "float32"}
    effort = {"rounds": _GPU_ROUNDS, "batch_size": _GPU_BATCH_SIZE} if on_gpu else {"rounds": 1}
    return ParaphraseSettings.checked(values | effort)


def _write(data: RunData, requests: list[Request], settings: ParaphraseSettings) -> list[Wording]:
    """Those that pass the checkers, or none if a model cannot be loaded."""
    count = len({request.instruction for request in requests})
    log.info(f"Writing rewordings and near misses of {count} instruction(s) with {settings.model}.")
    episodes = [*data.split.train, *data.split.validation, *data.split.test]
    try:
        selection = generate_and_filter(episodes, list(data.wordings), settings, requests)
    except UserError as error:
        log.warning(f"The run goes on without written wordings. {error}")
        return []
    finally:
        gc.collect()
        torch.cuda.empty_cache()
    written = with_splits(selection.kept, settings.test_share, data.wordings, settings.seed)
    near_misses = sum(not wording.same_task for wording in written)
    log.info(
        f"The checkers kept {len(written) - near_misses} rewordings and {near_misses} near misses, "
        f"and rejected {len(selection.rejected)}."
    )
    return written


def _save(table: Path, given: Wordings, written: list[Wording], model: str) -> None:
    """The table has the data's own wordings too, since --wordings takes their place."""
    rows = [wording_row(wording, "") for wording in given]
    rows += [wording_row(wording, f"model-written ({Path(model).name})") for wording in written]
    with staged(table.parent, last=table.name) as scratch:
        write_table(scratch / table.name, rows)
    log.info(
        f"They are in {table}. If some are wrong, correct that file and give it as --wordings."
    )
