"""What GRPO asks: numbered questions, of which each run of K words one attempt in K ways."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from densejudge.models.grader.inputs import View
from densejudge.train.grading.examples import GraderExamples, Targets

_KEPT_ATTEMPTS = 256  # a step asks for each of its own several times


class Question(NamedTuple):
    episode: str
    view: View
    wording: str
    targets: Targets


class Questions:
    """A pure function of (seed, number), so that every process, and a resumed run, agree."""

    def __init__(self, examples: GraderExamples, wordings: int) -> None:
        self.examples, self.wordings = examples, wordings
        self.unreadable: dict[str, str] = {}
        self._attempt = lru_cache(_KEPT_ATTEMPTS)(self._draw)

    def __getitem__(self, number: int) -> Question:
        attempt, wording = divmod(number, self.wordings)
        return self._attempt(attempt)[wording]

    def _draw(self, attempt: int) -> list[Question]:
        examples = self.examples
        example = examples.nth(attempt)
        self.unreadable |= example.unreadable

        # Half the time the episode as it was labelled, and otherwise any case made from it.
        random = np.random.default_rng([examples.seed, attempt, 0, 1])
        case = 0 if random.random() < 0.5 else int(random.integers(len(example.cases)))
        view, _, targets = example.cases[case]
        texts = examples.texts(example.instructions[case], random)
        return [
            Question(example.episode, view, texts[at % len(texts)], targets)
            for at in range(self.wordings)
        ]
