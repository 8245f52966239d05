"""Download all that a recipe needs, for a compute node that has no network.

Give the judge, and then the flags that the run will have. On the node, use the same HF_HOME and set
HF_HUB_OFFLINE=1.
"""

import sys
from collections.abc import Sequence
from typing import Any

from densejudge.command import console, new_parser, run
from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING
from densejudge.data_prep.paraphrasing.settings import ParaphraseSettings
from densejudge.data_prep.readers import locate
from densejudge.data_prep.readers.benchmarks.robopulse import locate_robopulse
from densejudge.errors import UserError
from densejudge.models.progress.settings import PotentialSettings
from densejudge.models.settings import BackboneSettings
from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.settings import RunSettings

_RECIPES: dict[str, type[PrmRecipe | GraderRecipe | ReasonerRecipe]] = {
    "prm": PrmRecipe,
    "autoeval_s": GraderRecipe,
    "autoeval_p": ReasonerRecipe,
}


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = new_parser(__doc__)
    parser.usage = "%(prog)s JUDGE --config RECIPE [--KEY V ...]"
    parser.add_argument("judge", choices=_RECIPES)
    # The default recipe depends on the machine, and this is not the one that will train.
    parser.add_argument("--config", required=True, metavar="RECIPE", help="As for training.")
    kind = parser.parse_known_args(words)[0].judge
    words.remove(kind)
    # Imported late, so that --help does not wait for torch.
    from densejudge.data_prep.language.loading import model_folder
    from densejudge.eval.scorecard.benchmarks import benchmark_paths
    from densejudge.models.backbone.loading import download_backbone
    from densejudge.models.comparison.encoder import fetch_encoder
    from densejudge.train.progress.few_shot_baseline import baseline_settings
    from densejudge.train.progress.kinds import choose_judge, require_encoder
    from densejudge.train.runs.recipe import Recipe, parse_recipe

    # Parsing fetches --init_from.
    recipe: Recipe[Any] = parse_recipe(_RECIPES[kind], kind, __doc__, words, will_train=False)
    if kind == "prm":
        _, recipe = choose_judge(recipe)
        require_encoder(recipe)
    settings = recipe.settings

    if isinstance(settings, BackboneSettings):
        console.print(f"{settings.model}: {download_backbone(settings)}")
    if isinstance(settings, PotentialSettings) and settings.comparison_model:
        console.print(f"{settings.comparison_model}: {fetch_encoder(settings)}")
    if getattr(settings, "few_shot_baseline", False):
        baseline = baseline_settings()
        try:
            console.print(f"{baseline.comparison_model}: {fetch_encoder(baseline)}")
        except UserError as error:
            raise UserError(f"{error} --few_shot_baseline false does without it.") from None
    for path in filter(None, [*settings.data, settings.eval_actions]):
        console.print(f"{path}: {locate(path)}")
    for name, path in benchmark_paths(settings).items():
        console.print(f"{name}: {locate(path)}")
    for name in _text_models(settings):
        try:
            console.print(f"{name}: {model_folder(name)}")
        except UserError as error:
            remedy = "--wording_model none --route_instructions false does without the text models."
            raise UserError(f"{error} {remedy}") from None
    if settings.robopulse is not None and settings.has_section("robopulse"):
        try:
            console.print(f"{settings.robopulse}: {locate_robopulse(settings.robopulse)}")
        except UserError as error:
            raise UserError(
                f"{error} All else is here: --robopulse none does without it."
            ) from None
    console.print("All is here. On the compute node, set HF_HUB_OFFLINE=1.")


def _text_models(settings: Any) -> list[str]:
    """Those that write, check and route wordings. A whole backbone is taken to be for a GPU."""
    from densejudge.data_prep.language.meaning import ENGLISH_MODEL, MULTILINGUAL_MODEL
    from densejudge.train.runs.written_wordings import writer_of

    if not isinstance(settings, BackboneSettings):
        return []
    names = []
    if settings.route_instructions:
        names += [DEFAULT_EMBEDDING, ENGLISH_MODEL, MULTILINGUAL_MODEL]
    if isinstance(settings, RunSettings) and settings.use_wordings and settings.wording_model:
        checkers = ParaphraseSettings()
        names += [writer_of(settings, on_gpu=True), checkers.embedding_model]
        names += checkers.entailment_models
    return [name for name in dict.fromkeys(names) if name != settings.model]


if __name__ == "__main__":
    run(main)
