"""Train a progress judge (PRM), and write a scorecard for every checkpoint.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
"""

from collections.abc import Sequence
from functools import partial

from densejudge.command import run
from densejudge.data_prep.episodes.targets import is_supervised
from densejudge.models.prm import PrmJudge
from densejudge.models.settings import PrmSettings
from densejudge.train.progress.calibration import calibrate
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.losses import PrmObjective
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.run import Run
from densejudge.train.runs.trainer import JudgeTrainer


def main(argv: Sequence[str] | None = None) -> None:
    recipe = parse_recipe(PrmRecipe, PrmJudge.kind, __doc__, argv)
    settings = recipe.settings
    training = Run(recipe, PrmJudge.kind, is_supervised)

    card = training.new_card(PrmSettings, settings.progress_end)
    judge = PrmJudge(card, training.arguments.device)

    examples = PrmExamples(
        training.data.split.train,
        training.data.wordings,
        settings,
        image_size=judge.model.backbone.image_size,
        max_cameras=settings.max_cameras,
        use_goal=settings.use_goal,
        seed=training.arguments.seed,
    )
    trainer = partial(JudgeTrainer, judge.model, examples, PrmObjective(settings))
    training.train(judge, trainer, partial(calibrate, judge))


if __name__ == "__main__":
    run(main)
