"""Ask many questions: each once, side by side, announced before and accounted for after."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event, Lock
from typing import TypeVar

from densejudge.errors import FatalError
from densejudge.models.prompted.endpoint.cache import ReplyCache
from densejudge.models.prompted.endpoint.client import Client, Unanswered
from densejudge.models.prompted.endpoint.messages import Question, Reply
from densejudge.models.reasoner.answer import Broken

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_UNANSWERED_IN_A_ROW = 20  # then the server is down, and a run would be all broken answers


class Session:
    def __init__(self, client: Client) -> None:
        self.client = client
        settings = client.settings
        self._cache = ReplyCache(client.address.url, settings.model, settings.max_tokens)
        self._lock = Lock()
        self._has_answered = False
        self._unanswered_in_a_row = 0
        # These hold what has not been reported yet. A question is known by its digest.
        self._totals: Counter[str] = Counter()
        self._broken: dict[str, str] = {}  # the cause
        self._images_planned: dict[str, int] | None = None
        self._found_in_cache: set[str] = set()
        self._is_counting = False

    def probe(self, question: Question) -> Reply:
        """Ask a question that has no frames. Raises `Unanswered` or `FatalError`."""
        if (reply := self._cache.get(question)) is None:
            log.info(f"Checking {self.client.name} with a request that has none of your frames.")
            reply = self.client.send(question).reply
            self._cache.put(question, reply)
            self._has_answered = True
        return reply

    def ask(
        self, questions: Sequence[Question], read: Callable[[Reply], T | Broken], stand_in: T
    ) -> list[T | Broken]:
        """Each question's answer. Inside `counting`, nothing is sent, and each is `stand_in`."""
        distinct = {question.digest: question for question in questions}
        replies = {key: reply for key, q in distinct.items() if (reply := self._cache.get(q))}
        new = [question for key, question in distinct.items() if key not in replies]
        planned = {} if self._images_planned is None else self._images_planned
        unplanned = {q.digest: len(q.images) for q in new if q.digest not in planned}
        planned.update(unplanned)
        if self._is_counting:
            self._found_in_cache.update(replies)
            return [stand_in] * len(questions)
        if unplanned:
            self._announce(unplanned.values(), cached=len(replies))
        replies.update(zip((question.digest for question in new), self._send(new), strict=True))

        answers = {
            key: Broken(reply.fault, reply.text) if reply.fault else read(reply)
            for key, reply in replies.items()
        }
        for key, answer in answers.items():
            self._broken.pop(key, None)  # a batch that failed is asked again
            if isinstance(answer, Broken):
                self._broken[key] = answer.cause
        if self._images_planned is None:
            self._report()
        return [answers[question.digest] for question in questions]

    @contextmanager
    def as_one_job(self) -> Iterator[None]:
        """A block that gets one report at its end, in place of one for each call of `ask`."""
        self._images_planned, self._found_in_cache = {}, set()
        try:
            yield
        finally:
            self._images_planned = None
            self._report()

    @contextmanager
    def counting(self) -> Iterator[None]:
        """A trial run of that job, which sends nothing. At its end, the totals are announced."""
        was_disabled, self._is_counting = logging.root.manager.disable, True
        logging.disable(logging.WARNING)  # or each warning would come twice
        try:
            yield
        finally:
            logging.disable(was_disabled)
            self._is_counting = False
        self._announce((self._images_planned or {}).values(), cached=len(self._found_in_cache))

    def _announce(self, images: Collection[int], cached: int) -> None:
        known = f" {cached:,} answer(s) are cached already." if cached else ""
        log.info(
            f"Sending {len(images):,} request(s) with {sum(images):,} image(s) to "
            f"{self.client.name}.{known}"
        )

    def _report(self) -> None:
        name, totals = self.client.name, self._totals
        if totals["answered"]:
            log.info(
                f"{name} answered {totals['answered']:,} request(s), with {totals['retries']:,} "
                f"retries and {totals['tokens']:,} tokens."
            )
        if totals["in one picture"]:
            log.warning(
                f"{name} limits the images in a request. So {totals['in one picture']:,} "
                "request(s) had all their frames in one picture."
            )
        for cause, count in Counter(self._broken.values()).most_common():
            log.warning(f"{count:,} answer(s) of {name} are broken, and are not used: {cause}.")
        if totals["transient"]:
            log.warning(
                "Run this again to ask for the answers that did not come. The rest are cached."
            )
        self._totals, self._broken = Counter(), {}

    def _send(self, questions: list[Question]) -> list[Reply]:
        stopped = Event()

        def send(question: Question) -> Reply:
            if stopped.is_set():
                return Reply(fault="it was not asked")  # the caller is about to get the error
            try:
                return self._send_one(question)
            except FatalError:
                stopped.set()
                raise

        # The first request goes alone, so that a wrong key or name costs only that one.
        alone = [] if self._has_answered else [send(question) for question in questions[:1]]
        # On Ctrl-C, those that wait are cancelled. Those under way are awaited, and cached.
        with ThreadPoolExecutor(self.client.settings.concurrency) as pool:
            return [*alone, *pool.map(send, questions[len(alone) :])]

    def _send_one(self, question: Question) -> Reply:
        try:
            answered = self.client.send(question)
        except Unanswered as failure:
            cause = failure.cause + (f" ({failure.detail})" if failure.detail else "")
            with self._lock:
                self._totals["transient"] += failure.is_transient
                self._unanswered_in_a_row += 1
                in_a_row = self._unanswered_in_a_row
            if in_a_row >= MAX_UNANSWERED_IN_A_ROW:
                raise FatalError(
                    f"{self.client.name}: {in_a_row} requests in a row failed, the last since "
                    f"{cause}. Check the server, and run this again to go on where it stopped."
                ) from None
            # A rate limit's text differs each time, and would be counted apart.
            return Reply(fault=failure.cause if failure.is_transient else cause)
        self._cache.put(question, answered.reply)
        limit = self.client.too_many_images
        with self._lock:
            self._has_answered, self._unanswered_in_a_row = True, 0
            self._totals.update(answered=1, retries=answered.retries, tokens=answered.tokens)
            self._totals["in one picture"] += limit is not None and len(question.images) >= limit
        return answered.reply
