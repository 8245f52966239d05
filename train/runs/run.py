"""One training run: validate and score each checkpoint, then keep the best and test it."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic

from accelerate.utils import broadcast_object_list
from transformers import TrainerCallback, TrainerState, set_seed

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import write_split
from densejudge.eval.scorecard.render import print_scorecard
from densejudge.eval.scorecard.scorer import ScorecardSettings, Scorer, write_scorecard
from densejudge.eval.scorecard.section import Section, not_run
from densejudge.folders import RECIPE_FILE, write_yaml
from densejudge.models.checkpoint import (
    CARD_FILE,
    WEIGHTS_FILE,
    load_weights,
    read_card,
    write_checkpoint,
)
from densejudge.models.hardware import use_cpu_threads
from densejudge.models.judge import Judge
from densejudge.train.runs.data import at_most, prepare_data
from densejudge.train.runs.folder import claim_folder, whole_checkpoints
from densejudge.train.runs.recipe import R, Recipe
from densejudge.train.runs.trainer import JudgeTrainer, Objective, training_arguments

log = logging.getLogger(__name__)


class Run(TrainerCallback, Generic[R]):
    """Creating one checks all the user's input, loads no model and writes nothing."""

    def __init__(self, recipe: Recipe[R], kind: str) -> None:
        self.recipe = recipe
        given = recipe.trainer
        folder = claim_folder(kind, given.get("output_dir"), given.get("resume_from_checkpoint"))
        self.arguments = training_arguments({**given, "output_dir": str(folder.path)})
        if self.arguments.process_index > 0:
            logging.getLogger("densejudge").setLevel(logging.ERROR)
        # A new folder is named for the time, on which processes may disagree.
        [self.folder] = broadcast_object_list([folder])
        self.arguments.output_dir = str(self.folder.path)
        self.data = prepare_data(recipe.settings)
        self.folder.require_same_run(recipe.resolved(), self.data.split.record())
        self.scorer = Scorer(ScorecardSettings.taken_from(dict(recipe.settings)))
        self._validated: tuple[int, Section] | None = None
        use_cpu_threads(recipe.settings.threads)
        set_seed(self.arguments.seed)

    def train(
        self,
        judge: Judge,
        examples: Any,
        objective: Objective,
        calibrate: Callable[[Sequence[Episode]], None],
    ) -> None:
        self.judge, self._calibrate = judge, calibrate
        trainer = JudgeTrainer(
            judge.model,
            self.arguments,
            examples,
            objective,
            validate=self._validate,
            save=self._save,
            callbacks=[self],
        )
        if self.arguments.should_save:
            self._describe(self.folder.path)
        resume = self.folder.resume_from
        trainer.train(resume_from_checkpoint=resume and str(resume))
        if self.arguments.should_save:
            self._finish(self.data.skipped | trainer.unreadable)
        trainer.accelerator.wait_for_everyone()

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        """Scoring comes after saving, so that its failure cannot cost a checkpoint."""
        if args.should_save:
            validation = self._validation(state.global_step)
            scorecard = self.scorer.scorecard(self.judge, validation, intermediate=True)
            write_scorecard(scorecard, self.folder.path / f"checkpoint-{state.global_step}")

    def _validation(self, step: int) -> Section:
        if self._validated is None or self._validated[0] != step:
            self._calibrate(self._scored("validation"))
            self._validated = step, self._progress("validation")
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

        scorecard = self.scorer.scorecard(self.judge, self._progress("test"))
        scorecard["skipped_episodes"] = dict(skipped)
        write_scorecard(scorecard, self.folder.path)
        print_scorecard(scorecard)
        console.print(f"\nThe judge is in {self.folder.path}. Episodes skipped: {len(skipped)}.")

    def _scored(self, part: str) -> list[Episode]:
        return at_most(getattr(self.data.split, part), self.recipe.settings.max_scored_episodes)

    def _progress(self, part: str) -> Section:
        episodes, whole = self._scored(part), len(getattr(self.data.split, part))
        if not episodes:
            return not_run(f"the {part} split is empty. Score new data with eval/checkpoint.py.")
        some = f"{len(episodes)} of the {whole} " if len(episodes) < whole else ""
        return self.scorer.progress(
            self.judge, episodes, f"{some}{part} episodes of {self.data.name}"
        )


def _validation_metrics(section: Section) -> dict[str, float]:
    """`error`, which chooses the checkpoint, adds up how far each figure is from perfect."""
    figures = {
        "small_pairs": section.get("pairs", {}).get("small"),
        "mae": section.get("mae"),
        "success_auc": section.get("success", {}).get("auc"),
    }
    known = {name: f["value"] for name, f in figures.items() if f and f["value"] is not None}
    error = sum(value if name == "mae" else 1 - value for name, value in known.items())
    return {"error": error, **known}
