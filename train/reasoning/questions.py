"""What GRPO asks: numbered questions, of which each run of K words one attempt in K ways."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densejudge.models.grader.inputs import View
from densejudge.train.grading.examples import GraderExamples, Targets

_KEPT_ATTEMPTS = 64  # a step asks for each of its own several times


class Question(NamedTuple):
    episode: str
    view: View
    wording: str
    targets: Targets


class Questions:
    """A pure function of (seed, number), so that every process, and a resumed run, agree."""

    def __init__(self, examples: GraderExamples, wordings: int, samples: int) -> None:
        self.examples, self.wordings, self.samples = examples, wordings, samples
        self.unreadable: dict[str, str] = {}
        decoder = ThreadPoolExecutor(1)
        self._attempt = lru_cache(_KEPT_ATTEMPTS)(lambda n: decoder.submit(self._draw, n))

    def __getitem__(self, number: int) -> Question:
        attempt, wording = divmod(number, self.wordings)
        return self._attempt(attempt).result()[wording]

    def prepare(self, numbers: Iterable[int]) -> None:
        """Start to decode these questions' frames, while the model works on others."""
        for number in numbers:
            self._attempt(number // self.wordings)

    def draws(self, number: int, sample: int, count: int) -> NDArray[np.float32]:
        """The random numbers that choose an answer's tokens, on whichever process writes it."""
        random = np.random.default_rng([self.examples.seed, number, sample, 2])
        return random.random(count, np.float32)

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
