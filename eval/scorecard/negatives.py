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
    made = [
        {UNCHANGED: episode}
        | {kind: own for kind, make in NEGATIVES.items() if (own := make(episode)) is not None}
        for episode in successes
    ]
    grades = iter(judge.success_many([episode for own in made for episode in own.values()]))
    return [{kind: bool(next(grades).success) for kind in own} for own in made]


def pass_figures(passes: Sequence[Passes], groups: Sequence[int]) -> dict[str, dict[str, Figure]]:
    """`passes` is empty for an episode that is no success."""
    if not any(passes):
        return {}
    return {
        "passes": {
            kind: share(np.array([own.get(kind) for own in passes], float), groups)
            for kind in (UNCHANGED, *NEGATIVES)
        }
    }
