"""Which kind of judge a recipe of `train prm` asks for, and whether its encoder can be had."""

import logging
from dataclasses import replace
from typing import Any

from densejudge.errors import UserError
from densejudge.models.comparison.encoder import why_unavailable
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.prm.judge import PrmJudge
from densejudge.models.progress.judge import PotentialJudge
from densejudge.train.progress.recipe import FewShotRecipe, PrmRecipe
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)


def choose_judge(recipe: Recipe[PrmRecipe]) -> tuple[type[PotentialJudge[Any]], Recipe[Any]]:
    """The judge's class, and the recipe with only the keys that this kind has."""
    if not recipe.settings.comparison_only:
        return PrmJudge, recipe
    given = recipe.settings.model_dump(exclude_unset=True)
    if "comparison_model" in given and given["comparison_model"] is None:
        raise UserError(
            "a judge without a backbone needs a comparison_model. Give facebook/dinov2-small."
        )
    backbone_keys = PrmRecipe.model_fields.keys() - FewShotRecipe.model_fields.keys()
    if unused := sorted(backbone_keys & recipe.cli_keys):
        log.warning(f"This judge has no backbone, so it makes no use of --{', --'.join(unused)}.")
    any_recipe: Recipe[Any] = recipe
    return FewShotJudge, replace(any_recipe, settings=FewShotRecipe.taken_from(given))


def require_encoder(recipe: Recipe[Any]) -> None:
    """Stop before any work if the comparison's DINOv2 cannot be fetched."""
    settings = recipe.settings
    if settings.comparison_model is None:
        return
    if (cause := why_unavailable(settings, weights=not recipe.dry_run)) is None:
        return
    if isinstance(settings, FewShotRecipe) or settings.init_from or recipe.is_from_resumed_run:
        raise UserError(f"{cause} This judge cannot do without it.")
    raise UserError(
        f"{cause} To train without the comparison with the start image, which carries over less "
        "well to new scenes, add --comparison_model none."
    )
