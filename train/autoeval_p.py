"""Train AutoEval-P, which reasons before it grades: a supervised warm-up, and then GRPO.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
The warm-up is a run of its own, in the output folder's warmup/.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from trl import GRPOConfig

from densejudge.command import run
from densejudge.data_prep.episodes.targets import is_graded
from densejudge.models.loading import WARMUP_FOLDER
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.train.grading.calibration import calibrate
from densejudge.train.grading.card import grader_card
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.reasoning.glance import STEPS_PER_WARMUP_STEP, fit_glance
from densejudge.train.reasoning.grpo import ReasonerTrainer
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import (
    GRPO_KEYS,
    ReasonerRecipe,
    grpo_arguments,
    require_room_for_groups,
    require_something_to_train,
    warmup_arguments,
    with_flags_as_meant,
)
from densejudge.train.reasoning.warmup import WarmupObjective
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.run import Run
from densejudge.train.runs.trainer import JudgeTrainer


def main(argv: Sequence[str] | None = None) -> None:
    recipe = with_flags_as_meant(parse_recipe(ReasonerRecipe, Reasoner.kind, __doc__, argv))
    settings = recipe.settings
    require_something_to_train(settings)
    training = Run(recipe, Reasoner.kind, is_graded)
    data, parent = training.data, training.parent
    penalised = settings.paraphrase_weight > 0 and data.has_wordings
    wordings = settings.wordings_per_episode if penalised else 1
    if settings.stages != "warmup":
        require_room_for_groups(settings, wordings, training.arguments)

    card = grader_card(training, ReasonerSettings)
    if parent is not None:
        card.training.reasoning_written = parent.training.reasoning_written
        card.training.reasoning_generated = parent.training.reasoning_generated
        card.training.negatives_generated = parent.training.negatives_generated
        if settings.stages == "grpo":  # only a warm-up can teach a new field
            card.training.taught = parent.training.taught
    judge = Reasoner(card, training.arguments.device)
    examples = GraderExamples(
        data.split.train,
        data.wordings,
        settings,
        judge.viewer,
        image_size=judge.model.backbone.image_size,
        seed=training.arguments.seed,
    )

    if settings.stages != "grpo":
        judge.card.training.negatives_generated |= settings.cut_rate + settings.wrong_task_rate > 0
        objective = WarmupObjective(judge, examples.episodes)
        warmup: Run[ReasonerRecipe] | None = training
        if settings.stages == "both":
            alone = replace(recipe, settings=settings.model_copy(update={"stages": "warmup"}))
            warmup = training.first_stage(WARMUP_FOLDER, alone, judge, GRPO_KEYS)
        if warmup is not None:
            warmup.configure(warmup_arguments(settings))
            trainer = partial(JudgeTrainer, judge.model, examples, objective)
            warmup.load_start(judge)
            if judge.model.glance is not None and warmup.folder.resume_from is None:
                steps = STEPS_PER_WARMUP_STEP * settings.sft_steps
                fit_glance(judge.model.glance, judge.model.backbone, examples, steps)
            warmup.train(judge, trainer, partial(calibrate, judge))

    if settings.stages != "warmup":
        training.configure(grpo_arguments(settings, recipe.trainer), GRPOConfig)
        questions = Questions(examples, wordings, settings.num_generations)
        grpo = partial(ReasonerTrainer, judge.model, questions, settings)
        training.train(judge, grpo, partial(calibrate, judge))


if __name__ == "__main__":
    run(main)
