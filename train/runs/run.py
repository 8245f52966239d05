"""One training run: check its input, train, then keep the best checkpoint and test it."""

import logging
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Generic

from torch import Tensor
from transformers import TrainingArguments, set_seed

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import write_split
from densejudge.eval.scorecard.render import print_scorecard
from densejudge.eval.scorecard.scorer import Scorer, write_scorecard
from densejudge.folders import RECIPE_FILE, write_yaml
from densejudge.models.checkpoint import (
    CARD_FILE,
    WEIGHTS_FILE,
    JudgeCard,
    Training,
    load_weights,
    read_card,
    trained_weights,
    write_checkpoint,
)
from densejudge.models.hardware import short_of_memory, use_cpu_threads
from densejudge.models.judge import Judge
from densejudge.models.loading import checkpoint_folder, load_judge
from densejudge.models.settings import BackboneSettings
from densejudge.processes import from_each_process, is_first_process
from densejudge.staging import staged
from densejudge.train.runs import zero
from densejudge.train.runs.arguments import training_arguments
from densejudge.train.runs.data import prepare_data
from densejudge.train.runs.examiner import Examiner
from densejudge.train.runs.folder import (
    STATE_FILE,
    claim_folder,
    whole_checkpoints,
)
from densejudge.train.runs.recipe import R, Recipe
from densejudge.train.runs.resuming import (
    conditions_of,
    is_last,
    require_same_run,
    write_conditions,
)
from densejudge.train.runs.saving import Checkpointing, SavesJudges
from densejudge.train.runs.shortages import memory_remedy, short_of_disk

log = logging.getLogger(__name__)


