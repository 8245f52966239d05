"""GRPO's prompts. A question is one episode under one wording, and is known by its number.

With K wordings for each episode, questions 0 to K - 1 share the first episode, and so on.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from trl import GRPOConfig

from densejudge.models.backbone.prompt import Prompt
from densejudge.models.grader.inputs import EpisodeSummary
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.grading.examples import GraderExamples, Targets
from densejudge.train.reasoning.schedule import Schedule
from densejudge.train.runs.steps import StepPlan

_KEPT_EPISODES = 64  # a step looks each of its questions up several times
# The last part of a seed, which keeps one kind of random number independent of the others.
_CHOICE_STREAM, _SAMPLING_STREAM = 1, 2


class Question(NamedTuple):
    episode: str
    summary: EpisodeSummary
    wording: str
    targets: Targets
    cause: str | None = None
    reasoning: str | None = None  # the label table's


class Questions:
    """Questions by number. Every process, and a resumed run, gets the same for each number."""

    def __init__(
        self, examples: GraderExamples, num_wordings: int, num_generations: int, skips_ties: bool
    ) -> None:
        self.examples, self.num_wordings = examples, num_wordings
        self.num_generations, self.schedule = num_generations, Schedule(examples, skips_ties)
        self.unreadable: dict[str, str] = {}
        self._reasonings = {episode.id: episode.labels.reasoning for episode in examples.episodes}
        video_thread = ThreadPoolExecutor(1)
        self._questions_of = lru_cache(_KEPT_EPISODES)(
            lambda n: video_thread.submit(self._draw, self.schedule.example_number(n))
        )

    def __getitem__(self, number: int) -> Question:
        draw, wording = divmod(number, self.num_wordings)
        return self._questions_of(draw).result()[wording]

    def per_step(self, arguments: GRPOConfig) -> int:
        return int(arguments.generation_batch_size or 0) // self.num_generations

    def plan(
        self, arguments: GRPOConfig, max_epochs: float | None, processes: int | None = None
    ) -> StepPlan:
        answers = self.num_wordings * self.num_generations * arguments.num_iterations
        return StepPlan.of(
            arguments,
            len(self.examples),
            max_epochs,
            answers_per_episode=answers,
            processes=processes,
        )

    def prefetch_with_next_step(self, numbers: Iterable[int], answers_per_step: int) -> None:
        """Start to decode these questions' frames, and those that this process is asked next."""
        now = list(dict.fromkeys(numbers))
        for number in (*now, *(n + answers_per_step // self.num_generations for n in now)):
            self._questions_of(number // self.num_wordings)

    def prompts(self, reasoner: ReasonerModel, numbers: Iterable[int]) -> dict[int, Prompt]:
        """By number, the prompt of each question, as the judge builds it in use."""
        asked = {number: self[number] for number in numbers}
        prompts = reasoner.prompts([(q.summary, q.wording) for q in asked.values()])
        return dict(zip(asked, prompts, strict=True))

    def random_numbers(self, number: int, sample: int, count: int) -> NDArray[np.float32]:
        """The random numbers that choose an answer's tokens, on whichever process writes it."""
        random = np.random.default_rng([self.examples.seed, number, sample, _SAMPLING_STREAM])
        return random.random(count, np.float32)

    def _draw(self, draw: int) -> list[Question]:
        examples = self.examples
        example = examples.shuffled_example(draw)
        self.unreadable |= example.unreadable

        # Half the time the episode as it was labelled, and otherwise any case made from it.
        random = np.random.default_rng([examples.seed, draw, 0, _CHOICE_STREAM])
        case = 0 if random.random() < 0.5 else int(random.integers(len(example.cases)))
        summary, _, targets = example.cases[case]
        texts = examples.shuffled_wordings(example.instructions[case], random)
        cause = example.observations[case].cause
        reasoning = self._reasonings[example.episode] if example.is_as_labelled(case) else None
        return [
            Question(example.episode, summary, texts[at % len(texts)], targets, cause, reasoning)
            for at in range(self.num_wordings)
        ]
