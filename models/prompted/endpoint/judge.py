"""`openai:MODEL`: the untuned judge, with its questions sent to an endpoint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from math import inf, nan
from typing import TypeVar

import numpy as np

from densejudge.data_prep.episodes.causes import KNOWN_CAUSES, NO_CAUSE
from densejudge.errors import FatalError
from densejudge.models.batched import Request
from densejudge.models.frames import prefetched
from densejudge.models.grader.inputs import GraderInput
from densejudge.models.grader.verdict import Verdict
from densejudge.models.hardware import Runtime
from densejudge.models.judge import Readings
from densejudge.models.progress.readings import grouped_by_episode
from densejudge.models.prompted.endpoint.client import Client, Unanswered
from densejudge.models.prompted.endpoint.completion import from_probabilities, from_text
from densejudge.models.prompted.endpoint.messages import Question, Reply
from densejudge.models.prompted.endpoint.session import Session
from densejudge.models.prompted.endpoint.settings import URL_VARIABLE, Address, EndpointSettings
from densejudge.models.prompted.questions import AND_HOW_MUCH, completion_questions
from densejudge.models.prompted.untuned import Completion, UntunedJudge, reading_of
from densejudge.models.reasoner.answer import Answer, AnswerFormat, Broken
from densejudge.models.reasoner.settings import ReasonerSettings

T = TypeVar("T")

# Servers take a model's <think> block out of its answer, so the reasoning has another tag.
_FORMAT = AnswerFormat(causes=KNOWN_CAUSES, tag="reasoning")
_TOP_TOKENS = (20, 5)  # most servers give up to 20, and some only 5
_QUESTIONS_IN_MEMORY = 256
_GREY = np.full((64, 64, 3), 128, np.uint8)


class EndpointJudge(UntunedJudge):
    def __init__(self, name: str) -> None:
        settings = EndpointSettings.from_name(name)
        self._session = Session(Client(settings, Address.from_environment(name)))
        self._top_tokens = _probe(self._session, _TOP_TOKENS if settings.probabilities else ())
        self.card = self.card_for(name, image_size=settings.image_size)
        self.settings = ReasonerSettings.checked(self.card.settings)
        self.card.settings["token_probabilities"] = self._top_tokens > 0

    def load_model(self, runtime: Runtime) -> None:
        """The server has the model."""

    @property
    def image_size(self) -> int:
        return self.settings.image_size

    def answer_once(self, requests: Sequence[Request]) -> dict[Request, Completion]:
        known = {} if self._known is None else self._known
        new = [request for request in dict.fromkeys(requests) if request not in known]
        known.update(zip(new, self.answer(new), strict=True))
        return known

    def announced(self, work: Callable[[], T]) -> T:
        kept = self._known  # the trial run's answers are made up, and must not be used again
        with self._session.as_one_job():
            self._known = None
            try:
                with self._session.counting():
                    work()
            finally:
                self._known = kept
            return work()

    def answer(self, requests: Sequence[Request]) -> list[Completion]:
        ending, read = ("", from_probabilities) if self._top_tokens else (AND_HOW_MUCH, from_text)

        def questions(group: list[Request]) -> list[Question]:
            asked = zip(group, completion_questions(group, self.image_size), strict=True)
            return [Question([r.instruction, *rest, ending], self._top_tokens) for r, rest in asked]

        groups = list(grouped_by_episode(requests))
        answers = self._ask(
            chain.from_iterable(prefetched(questions, groups)), read, reading_of(0.5)
        )
        by_request = dict(zip(chain(*groups), answers, strict=True))
        return [by_request[request] for request in requests]

    def write_verdicts(self, inputs: Iterable[GraderInput]) -> list[Verdict]:
        questions = (
            Question([text, *summary.context, _FORMAT.request]) for summary, text in inputs
        )
        stand_in = Answer("", success=True, score=5.0)
        return list(map(_verdict, self._ask(questions, lambda r: _FORMAT.parse(r.text), stand_in)))

    def _ask(
        self, questions: Iterator[Question], read: Callable[[Reply], T | Broken], stand_in: T
    ) -> list[T | Broken]:
        answers: list[T | Broken] = []
        while some := list(islice(questions, _QUESTIONS_IN_MEMORY)):
            answers += self._session.ask(some, read, stand_in)
        return answers


def _probe(session: Session, choices: Sequence[int]) -> int:
    """Check the key and the model. Returns how many token probabilities to ask for, or 0."""
    for top_tokens in (*choices, 0):
        question = Question([_GREY, "Is this picture grey? Answer Yes or No."], top_tokens)
        try:
            reply = session.probe(question)
        except Unanswered as failure:
            if top_tokens and not failure.is_transient and "logprob" in failure.detail.lower():
                continue
            said = f" ({failure.detail})" if failure.detail else ""
            raise FatalError(
                f"{session.client.name}: {failure.cause}{said}. Check {URL_VARIABLE}, and that the "
                "server runs this model and takes images."
            ) from None
        return top_tokens if isinstance(from_probabilities(reply), Readings) else 0
    return 0


def _verdict(answer: Answer | Broken) -> Verdict:
    if isinstance(answer, Broken):
        return Verdict(nan, nan, nan, answer.text, f"the answer is broken: {answer.cause}")
    success, teleop = (inf if yes else -inf for yes in (answer.success, answer.source == "teleop"))
    cause = None if answer.cause == NO_CAUSE else answer.cause
    return Verdict(answer.score or nan, success, teleop, answer.reasoning, cause=cause)
