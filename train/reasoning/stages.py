"""Which of AutoEval-P's two stages are left to run, and the folder that each writes to."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from transformers import TrainingArguments

from densejudge.data_prep.episodes.splits import Split
from densejudge.models.checkpoint import CARD_FILE, load_weights
from densejudge.models.loading import WARMUP_FOLDER
from densejudge.models.reasoner.judge import Reasoner
from densejudge.processes import is_first_process
from densejudge.train.reasoning.arguments import GRPO_KEYS
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.folder import RunFolder, choose_folder
from densejudge.train.runs.recipe import Recipe
from densejudge.train.runs.resuming import NO_WEIGHTS, STARTING_WEIGHTS, weights_condition
from densejudge.train.runs.second_stage import Stage, keep_better_stage

_WARMUP_WEIGHTS = "warm-up weights"


@dataclass(frozen=True)
class Stages:
    """A stage is None if it was not asked for, or is finished."""

    warmup: Checkpoints | None
    grpo: Checkpoints | None

    def start_grpo_from_warmup(self, judge: Reasoner) -> None:
        """Load the warm-up's best weights, and record their digest, which resuming checks."""
        assert self.grpo is not None
        folder = _warmup_folder(self.grpo.path, self.grpo.resume_from)
        load_weights(folder, judge.model)
        in_this_run = self.grpo.path / WARMUP_FOLDER
        if is_first_process() and not in_this_run.exists():  # resumed into another folder
            shutil.copytree(folder, in_this_run, ignore=shutil.ignore_patterns("checkpoint-*"))
        self.grpo.conditions[_WARMUP_WEIGHTS] = weights_condition(folder)


def plan_stages(
    recipe: Recipe[ReasonerRecipe], folder: RunFolder, split: Split, arguments: TrainingArguments
) -> Stages:
    """The weights that GRPO starts from are its KL reference, so it resumes only with the same."""
    settings = recipe.settings
    if settings.stages == "warmup":
        return Stages(Checkpoints(folder, recipe, split, arguments), None)

    warmup_path, conditions = _warmup_folder(folder.path, folder.resume_from), {}
    if settings.stages == "grpo" and settings.init_from is None:
        conditions = {STARTING_WEIGHTS: NO_WEIGHTS}
    elif settings.stages == "both" and folder.resume_from is not None:
        conditions = {_WARMUP_WEIGHTS: weights_condition(warmup_path)}
    grpo = Checkpoints(folder, recipe, split, arguments, extra_conditions=conditions)
    if settings.stages == "grpo" or folder.resume_from is not None:
        return Stages(None, grpo)

    resume = recipe.trainer.get("resume_from_checkpoint")
    warmup_folder = choose_folder(Reasoner.kind, str(warmup_path), resume)
    warmup_recipe = replace(recipe, settings=settings.model_copy(update={"stages": "warmup"}))
    return Stages(
        Checkpoints(warmup_folder, warmup_recipe, split, arguments, may_differ=GRPO_KEYS), grpo
    )


def _warmup_folder(output_dir: Path, resume_from: Path | None) -> Path:
    return (resume_from.parent if resume_from else output_dir) / WARMUP_FOLDER


def keep_grpo_or_warmup(grpo: Checkpoints) -> None:
    """Copy GRPO's best checkpoint to the run's folder, or the warm-up if that validates better."""
    warmup = grpo.path / WARMUP_FOLDER
    if (warmup / CARD_FILE).exists():
        keep_better_stage(
            grpo, Stage(warmup, "the warm-up"), Stage(grpo.best(), "GRPO's best checkpoint")
        )
    else:
        grpo.copy_best_to_run_folder()
