"""A scorecard applies the threshold to every episode, since that is how verdicts are earned.

It also gives the share of episodes on which the judge would withhold its verdict in use.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densejudge.eval.figures.bootstrap import Figure, share
from densejudge.models.familiarity import Familiarity
from densejudge.models.grounds import lacking_grounds
from densejudge.models.track_record import TrackRecord
from densejudge.models.verdict import Grade, Withheld, decide

ANY_REASON = "all"


def by_threshold_alone(grades: Sequence[Grade]) -> list[Grade]:
    """Each grade with the threshold's answer as its `success`. `withheld` stays as it was."""
    return [replace(grade, success=grade.reaches_threshold) for grade in grades]


class GradedEpisodes(NamedTuple):
    """A section's grades, which it keeps until the scorecard's verdict is known."""

    grades: Sequence[Grade]
    groups: Sequence[int]

    def under(self, record: TrackRecord, familiarity: Familiarity | None) -> "GradedEpisodes":
        """The grades that a judge with this track record would give."""
        if familiarity is None:
            return self
        grades = [
            grade
            if grade.withheld is Withheld.BROKEN_PICTURES
            else decide(grade, lacking_grounds(grade, record, familiarity.has_own_scenes))
            for grade in self.grades
        ]
        return GradedEpisodes(grades, self.groups)

    def withheld_figures(self) -> dict[str, Figure]:
        """The share that is withheld for any reason, and for each reason that occurs."""
        reasons = [grade.withheld for grade in self.grades]
        is_withheld = {ANY_REASON: [reason is not None for reason in reasons]}
        for occurring in filter(reasons.__contains__, Withheld):
            is_withheld[occurring.value] = [reason is occurring for reason in reasons]
        return {
            name: share(np.array(rows, float), self.groups) for name, rows in is_withheld.items()
        }
