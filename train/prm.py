"""Train a progress judge (PRM), and write a scorecard for every checkpoint.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
"""

import logging
from collections.abc import Sequence
from functools import partial

from densejudge.command import run
from densejudge.models.checkpoint import JudgeCard, Training, load_weights, read_card
from densejudge.models.loading import checkpoint_folder
from densejudge.models.prm import PrmJudge
from densejudge.models.settings import PrmSettings
from densejudge.train.progress.calibration import calibrate
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.losses import PrmObjective
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.run import Run

log = logging.getLogger("densejudge.train.prm")


def main(argv: Sequence[str] | None = None) -> None:
    recipe = parse_recipe(PrmRecipe, PrmJudge.kind, __doc__, argv)
    settings = recipe.settings
    training = Run(recipe, PrmJudge.kind)
    episodes, wordings = training.data.split.train, training.data.wordings
    if not any(wordings.of(episode.instruction, "train") for episode in episodes):
        log.info("The paraphrase loss is off: the data has no wordings. Give some with --wordings.")

    parent = None if settings.init_from is None else checkpoint_folder(settings.init_from)
    cameras = [episode.cameras[: settings.max_cameras] for episode in episodes]
    cameras += map(tuple, read_card(parent).cameras if parent else [])
    card = JudgeCard(
        kind=PrmJudge.kind,
        settings=PrmSettings.taken_from(dict(settings)).model_dump(),
        cameras=[list(names) for names in dict.fromkeys(cameras)],
        training=Training(progress_end=settings.progress_end, inherited=training.data.inherited),
    )
    judge = PrmJudge(card, training.arguments.device)
    judge.show_cameras(episodes)
    if parent is not None:
        load_weights(parent, judge.model)

    examples = PrmExamples(
        episodes,
        wordings,
        settings,
        image_size=judge.model.backbone.image_size,
        max_cameras=settings.max_cameras,
        use_goal=settings.use_goal,
        seed=training.arguments.seed,
    )
    training.train(judge, examples, PrmObjective(settings), partial(calibrate, judge))


if __name__ == "__main__":
    run(main)
