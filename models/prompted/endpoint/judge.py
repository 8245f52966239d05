"""`openai:MODEL`: the untuned judge, with its questions sent to an endpoint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from math import inf, nan
from typing import TypeVar

from densejudge.data_prep.episodes.causes import NO_CAUSE
from densejudge.models.backbone.prompt import Piece
from densejudge.models.batched import Request
from densejudge.models.frames import prefetched
from densejudge.models.grader.inputs import GraderInput
from densejudge.models.grader.verdict import Verdict
from densejudge.models.hardware import Runtime
from densejudge.models.progress.readings import grouped_by_episode
from densejudge.models.prompted.endpoint.client import Client
from densejudge.models.prompted.endpoint.completion import from_probabilities, from_text
from densejudge.models.prompted.endpoint.messages import Question, Reply
from densejudge.models.prompted.endpoint.probes import count_top_tokens, keeps_to_schema
from densejudge.models.prompted.endpoint.session import Session
from densejudge.models.prompted.endpoint.settings import Address, EndpointSettings
from densejudge.models.prompted.endpoint.structured import FORMAT, CompletionJson, GradeJson
from densejudge.models.prompted.questions import AND_HOW_MUCH, completion_questions
from densejudge.models.prompted.untuned import Completion, UntunedJudge, reading_of
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.models.reasoner.settings import ReasonerSettings

T = TypeVar("T")

_QUESTIONS_IN_MEMORY = 256


class EndpointJudge(UntunedJudge):
    def __init__(self, name: str) -> None:
        settings = EndpointSettings.from_name(name)
        self._session = Session(Client(settings, Address.from_environment(name)))
        self._top_tokens = count_top_tokens(self._session, wanted=settings.probabilities)
        self._keeps_to_schema = settings.structured and keeps_to_schema(self._session)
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
        ask: Callable[[list[Piece]], Question]
        read: Callable[[Reply], Completion]
        if self._top_tokens:
            ending, read = "", from_probabilities
            ask = partial(Question, top_tokens=self._top_tokens)
        elif self._keeps_to_schema:
            ending, read = CompletionJson.request(), partial(CompletionJson.read_by, from_text)
            ask = partial(Question, schema=CompletionJson)
        else:
            ending, read, ask = AND_HOW_MUCH, from_text, Question

        def questions(group: list[Request]) -> list[Question]:
            asked = zip(group, completion_questions(group, self.image_size), strict=True)
            return [ask([request.instruction, *rest, ending]) for request, rest in asked]

        groups = list(grouped_by_episode(requests))
        answers = self._ask(
            chain.from_iterable(prefetched(questions, groups)), read, reading_of(0.5)
        )
        by_request = dict(zip(chain(*groups), answers, strict=True))
        return [by_request[request] for request in requests]

    def write_verdicts(self, inputs: Iterable[GraderInput]) -> list[Verdict]:
        schema = GradeJson if self._keeps_to_schema else None
        ending = GradeJson.request() if schema else FORMAT.request
        questions = (
            Question([instruction, *summary.context, ending], schema=schema)
            for summary, instruction in inputs
        )

        def parse(reply: Reply) -> Answer | Broken:
            return FORMAT.parse(reply.text)

        def read(reply: Reply) -> Answer | Broken:
            return GradeJson.read_by(parse, reply) if schema else parse(reply)

        return list(map(_verdict, self._ask(questions, read, Answer("", success=True, score=5.0))))

    def _ask(
        self, questions: Iterator[Question], read: Callable[[Reply], T | Broken], stand_in: T
    ) -> list[T | Broken]:
        answers: list[T | Broken] = []
        while some := list(islice(questions, _QUESTIONS_IN_MEMORY)):
            answers += self._session.ask(some, read, stand_in)
        return answers


def _verdict(answer: Answer | Broken) -> Verdict:
    if isinstance(answer, Broken):
        return Verdict(nan, nan, nan, answer.text, f"the answer is broken: {answer.cause}")
    success, teleop = (inf if yes else -inf for yes in (answer.success, answer.source == "teleop"))
    cause = None if answer.cause == NO_CAUSE else answer.cause
    return Verdict(answer.score or nan, success, teleop, answer.reasoning, cause=cause)
