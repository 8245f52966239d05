"""The 4B recipes' training examples, from all of the data's episodes and without a run."""

from typing import Any

from benchmarking.bench import Bench, quietly
from densejudge import read_episodes
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.tables.wordings import gather_wordings
from densejudge.models.grader.domain import measure_domain
from densejudge.models.grader.inputs import Summariser
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.recipe import GPU_RECIPE, Recipe, parse_recipe


def gpu_recipe(kind: str) -> Recipe[Any]:
    settings: Any = {"prm": PrmRecipe, "autoeval_s": GraderRecipe}[kind]
    return parse_recipe(settings, kind, None, ["--config", GPU_RECIPE])


def prm_examples(bench: Bench) -> PrmExamples:
    settings, episodes = gpu_recipe("prm").settings, _episodes(bench)
    return PrmExamples(
        episodes,
        gather_wordings(episodes, None),
        settings,
        image_size=bench.backbone.image_size,
        max_cameras=settings.max_cameras,
        use_goal=settings.use_goal,
        seed=0,
    )


def grader_examples(bench: Bench) -> GraderExamples:
    """A reasoner's warm-up has the same."""
    settings, episodes = gpu_recipe("autoeval_s").settings, _episodes(bench)
    summariser = Summariser(settings, measure_domain(episodes, settings, None))
    wordings, size = gather_wordings(episodes, None), bench.backbone.image_size
    return GraderExamples(episodes, wordings, settings, summariser, image_size=size, seed=0)


def _episodes(bench: Bench) -> list[Any]:
    with quietly():
        return list(assume_demonstrations(read_episodes(bench.data)))
