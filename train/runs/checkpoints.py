"""Write a run's checkpoints, and choose the best of them."""

import logging
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import TrainingArguments

from densejudge.data_prep.episodes.splits import Split, write_split
from densejudge.data_prep.episodes.streams import digest
from densejudge.folders import RECIPE_FILE, write_yaml
from densejudge.models.checkpoint import (
    CARD_FILE,
    WEIGHTS_FILE,
    JudgeCard,
    read_card,
    write_card,
    write_checkpoint,
)
from densejudge.models.track_record import SCORECARD_FILE
from densejudge.processes import all_gather, is_first_process
from densejudge.staging import staged
from densejudge.train.runs.fitting import SavedWork
from densejudge.train.runs.folder import STATE_FILE, RunFolder, step_of, whole_checkpoints
from densejudge.train.runs.recipe import Recipe
from densejudge.train.runs.resuming import conditions_of, require_same_run, write_conditions

log = logging.getLogger(__name__)


class Checkpoints:
    """The files in one run's folder. Creating this writes nothing."""

    def __init__(
        self,
        folder: RunFolder,
        recipe: Recipe[Any],
        split: Split,
        arguments: TrainingArguments,
        *,
        extra_conditions: Mapping[str, str] = {},
        may_differ: Collection[str] = (),
    ) -> None:
        """Refuses to resume a run whose settings or data were different.

        `extra_conditions` must be the same too. The recipe keys in `may_differ` need not be.
        """
        self.path, self.resume_from = folder.path, folder.resume_from
        # Resolved once, since another program may fetch a newer revision of the data meanwhile.
        self._resolved, self._split = recipe.resolved(), split
        self.conditions = conditions_of(split, arguments, recipe.settings.init_from)
        self.conditions |= extra_conditions
        self._resumed_step = 0
        if self.resume_from is not None:
            self._resumed_step = read_card(self.resume_from).training.step
            require_same_run(self.resume_from, recipe, split, self.conditions, may_differ)

    def write_recipe_and_split(self, card: JudgeCard, folder: Path | None = None) -> None:
        if is_first_process():
            with staged(folder or self.path, last=RECIPE_FILE) as scratch:
                write_yaml(scratch / RECIPE_FILE, self._resolved | card.settings)
                write_split(self._split.record(), scratch)

    def save(self, folder: Path, card: JudgeCard, weights: Mapping[str, Tensor]) -> None:
        # Delete the signs of completion first, so that a half-rewritten folder lacks them.
        for name in (STATE_FILE, SCORECARD_FILE):
            (folder / name).unlink(missing_ok=True)
        write_checkpoint(folder, card, weights)
        write_conditions(self.conditions, folder)
        self.write_recipe_and_split(card, folder)

    def saved_work(self, name: str, *depends_on: str) -> SavedWork:
        """For a long stage outside the Trainer. Only a run with the same settings resumes it."""
        run = (sorted(self._resolved.items()), self._split.record(), self.conditions, depends_on)
        return SavedWork(self.path / f"unfinished_{name}.pt", digest(repr(run).encode()))

    def left_without_scorecard(self) -> list[Path]:
        """The checkpoints that an earlier start saved, and was killed before it could score."""
        earlier = [p for p in whole_checkpoints(self.path) if step_of(p) <= self._resumed_step]
        return [path for path in earlier if not (path / SCORECARD_FILE).exists()]

    def best(self) -> Path:
        """The checkpoint with the least validation error."""
        # A finished run that is resumed into another folder saves nothing there.
        latest_first = whole_checkpoints(self.path)[::-1] or [Path(str(self.resume_from))]
        return min(latest_first, key=validation_error)

    def copy_best_to_run_folder(self) -> Path:
        best = self.best()
        log.info(f"The best checkpoint by validation is {best.name}.")
        self.copy_to_run_folder(best, read_card(best))
        return best

    def copy_to_run_folder(self, checkpoint: Path, card: JudgeCard) -> None:
        """Make the checkpoint's weights, with this card, the run's result."""
        if is_first_process():
            with staged(self.path, last=CARD_FILE) as scratch:
                shutil.copyfile(checkpoint / WEIGHTS_FILE, scratch / WEIGHTS_FILE)
                write_card(scratch, card)
        all_gather(None)  # the other processes wait, since they may read it next


def validation_error(checkpoint: Path) -> float:
    return read_card(checkpoint).training.validation_error or 0.0
