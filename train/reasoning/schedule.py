"""Which episode each GRPO group is about. Those whose groups tie are asked less often.

A group whose rewards are all equal has no gradient, so its rollouts teach nothing.
"""

import json
from pathlib import Path

import numpy as np

from densejudge.text import read_json
from densejudge.train.grading.examples import GraderExamples

_FILE = "schedule.json"
_SKIP_STREAM = 3  # the last part of a seed
_LEAST_CHANCE = 1 / 8  # so that an episode which the judge has forgotten is found again


class Schedule:
    """The order depends only on the seed and the rewards so far, so all processes agree on it."""

    def __init__(self, examples: GraderExamples, skips_ties: bool) -> None:
        self._examples, self._skips_ties = examples, skips_ties
        self._numbers: list[int] = []  # of the examples, one for each draw so far
        self._ties: dict[str, int] = {}  # by episode: how many times in a row it has tied

    def example_number(self, draw: int) -> int:
        self.plan(draw + 1)
        return self._numbers[draw]

    def plan(self, draws: int) -> None:
        """Fix the first `draws` draws. Each tie in a row halves an episode's chance."""
        number = self._numbers[-1] if self._numbers else -1
        while len(self._numbers) < draws:
            number += 1
            ties = self._ties.get(self._examples.shuffled_episode(number).id, 0)
            random = np.random.default_rng([self._examples.seed, number, 0, _SKIP_STREAM])
            if random.random() < max(0.5**ties, _LEAST_CHANCE):
                self._numbers.append(number)

    def record(self, episode: str, tied: bool) -> None:
        if self._skips_ties:
            self._ties[episode] = self._ties.get(episode, 0) + 1 if tied else 0

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps({"numbers": self._numbers, "ties": self._ties}))

    def load(self, folder: Path) -> None:
        """A checkpoint of format 1 has no schedule: its run skipped nothing."""
        if (folder / _FILE).exists():
            stored = read_json(folder / _FILE)
            self._numbers, self._ties = stored["numbers"], stored["ties"]
