"""How often a judge passes held-out successes, and failures that are made from them."""

from collections.abc import Sequence

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.negatives import cut_to_a_third, still, under_nonsense_task
from densejudge.eval.figures.bootstrap import Figure, share
from densejudge.models.judge import Judge

UNCHANGED = "unchanged"
NEGATIVES = {"still": still, "cut_to_a_third": cut_to_a_third, "nonsense_task": under_nonsense_task}

Passes = dict[str, bool]  # by the kind of change


def judge_negatives(judge: Judge, successes: Sequence[Episode]) -> list[Passes]:
    versions = list(map(_versions, successes))
    grades = iter(judge.success_many([e for by_kind in versions for e in by_kind.values()]))
    return [
        {kind: bool(next(grades).reaches_threshold) for kind in by_kind} for by_kind in versions
    ]


def _versions(success: Episode) -> dict[str, Episode]:
    """The episode itself, and each failure that can be made from it."""
    made = {kind: make(success) for kind, make in NEGATIVES.items()}
    return {UNCHANGED: success} | {kind: e for kind, e in made.items() if e is not None}


def pass_figures(passes: Sequence[Passes], groups: Sequence[int]) -> dict[str, dict[str, Figure]]:
    """`passes` is empty for an episode that is no success."""
    if not any(passes):
        return {}
    return {
        "passes": {
            kind: share(np.array([passed.get(kind) for passed in passes], float), groups)
            for kind in (UNCHANGED, *NEGATIVES)
        }
    }
