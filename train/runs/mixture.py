"""Which episode an example is drawn from, when the sources of a run have weights."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode

_ORDER_STREAM = 2  # the last part of a seed, so that the order is independent of the examples


class Mixture:
    """Each source has a fixed number of an epoch's places.

    It fills them from one shuffled pass over its episodes after another, going on in the next
    epoch where it stopped. So none of its episodes comes again before all have had their turn.
    """

    def __init__(self, episodes: Sequence[Episode], seed: int) -> None:
        members: dict[str, list[int]] = defaultdict(list)
        for at, episode in enumerate(episodes):
            members[episode.origin.path].append(at)
        self.seed, self.paths, self.members = seed, list(members), list(members.values())
        weights = [episodes[indices[0]].origin.weight or 0.0 for indices in self.members]
        self.weighted = len(weights) > 1 and all(weights)
        sizes = [len(indices) for indices in self.members]
        self.places = _apportion(len(episodes), weights) if self.weighted else sizes
        self._firsts = list(accumulate(self.places, initial=0))

    def episode_at(self, epoch: int, index: int) -> int:
        if not self.weighted:
            return index
        source = bisect_right(self._firsts, index) - 1
        members = self.members[source]
        turn = epoch * self.places[source] + index - self._firsts[source]
        lap, place = divmod(turn, len(members))
        return members[_order(self.seed, source, lap, len(members))[place]]

    def describe(self) -> list[str]:
        return [
            f"Mixture: {places / self._firsts[-1]:.1%} of the examples are from {path}, whose "
            f"{count:,} training episodes are each drawn {places / count:.3g} times an epoch."
            for path, count, places in zip(
                self.paths, map(len, self.members), self.places, strict=True
            )
            if len(self.paths) > 1
        ]


def _apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in these proportions, as nearly as can be with at least one for each."""
    relative = np.array(weights) / max(weights)
    due = total * relative / relative.sum()
    places = np.maximum(1, due.astype(int))
    while places.sum() < total:
        places[np.argmax(due - places)] += 1
    while places.sum() > total:
        places[np.argmax(np.where(places > 1, places - due, -np.inf))] -= 1
    return places.tolist()


@lru_cache(256)
def _order(seed: int, source: int, lap: int, size: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, source, lap, _ORDER_STREAM]).permutation(size)
