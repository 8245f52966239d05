"""How well raters agree with each other, which is about as well as a judge can agree with them."""

from collections.abc import Sequence

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray


def leave_one_rater_out(
    episodes: Sequence[Episode],
) -> dict[str, tuple[list[Episode], FloatArray, FloatArray]]:
    """For each rater: the episodes that others scored too, their scores, and the others' means."""
    shared = [episode for episode in episodes if len(episode.labels.ratings or {}) > 1]
    rows: dict[str, list[tuple[Episode, float, float]]] = {}
    for episode in shared:
        ratings = episode.labels.ratings or {}
        for rater, score in ratings.items():
            others = np.mean([value for name, value in ratings.items() if name != rater])
            rows.setdefault(rater, []).append((episode, score, float(others)))
    paired = {}
    for rater in sorted(rows):
        scored, scores, other_means = zip(*rows[rater], strict=True)
        paired[rater] = list(scored), np.array(scores), np.array(other_means)
    return paired
