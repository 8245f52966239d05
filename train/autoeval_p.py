"""Train AutoEval-P, which reasons before it grades: a supervised warm-up, and then GRPO.

With no arguments it trains on the bundled simulated sample, with a recipe that suits the machine.
The warm-up is a run of its own, in the output folder's warmup/.
"""

from collections.abc import Sequence

from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.flags import check_flags

if __name__ == "__main__":  # before torch is imported, so that --help answers at once
    check_flags(ReasonerRecipe, "autoeval_p", __doc__)

from densejudge.command import run
from densejudge.data_prep.episodes.targets import is_graded
from densejudge.eval.scorecard.scorer import Scorer
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.estimating.report import print_dry_run
from densejudge.train.estimating.workloads import Planner
from densejudge.train.grading.calibration import calibrate
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.reasoning.arguments import (
    apply_flags_to_warmup,
    grpo_arguments,
    plain_path_key,
    require_possible_path,
    require_something_to_train,
    require_whole_groups,
    warmup_arguments,
)
from densejudge.train.reasoning.card import reasoner_card
from densejudge.train.reasoning.extra_rewards import ExtraReward, load_extra_rewards
from densejudge.train.reasoning.plain import PlainTrainer, require_plain_path
from densejudge.train.reasoning.policy import PolicyTrainer
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.side_losses import fit_connector
from densejudge.train.reasoning.stages import keep_grpo_or_warmup, plan_stages
from densejudge.train.reasoning.warmup import (
    WarmupObjective,
    cut_vocabulary,
    require_short_answers,
    warmup_episodes,
    warn_of_long_compositions,
)
from densejudge.train.runs.arguments import set_up_run
from densejudge.train.runs.building import build_judge
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.data import prepare_data
from densejudge.train.runs.evaluator import Evaluator, report_result
from densejudge.train.runs.recipe import Recipe, parse_recipe
from densejudge.train.runs.resource_errors import explain_resource_errors
from densejudge.train.runs.steps import StepPlan
from densejudge.train.runs.supervised import SupervisedTrainer
from densejudge.train.runs.written_wordings import with_written_wordings


def main(argv: Sequence[str] | None = None) -> None:
    # All of the input is checked before a model is loaded or a file is written.
    recipe = apply_flags_to_warmup(parse_recipe(ReasonerRecipe, Reasoner.kind, __doc__, argv))
    settings = recipe.settings
    require_something_to_train(settings)
    require_possible_path(recipe)
    extra_rewards = load_extra_rewards(settings.extra_rewards)
    arguments, folder = set_up_run(Reasoner.kind, recipe)
    data = prepare_data(settings, is_graded, learn_from_model=True)
    stages = plan_stages(recipe, folder, data.split, arguments)
    scorer = Scorer(settings, settings.for_benchmarks(), data.wordings_file)
    data = with_written_wordings(data, recipe, folder, arguments.device)
    penalised = settings.paraphrase_weight > 0 and data.has_wordings
    num_wordings = settings.wordings_per_episode if penalised else 1
    if settings.stages != "warmup":
        require_whole_groups(settings, num_wordings, arguments, recipe.processes)
        grpo_arguments(recipe)  # so that TRL refuses what it must before the warm-up, not after

    card = reasoner_card(settings, data, folder.resume_from)
    is_plain = plain_path_key(recipe) is not None
    judge = build_judge(Reasoner, card, recipe, arguments, runs_stock_model=is_plain)
    if is_plain:
        require_plain_path(judge.model, settings, arguments)
    judge.show_cameras(data.split.train)
    examples = GraderExamples(
        data.split.train,
        data.wordings,
        settings,
        judge.summariser,
        image_size=judge.model.backbone.image_size,
        seed=arguments.seed,
    )
    questions = Questions(examples, num_wordings, settings.num_generations, settings.skip_ties)
    sft_episodes = (
        []
        if settings.stages == "grpo"
        else warmup_episodes(examples.episodes, settings.warmup_episodes)
    )
    require_short_answers(judge.model, sft_episodes)
    objective = WarmupObjective(judge, sft_episodes) if sft_episodes else None
    if settings.answer_vocabulary:
        cut_vocabulary(judge, sft_episodes, data.parent)
    if recipe.dry_run:
        print_dry_run(
            judge.model, data, recipe, Planner(recipe, data, scorer).reasoner(judge, questions)
        )
        return

    # In each stage, every checkpoint is scored on validation, and only the best sees the test.
    evaluator = Evaluator(judge, calibrate, scorer, data, settings)
    if stages.grpo:  # written now, so that a run that is killed in the warm-up can be resumed
        stages.grpo.write_recipe_and_split(judge.card)
    if stages.warmup and objective:
        warm_up(judge, examples, objective, recipe, stages.warmup, evaluator)
    if stages.grpo:
        if settings.stages == "both":
            stages.start_grpo_from_warmup(judge)
        run_grpo(judge, questions, extra_rewards, recipe, stages.grpo, evaluator)


def warm_up(
    judge: Reasoner,
    examples: GraderExamples,
    objective: WarmupObjective,
    recipe: Recipe[ReasonerRecipe],
    checkpoints: Checkpoints,
    evaluator: Evaluator,
) -> None:
    model, arguments = judge.model, warmup_arguments(recipe, checkpoints.path)
    with explain_resource_errors(recipe.settings, arguments, checkpoints.path):
        sft_examples = examples.restricted_to(set(objective.episodes.values()))
        warn_of_long_compositions(objective, sft_examples)
        saved = checkpoints.saved_work("connector")
        if checkpoints.resume_from is None:  # on every episode: side losses need no reasoning
            plan = StepPlan.of(arguments, len(sft_examples), recipe.settings.max_epochs)
            workers = arguments.dataloader_num_workers
            fit_connector(judge, examples, recipe.settings, saved, plan.steps, workers)
        trainer = SupervisedTrainer(
            model, sft_examples, objective, arguments, checkpoints, evaluator
        )
        trainer.fit()
        saved.delete()
        best = checkpoints.copy_best_to_run_folder()
        report_result(trainer.test(best), checkpoints.path)


def run_grpo(
    judge: Reasoner,
    questions: Questions,
    extra_rewards: Sequence[ExtraReward],
    recipe: Recipe[ReasonerRecipe],
    checkpoints: Checkpoints,
    evaluator: Evaluator,
) -> None:
    """The judge's weights at this point are the reference of the KL term."""
    settings, arguments = recipe.settings, grpo_arguments(recipe, checkpoints.path)
    with explain_resource_errors(settings, arguments, checkpoints.path):
        trainer = (PlainTrainer if plain_path_key(recipe) else PolicyTrainer)(
            judge.model, questions, settings, arguments, checkpoints, evaluator, extra_rewards
        )
        trainer.fit()
        keep_grpo_or_warmup(checkpoints)
        report_result(trainer.test(checkpoints.path), checkpoints.path)


if __name__ == "__main__":
    run(main)
