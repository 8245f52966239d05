"""One thread runs the model, on all the requests that arrived while it was busy."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, TypeVar

from densejudge.models.batched import BatchedJudge, Request
from densejudge.models.judge import Judge

T = TypeVar("T")


class _Job(NamedTuple):
    requests: Sequence[Request]
    finish: Callable[[], Any]
    result: Future[Any]


class Batcher:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        Thread(target=self._work, daemon=True).start()

    def submit(self, requests: Sequence[Request], finish: Callable[[], T]) -> Future[T]:
        """`finish` calls the judge as usual, and finds the answers to `requests` already made."""
        self._jobs.put(job := _Job(requests, finish, Future()))
        return job.result

    def _work(self) -> None:
        while True:
            jobs = [self._jobs.get()]
            with suppress(Empty):
                while True:
                    jobs.append(self._jobs.get_nowait())
            self._run([job for job in jobs if job.result.set_running_or_notify_cancel()])

    def _run(self, jobs: Sequence[_Job]) -> None:
        with self._judge.reusing_answers():
            if isinstance(self._judge, BatchedJudge):
                # If the batch fails, each job meets its own error below, and the others go through.
                with suppress(Exception):
                    self._judge.answer_once([request for job in jobs for request in job.requests])
            for job in jobs:
                try:
                    job.result.set_result(job.finish())
                except Exception as error:
                    job.result.set_exception(error)
