"""Train AutoEval-S, which grades quality, success and source, and score every checkpoint.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
"""

from collections.abc import Sequence

from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.runs.flags import check_flags

if __name__ == "__main__":  # before torch is imported, so that --help answers at once
    check_flags(GraderRecipe, "autoeval_s", __doc__)

from densejudge.command import run
from densejudge.data_prep.episodes.targets import is_graded
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import Scorer
from densejudge.models.grader.judge import Grader
from densejudge.train.estimating.report import print_dry_run
from densejudge.train.estimating.workloads import Planner
from densejudge.train.grading.calibration import calibrate
from densejudge.train.grading.card import grader_card
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.grading.losses import HeadsObjective, TextObjective
from densejudge.train.runs.arguments import set_up_run
from densejudge.train.runs.building import build_judge
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.data import prepare_data
from densejudge.train.runs.evaluator import Evaluator, report_result
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.resource_errors import explain_resource_errors
from densejudge.train.runs.supervised import SupervisedTrainer
from densejudge.train.runs.written_wordings import with_written_wordings


def main(argv: Sequence[str] | None = None) -> None:
    # All of the input is checked before a model is loaded or a file is written.
    recipe = parse_recipe(GraderRecipe, Grader.kind, __doc__, argv)
    settings = recipe.settings
    if settings.form == "text" and not settings.tunes_language:
        raise UserError("lora_rank is 0, which leaves the text form nothing to train. Raise it.")
    arguments, folder = set_up_run(Grader.kind, recipe)
    data = prepare_data(settings, is_graded, learn_from_model=True)
    scorer = Scorer(settings, settings.for_benchmarks(), data.wordings_file)
    checkpoints = Checkpoints(folder, recipe, data.split, arguments)
    data = with_written_wordings(data, recipe, folder, arguments.device)

    card = grader_card(Grader, settings, data, folder.resume_from)
    judge = build_judge(Grader, card, recipe, arguments)
    judge.show_cameras(data.split.train)
    examples = GraderExamples(
        data.split.train,
        data.wordings,
        settings,
        judge.summariser,
        image_size=judge.model.backbone.image_size,
        seed=arguments.seed,
    )
    if recipe.dry_run:
        stages = Planner(recipe, data, scorer).grader(judge, examples, arguments)
        print_dry_run(judge.model, data, recipe, stages)
        return

    # Each checkpoint is calibrated and scored on validation. Only the best one sees the test.
    objective = HeadsObjective(settings) if settings.form == "heads" else TextObjective(settings)
    evaluator = Evaluator(judge, calibrate, scorer, data, settings)
    with explain_resource_errors(settings, arguments, folder.path):
        trainer = SupervisedTrainer(
            judge.model, examples, objective, arguments, checkpoints, evaluator
        )
        trainer.fit()
        best = checkpoints.copy_best_to_run_folder()
        report_result(trainer.test(best), folder.path)


if __name__ == "__main__":
    run(main)
