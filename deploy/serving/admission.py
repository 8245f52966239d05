"""Decide which requests reach the judge. This bounds the server's memory and its queue."""

import asyncio
import logging
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 128 << 20
# Parsed JSON takes many times the memory of its text, except for long strings such as images.
MAX_JSON_VALUES = 3_000_000  # the longest episode, with 14 joints
MAX_JSON_LISTS = 250_000
MAX_JSON_QUOTES = 200_000
MAX_JSON_KEYS = 16_000  # each image has one, and each bad key costs an error of its own
# A body must arrive within this time, plus what the slowest link would take to send it.
SECONDS_TO_SEND = 10.0
_SLOWEST_BYTES_A_SECOND = 100_000


@dataclass
class Queue:
    limit: int
    waiting: int = 0  # requests that have arrived whole, and are not yet answered
    held_bytes: int = 0  # of those, and of the requests that are still arriving

    @property
    def is_full(self) -> bool:
        return self.waiting >= self.limit


class _RefusedError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail


class Admission:
    """ASGI middleware. A request takes a place in the queue only once all of it has arrived."""

    def __init__(self, app: ASGIApp, queue: Queue) -> None:
        self._app, self._queue = app, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            """The header tells a client that it has reached a densejudge server."""
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-densejudge", b"1")]
            await send(message)

        try:
            if scope.get("method") == "POST":
                await self._answer(scope, receive, send_marked)
            else:
                await self._app(scope, receive, send_marked)
        except _RefusedError as error:
            response = refusal(error.status, error.detail)
            if error.status == 408:
                response.headers["connection"] = "close"
            await response(scope, receive, send_marked)
        except Exception as error:
            log.exception("A request failed.")
            detail = f"the judge failed ({type(error).__name__}). See its log."
            await refusal(500, detail)(scope, receive, send_marked)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, queue = Headers(scope=scope), self._queue
        length = headers.get("content-length", "")
        if not length.isdecimal() or "transfer-encoding" in headers:
            raise _RefusedError(411, "a request must state its Content-Length.")
        if int(length) > MAX_REQUEST_BYTES:
            raise _RefusedError(
                413, f"a request may have {MAX_REQUEST_BYTES >> 20} MiB. Send it in parts."
            )
        self._require_room()
        body = await self._read_body(receive, int(length))
        self._require_room()
        _require_few_values(body)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        queue.waiting += 1
        queue.held_bytes += len(body)
        try:
            await self._app(scope, replay, send)
        finally:
            queue.waiting -= 1
            queue.held_bytes -= len(body)

    async def _read_body(self, receive: Receive, length: int) -> bytes:
        queue, parts, received = self._queue, [], 0
        started = asyncio.get_running_loop().time()
        try:
            while received < length:
                deadline = started + SECONDS_TO_SEND + received / _SLOWEST_BYTES_A_SECOND
                async with asyncio.timeout_at(deadline):
                    message = await receive()
                if message["type"] == "http.disconnect":
                    raise _RefusedError(400, "the request was cut off.")
                parts.append(message["body"])
                received += len(parts[-1])
                queue.held_bytes += len(parts[-1])
                if queue.held_bytes > queue.limit * MAX_REQUEST_BYTES:
                    raise _RefusedError(503, "too much is arriving at once. Retry.")
        except TimeoutError:
            raise _RefusedError(
                408, f"only {received:,} of the request's {length:,} bytes came. Send it again."
            ) from None
        finally:
            queue.held_bytes -= received
        return b"".join(parts)

    def _require_room(self) -> None:
        if self._queue.is_full:
            raise _RefusedError(
                503, f"{self._queue.waiting} requests are waiting. Retry, or raise --max_queue."
            )


def refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)


def _require_few_values(body: bytes) -> None:
    """Count the punctuation, which is quick and needs no parsing. Base 64 has none of it."""
    for what, marks, limit in [
        ("values", (b",",), MAX_JSON_VALUES),
        ("lists", (b"[", b"{"), MAX_JSON_LISTS),
        ("keys", (b":",), MAX_JSON_KEYS),
        ("quotation marks", (b'"',), MAX_JSON_QUOTES),
    ]:
        if sum(map(body.count, marks)) > limit:
            raise _RefusedError(
                413, f"a request may have {limit:,} {what}. Send it in parts, and numbers unquoted."
            )
