"""After a run's second stage, keep whichever of its two stages validates better."""

from pathlib import Path
from typing import NamedTuple

from densejudge.models.checkpoint import read_card
from densejudge.train.runs.checkpoints import Checkpoints, validation_error


class Stage(NamedTuple):
    checkpoint: Path  # the best that the stage made
    name: str  # as in "This is ...", such as "the warm-up"


def keep_better_stage(checkpoints: Checkpoints, first: Stage, second: Stage) -> Stage:
    """Copy the better stage to the run's folder, with a sentence on both in its card.

    A tie goes to the second stage, since the user asked for it.
    """
    first_error, second_error = map(validation_error, (first.checkpoint, second.checkpoint))
    kept = first if first_error < second_error else second
    card = read_card(kept.checkpoint)
    card.training.stage = (
        f"This is {kept.name}. The validation error is {first_error:.3g} for {first.name}, and "
        f"{second_error:.3g} for {second.name}."
    )
    checkpoints.copy_to_run_folder(kept.checkpoint, card)
    return kept
