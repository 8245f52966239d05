"""Let a bundled PRM recipe run on a node that lacks its comparison model."""

import logging
from dataclasses import replace

from densejudge.models.comparison.encoder import why_unavailable
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.recipe import Recipe

log = logging.getLogger(__name__)

USUAL_COMPARISON_MODEL = "facebook/dinov2-small"


def without_unavailable_comparison(recipe: Recipe[PrmRecipe]) -> Recipe[PrmRecipe]:
    """A node with no network may hold only its backbone. A bundled recipe still runs there."""
    settings = recipe.settings
    is_needed = settings.comparison_only or settings.init_from or recipe.is_from_resumed_run
    is_chosen = "comparison_model" in recipe.cli_keys
    if is_needed or is_chosen or settings.comparison_model != USUAL_COMPARISON_MODEL:
        return recipe
    if (cause := why_unavailable(settings, weights=not recipe.dry_run)) is None:
        return recipe
    log.warning(
        f"{cause} This run has no comparison with the start image, so its judge will carry over "
        "less well to new scenes."
    )
    return replace(recipe, settings=settings.model_copy(update={"comparison_model": None}))
