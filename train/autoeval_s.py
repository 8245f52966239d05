"""Train AutoEval-S, which grades quality, success and source, and score every checkpoint.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
"""

from collections.abc import Sequence
from functools import partial

from densejudge.command import run
from densejudge.data_prep.episodes.targets import is_graded
from densejudge.errors import UserError
from densejudge.models.grader.judge import Grader
from densejudge.models.grader.settings import GraderSettings
from densejudge.train.grading.calibration import calibrate
from densejudge.train.grading.card import grader_card
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.grading.losses import HeadsObjective, TextObjective
from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.run import Run
from densejudge.train.runs.trainer import JudgeTrainer


def main(argv: Sequence[str] | None = None) -> None:
    recipe = parse_recipe(GraderRecipe, Grader.kind, __doc__, argv)
    settings = recipe.settings
    if settings.form == "text" and not settings.tunes_language:
        raise UserError("lora_rank is 0, which leaves the text form nothing to train. Raise it.")
    training = Run(recipe, Grader.kind, is_graded)

    judge = Grader(grader_card(training, GraderSettings), training.arguments.device)

    examples = GraderExamples(
        training.data.split.train,
        training.data.wordings,
        settings,
        judge.viewer,
        image_size=judge.model.backbone.image_size,
        seed=training.arguments.seed,
    )
    objective = HeadsObjective(settings) if settings.form == "heads" else TextObjective(settings)
    trainer = partial(JudgeTrainer, judge.model, examples, objective)
    training.train(judge, trainer, partial(calibrate, judge))


if __name__ == "__main__":
    run(main)
