"""One training run: validate and score each checkpoint, then keep the best and test it."""

import logging
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Generic

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerState, TrainingArguments, set_seed

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import write_split
from densejudge.eval.scorecard.render import print_scorecard
from densejudge.eval.scorecard.scorer import HeldOut, Scorer, native_section, write_scorecard
from densejudge.eval.scorecard.section import Section
from densejudge.folders import RECIPE_FILE, write_yaml
from densejudge.models.checkpoint import (
    CARD_FILE,
    WEIGHTS_FILE,
    JudgeCard,
    Training,
    load_weights,
    read_card,
    seen_fingerprints,
    write_checkpoint,
)
from densejudge.models.hardware import use_cpu_threads
from densejudge.models.judge import Judge
from densejudge.models.loading import checkpoint_folder
from densejudge.models.settings import BackboneSettings
from densejudge.train.runs.data import at_most, prepare_data
from densejudge.train.runs.folder import claim_folder, whole_checkpoints
from densejudge.train.runs.recipe import R, Recipe
from densejudge.train.runs.trainer import Checkpointing, SavesJudges, training_arguments

log = logging.getLogger(__name__)


class Run(TrainerCallback, Generic[R]):
    """Creating one checks all the user's input, loads no model and writes nothing."""

    def __init__(
        self, recipe: Recipe[R], kind: str, is_labelled: Callable[[Episode], bool]
    ) -> None:
        self.recipe, self.kind = recipe, kind
        given = recipe.trainer
        folder = claim_folder(kind, given.get("output_dir"), given.get("resume_from_checkpoint"))
        self.arguments = training_arguments({**given, "output_dir": str(folder.path)})
        if self.arguments.process_index > 0:
            logging.getLogger("densejudge").setLevel(logging.ERROR)
        # A new folder is named for the time, on which processes may disagree.
        [self.folder] = broadcast_object_list([folder])
        self.arguments.output_dir = str(self.folder.path)
        self.data = prepare_data(recipe.settings, is_labelled)
        self.folder.require_same_run(recipe.resolved(), self.data.split.record())
        self.scorer = Scorer(recipe.settings, recipe.settings.model_copy(update={"labels": None}))
        parent = recipe.settings.init_from
        self._parent_folder = None if parent is None else checkpoint_folder(parent)
        self.parent = None if self._parent_folder is None else read_card(self._parent_folder)
        self._validated: tuple[int, Section] | None = None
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
        [stage.folder] = broadcast_object_list([claim_folder(self.kind, str(path), resume)])
        stage.folder.require_same_run(recipe.resolved(), self.data.split.record(), unused)
        self.judge = judge
        if self.arguments.should_save:  # so that the folder can be resumed from the start
            self._describe(self.folder.path)
        return stage

    def load_start(self, judge: Judge) -> None:
        """Load the weights that this run goes on from, if any, and only once."""
        if self._parent_folder is not None:
            load_weights(self._parent_folder, judge.model)
            self._parent_folder = None

    def train(
        self,
        judge: Judge,
        new_trainer: Callable[[Any, Checkpointing], SavesJudges],
        calibrate: Callable[[Sequence[Episode]], None],
    ) -> None:
        self.judge, self._calibrate = judge, calibrate
        judge.show_cameras(self.data.split.train)
        self.load_start(judge)
        trainer = new_trainer(self.arguments, Checkpointing(self._validate, self._save, [self]))
        if self.arguments.should_save:
            self._describe(self.folder.path)
        resume = self.folder.resume_from
        if resume is None or not _is_last(resume, self.arguments):
            trainer.train(resume_from_checkpoint=resume and str(resume))
        trainer.accelerator.wait_for_everyone()
        if self.arguments.should_save:
            self._finish(self.data.skipped | trainer.unreadable)
        trainer.accelerator.wait_for_everyone()  # a next stage reads what was just written

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        """Scoring comes after saving, so that its failure cannot cost a checkpoint."""
        if args.should_save:
            validation = self._validation(state.global_step)
            folder = self.folder.path / f"checkpoint-{state.global_step}"
            held_out, seen = self._held_out("validation"), seen_fingerprints(folder)
            write_scorecard(self.scorer.scorecard(self.judge, held_out, seen, validation), folder)

    def _validation(self, step: int) -> Section:
        if self._validated is None or self._validated[0] != step:
            held_out = self._held_out("validation")
            self._calibrate(held_out.episodes)
            self._validated = (
                step,
                self.scorer.section(native_section(self.judge), self.judge, held_out),
            )
            training = self.judge.card.training
            training.step = step
            training.validation_error = _validation_metrics(self._validated[1])["error"]
        return self._validated[1]

    def _validate(self, step: int) -> Mapping[str, float]:
        return _validation_metrics(self._validation(step))

    def _save(self, folder: Path, step: int) -> None:
        self._validation(step)
        write_checkpoint(folder, self.judge.card, self.judge.model)
        self._describe(folder)

    def _describe(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_yaml(folder / RECIPE_FILE, self.recipe.resolved() | self.judge.card.settings)
        write_split(self.data.split.record(), folder)

    def _finish(self, skipped: Mapping[str, str]) -> None:
        cards = {path: read_card(path) for path in reversed(whole_checkpoints(self.folder.path))}
        best = min(cards, key=lambda path: cards[path].training.validation_error or 0.0)
        log.info(f"The best checkpoint by validation is {best.name}.")
        for name in (WEIGHTS_FILE, CARD_FILE):
            shutil.copyfile(best / name, self.folder.path / name)
        self.judge.card = cards[best]
        load_weights(best, self.judge.model)

        scorecard = self.scorer.scorecard(
            self.judge, self._held_out("test"), seen_fingerprints(best)
        )
        scorecard["skipped_episodes"] = dict(skipped)
        write_scorecard(scorecard, self.folder.path)
        print_scorecard(scorecard)
        console.print(f"\nThe judge is in {self.folder.path}. Episodes skipped: {len(skipped)}.")

    def _held_out(self, part: str) -> HeldOut:
        given = getattr(self.data.split, part)
        # A label table or a hold-out can put in the test what a parent checkpoint learned from.
        whole = [e for e in given if part != "test" or e.fingerprint not in self.data.inherited]
        episodes = at_most(whole, self.recipe.settings.max_scored_episodes)
        some = f"{len(episodes)} of the {len(whole)} " if len(episodes) < len(whole) else ""
        name = f"{some}{part} episodes of {self.data.name}"
        return HeldOut(name, episodes, self.data.split.train, seen=len(given) - len(whole))


def _is_last(checkpoint: Path, arguments: TrainingArguments) -> bool:
    """Resuming from a finished run's last checkpoint, the Trainer would take one step more."""
    state = TrainerState.load_from_json(str(checkpoint / "trainer_state.json"))
    if arguments.max_steps > 0:
        return state.global_step >= arguments.max_steps
    return (state.epoch or 0) >= arguments.num_train_epochs


def _validation_metrics(section: Section) -> dict[str, float]:
    """`error`, which chooses the checkpoint, adds up how far each figure is from perfect.

    For a grader with scores it is Rℓ2 alone, as in the paper.
    """
    figures = {
        "small_pairs": section.get("pairs", {}).get("small"),
        **{name: section.get(name) for name in ("mae", "srcc", "rl2")},
        **{f"{name}_auc": section.get(name, {}).get("auc") for name in ("success", "source")},
    }
    known = {name: f["value"] for name, f in figures.items() if f and f["value"] is not None}
    error = sum(value if name == "mae" else 1 - value for name, value in known.items())
    return {"error": known.get("rl2", error), **known}
