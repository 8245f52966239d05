"""Learn a few-shot judge from the dataset that is being curated."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.targets import assume_demonstrations, require_outcomes
from densejudge.data_prep.tables.wordings import Wordings, own_wordings
from densejudge.errors import UserError
from densejudge.eval.fitting.tasks import by_task, shortfall_of

if TYPE_CHECKING:
    from densejudge.eval.fitting.cross_validated import CrossValidated


def with_too_few_peers(episodes: Sequence[Episode]) -> dict[str, str]:
    """By id, the episodes whose task has too few to learn from, and what that task needs."""
    examples = assume_demonstrations(episodes)
    try:
        require_outcomes(examples, lambda episode: episode.labels.success is not None)
    except UserError as error:
        raise UserError(f"{error} Or give a --judge, so that none need be learned.") from None
    return {
        episode.id: needed
        for task in by_task(examples, Wordings(own_wordings(examples)))
        if (needed := shortfall_of(task))
        for episode in task
    }


def cross_fit(examples: Sequence[Episode], parent: str, folds: int) -> "CrossValidated":
    """A judge that answers on each of these episodes by a fit that left it out."""
    # Imported here, so that a dataset with nothing to learn from does not wait for torch.
    from densejudge.eval.fitting.few_shot import FewShotFitter, load_parent

    fitter = FewShotFitter(load_parent(parent), examples, Wordings(own_wordings(examples)))
    return fitter.cross_validate(fitter.fit().judge, folds)