class Run(Generic[R]):
    """Creating one checks all the user's input, loads no model and writes nothing."""

    def __init__(
        self, recipe: Recipe[R], kind: str, is_labelled: Callable[[Episode], bool]
    ) -> None:
        self.recipe, self.kind = recipe, kind
        given = recipe.trainer
        folder = claim_folder(kind, given.get("output_dir"), given.get("resume_from_checkpoint"))
        self.arguments = training_arguments({**given, "output_dir": str(folder.path)})
        # A new folder is named for the time, on which processes may disagree.
        self.folder = from_each_process(folder)[0]
        self.arguments.output_dir = str(self.folder.path)
        self.data = prepare_data(recipe.settings, is_labelled)
        self.scorer = Scorer(recipe.settings, recipe.settings.model_copy(update={"labels": None}))
        parent = recipe.settings.init_from
        self._parent_folder = None if parent is None else checkpoint_folder(parent)
        self.parent = None if self._parent_folder is None else read_card(self._parent_folder)
        self._conditions = conditions_of(self.data.split, self.arguments, self._parent_folder)
        self._require_same_run()
        use_cpu_threads(recipe.settings.threads)
        set_seed(self.arguments.seed)

    def new_card(self, architecture: type[BackboneSettings], progress_end: float) -> JudgeCard:
        settings = architecture.taken_from(dict(self.recipe.settings))
        if self.folder.resume_from is not None:  # with the backbone's revision as it was pinned
            settings = architecture.checked(read_card(self.folder.resume_from).settings)
        cameras = [episode.cameras[: settings.max_cameras] for episode in self.data.split.train]
        cameras += map(tuple, self.parent.cameras if self.parent else [])
        marks = self.data.trained_wordings().union(
            self.parent.training.wordings if self.parent else ()
        )
        datasets = self.data.datasets.union(self.parent.training.datasets if self.parent else ())
        return JudgeCard(
            kind=self.kind,
            settings=settings.model_dump(),
            cameras=[list(names) for names in dict.fromkeys(cameras)],
            training=Training(
                progress_end=progress_end,
                inherited=self.data.inherited,
                wordings=sorted(marks),
                datasets=sorted(datasets),
                related=sorted(self.data.related),
            ),
        )

    def configure(
        self, changes: Mapping[str, Any], config: type[TrainingArguments] = TrainingArguments
    ) -> None:
        """Train with these of the recipe's Trainer arguments changed."""
        given = {**self.recipe.trainer, **changes, "output_dir": str(self.folder.path)}
        self.arguments = training_arguments(given, config)

    def first_stage(
        self, name: str, recipe: Recipe[R], judge: Judge, unused: Collection[str]
    ) -> "Run[R] | None":
        """A run in a sub-folder, whose best weights this one starts from. None if it is done.

        `unused` are the keys of the recipe that it does not depend on.
        """
        resumed, stage = self.folder.resume_from, copy(self)
        path = self._parent_folder = (resumed.parent if resumed else self.folder.path) / name
        if resumed is not None:
            return None
        stage.recipe = recipe
        resume = self.recipe.trainer.get("resume_from_checkpoint")
        stage.folder = from_each_process(claim_folder(self.kind, str(path), resume))[0]
        stage._require_same_run(unused)
        self._describe(judge, self.folder.path)  # so that the folder can be resumed from the start
        return stage

    def load_start(self, judge: Judge) -> None:
        """Load the weights that this run goes on from, if any, and only once."""
        if zero.stage(self.arguments) is None:  # DeepSpeed keeps float32 copies of its own
            for weight in trained_weights(judge.model).values():
                weight.data = weight.data.float()
        if self._parent_folder is not None:
            load_weights(self._parent_folder, judge.model)
            self._parent_folder = None

    def train(
        self,
        judge: Judge,
        new_trainer: Callable[[Any, Checkpointing], SavesJudges],
        calibrate: Callable[[Sequence[Episode]], None],
    ) -> None:
        judge.show_cameras(self.data.split.train)
        most_episodes = self.recipe.settings.max_scored_episodes
        examiner = Examiner(judge, calibrate, self.scorer, self.data, most_episodes)
        checkpointing = Checkpointing(
            examiner.validate,
            partial(self._save, judge),
            lambda step: examiner.score(step, self.folder.path / f"checkpoint-{step}"),
        )
        remedy = memory_remedy(self.recipe.settings, self.arguments)
        with short_of_memory(remedy), short_of_disk(self.folder.path):
            self.load_start(judge)
            trainer = new_trainer(self.arguments, checkpointing)
            self._describe(judge, self.folder.path)
            resume = self.folder.resume_from
            if resume is None or not is_last(resume, self.arguments):
                trainer.train(resume_from_checkpoint=str(resume) if resume else None)
            skipped = self.data.skipped | trainer.all_unreadable()

            best = self._keep_best(judge, trainer)
            scorecard = examiner.test(best) | {"skipped_episodes": skipped}
            if is_first_process():
                write_scorecard(scorecard, self.folder.path)
        print_scorecard(scorecard)
        console.print(f"\nThe judge is in {self.folder.path}. Episodes skipped: {len(skipped)}.")
        trainer.accelerator.wait_for_everyone()  # a next stage reads what was just written

    def _save(self, judge: Judge, folder: Path, weights: Mapping[str, Tensor]) -> None:
        # What a crash left here must not pass for whole while it is being written over.
        (folder / STATE_FILE).unlink(missing_ok=True)
        write_checkpoint(folder, judge.card, weights)
        write_conditions(self._conditions, folder)
        self._describe(judge, folder)

    def _describe(self, judge: Judge, folder: Path) -> None:
        if is_first_process():
            with staged(folder, last=RECIPE_FILE) as scratch:
                write_yaml(scratch / RECIPE_FILE, self.recipe.resolved() | judge.card.settings)
                write_split(self.data.split.record(), scratch)

    def _keep_best(self, judge: Judge, trainer: SavesJudges) -> Path:
        """Copy the best checkpoint by validation to the run's folder, and load it."""
        cards = {path: read_card(path) for path in reversed(whole_checkpoints(self.folder.path))}
        best = min(cards, key=lambda path: cards[path].training.validation_error or 0.0)
        log.info(f"The best checkpoint by validation is {best.name}.")
        if is_first_process():
            with staged(self.folder.path, last=CARD_FILE) as scratch:
                for name in (WEIGHTS_FILE, CARD_FILE):
                    shutil.copyfile(best / name, scratch / name)
        judge.card = cards[best]
        if trainer.is_deepspeed_enabled:
            zero.release(trainer)
            judge.model = load_judge(best, device=str(self.arguments.device)).model
        else:
            load_weights(best, judge.model)
        return best

    def _require_same_run(self, unused: Collection[str] = ()) -> None:
        if (checkpoint := self.folder.resume_from) is not None:
            require_same_run(checkpoint, self.recipe, self.data.split, self._conditions, unused)
