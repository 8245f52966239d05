"""Train a progress judge (PRM), and write a scorecard for every checkpoint.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
`--config general_cpu` trains a judge without a backbone, of the kind `few_shot`.
"""

from collections.abc import Sequence
from functools import partial

from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.flags import check_flags

if __name__ == "__main__":  # before torch is imported, so that --help answers at once
    check_flags(PrmRecipe, "prm", __doc__)

from densejudge.command import run
from densejudge.data_prep.episodes.targets import is_supervised
from densejudge.data_prep.tables.wordings import OtherTasks
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import Scorer
from densejudge.models.prm.judge import PrmJudge
from densejudge.train.estimating.report import print_dry_run
from densejudge.train.estimating.workloads import Planner
from densejudge.train.progress.calibration import calibrate
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.few_shot_baseline import few_shot_baseline
from densejudge.train.progress.kinds import choose_judge, require_encoder
from densejudge.train.progress.lookalikes import named_stages, suggest_memory
from densejudge.train.progress.losses import PrmObjective
from densejudge.train.progress.memory import add_memory
from densejudge.train.runs.arguments import set_up_run
from densejudge.train.runs.building import build_judge
from densejudge.train.runs.card import new_card
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.data import prepare_data
from densejudge.train.runs.evaluator import Evaluator, report_result
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.resource_errors import explain_resource_errors
from densejudge.train.runs.supervised import SupervisedTrainer
from densejudge.train.runs.written_wordings import with_written_wordings


def main(argv: Sequence[str] | None = None) -> None:
    # All of the input is checked before a model is loaded or a file is written.
    judge_class, recipe = choose_judge(parse_recipe(PrmRecipe, PrmJudge.kind, __doc__, argv))
    settings = recipe.settings
    if settings.memory_only and settings.init_from is None:
        raise UserError("memory_only needs a trained PRM. Give it as --init_from.")
    arguments, folder = set_up_run(PrmJudge.kind, recipe)
    require_encoder(recipe)
    data = prepare_data(settings, is_supervised, learn_from_model=True)
    if settings.memory_only and data.parent and data.parent.tasks:
        raise UserError(
            f"{settings.init_from}: a judge with examples cannot be given a memory. Train one "
            "with --config memory_cpu."
        )
    scorer = Scorer(settings, settings.for_benchmarks(), data.wordings_file)
    checkpoints = Checkpoints(folder, recipe, data.split, arguments)
    if judge_class is PrmJudge and not settings.memory_only:
        data = with_written_wordings(data, recipe, folder, arguments.device)

    card = new_card(judge_class, settings, data, folder.resume_from)
    inherited = data.parent.training.stage_levels if data.parent else {}
    card.training.stage_levels = inherited | named_stages(data.split.train, settings.progress_end)
    judge = build_judge(judge_class, card, recipe, arguments)
    judge.show_cameras(data.split.train)
    examples = PrmExamples(
        data.split.train,
        data.wordings,
        settings,
        image_size=judge.model.pretrained.image_size,
        max_cameras=judge.settings.max_cameras,
        use_goal=judge.settings.use_goal,
        seed=arguments.seed,
    )
    if recipe.dry_run:
        stages = Planner(recipe, data, scorer).prm(examples, arguments)
        print_dry_run(judge.model, data, recipe, stages)
        return

    # Each checkpoint is calibrated and scored on validation. Only the best one sees the test.
    objective = PrmObjective(settings, judge)
    other_tasks = OtherTasks([*data.split.train, *data.split.validation], data.wordings)
    evaluator = Evaluator(
        judge, partial(calibrate, other_tasks=other_tasks), scorer, data, settings
    )
    if judge_class is PrmJudge and settings.few_shot_baseline:
        evaluator.baseline = partial(few_shot_baseline, scorer, data, settings.progress_end)
    with explain_resource_errors(settings, arguments, folder.path):
        trainer = SupervisedTrainer(
            judge.model, examples, objective, arguments, checkpoints, evaluator
        )
        if settings.memory_only:
            trainer.keep_weights()
        else:
            trainer.fit()
        best = checkpoints.copy_best_to_run_folder()
        if settings.trains_memory:
            add_memory(trainer, judge, best, examples, settings)
            best = folder.path
        scorecard = trainer.test(best)
        level = scorecard["verdict"].get("progress", {}).get("level")
        if level in ("weak", "no_better") and not settings.trains_memory:
            suggest_memory(data.split.train)
        report_result(scorecard, folder.path)


if __name__ == "__main__":
    run(main)
