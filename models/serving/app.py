"""The server's routes, and its refusals."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from math import isnan
from typing import Any, TypeVar

from fastapi import FastAPI, Response
from fastapi import Request as HttpRequest
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.models.batched import BatchedJudge, Request
from densejudge.models.hardware import JUDGING_REMEDY, explain_out_of_memory
from densejudge.models.judge import Grade, wordings_for
from densejudge.models.serving import schema
from densejudge.models.serving.batcher import Batcher
from densejudge.models.serving.schema import MAX_REQUEST_BYTES, EpisodeBody, EpisodesBody

log = logging.getLogger(__name__)

T = TypeVar("T")


def build_app(judge: BatchedJudge[Any, Any], max_queue: int) -> FastAPI:
    app = FastAPI(title="densejudge", summary="Progress and grades of robot episodes.")
    batcher, side = Batcher(judge), judge.model.pretrained.image_size
    _add_refusals(app, max_queue)

    def judged(bodies: Sequence[EpisodeBody], ask: Callable[[Episode, EpisodeBody], T]) -> list[T]:
        pairs = [(body.to_episode(side), body) for body in bodies]
        requests = [
            Request(episode, frame, text)
            for episode, body in pairs
            for text in wordings_for(episode, body.instructions)
            for frame in body.asked
            if body.memory is None and not body.kept
        ]
        with explain_out_of_memory(JUDGING_REMEDY):
            return batcher.submit(requests, lambda: [ask(*pair) for pair in pairs]).result()

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers at once, however busy the judge is."""
        return {"status": "ok"}

    @app.get("/judge")
    async def about() -> schema.JudgeBody:
        """What kind of judge this is, and the limits on a request."""
        return schema.JudgeBody(
            kind=judge.kind,
            native=judge.native,
            is_potential=judge.is_potential,
            success_threshold=judge.success_threshold,
            image_size=side,
            memory_limits=judge.memory_limits,
        )

    @app.post("/frames")
    def frames(body: schema.FramesBody) -> dict[str, list[int]]:
        """The frames that the judge looks at, to judge these. Only those need be sent."""
        seen = {frame for asked in body.frames for frame in judge.frames_seen(asked)}
        if limits := judge.memory_limits:
            seen.update(limits.remembered_before(max(body.frames, default=0), body.fps))
        return {"frames": sorted(seen)}

    @app.post("/progress")
    def progress(body: EpisodesBody) -> schema.CurvesBody:
        """Progress from 0 to 1, and the chance of success, at the frames that are asked for."""

        def read(episode: Episode, own: EpisodeBody) -> schema.CurveBody:
            if own.memory is not None or own.kept:
                raise UserError("memory and kept belong to /memory. Send the request there.")
            [readings] = judge.read_many([episode], [own.asked], own.instructions)
            columns = vars(readings).items()
            return schema.CurveBody(**{k: [None if isnan(x) else x for x in v] for k, v in columns})

        return schema.CurvesBody(results=judged(body.episodes, read))

    @app.post("/memory")
    def memory(body: EpisodesBody) -> schema.MemoriesBody:
        """/progress for a PRM with memory, a part at a time. The client keeps the memory."""

        def read(episode: Episode, own: EpisodeBody) -> schema.MemoryBody:
            if len(own.kept) != len(own.asked) or not own.kept:
                raise UserError("kept needs true or false for each of the frames.")
            found, after = judge.read_after(
                own.memory, episode, own.asked, own.kept, own.instructions
            )
            return schema.MemoryBody(memory=after, **{k: [*v] for k, v in vars(found).items()})

        return schema.MemoriesBody(results=judged(body.episodes, read))

    @app.post("/grade")
    def grade(body: EpisodesBody) -> schema.GradesBody:
        """The verdict on each whole episode."""

        def grade_one(episode: Episode, own: EpisodeBody) -> Grade:
            if own.memory is None:
                return judge.grade(episode, own.instructions)
            last, _ = judge.read_after(own.memory, episode, own.asked, [False], own.instructions)
            return judge.grades_from([episode], [[last.at([-1])]], own.instructions)[0]

        whole = [episode.model_copy(update={"frames": None}) for episode in body.episodes]
        return schema.GradesBody(results=judged(whole, grade_one))

    return app


def _add_refusals(app: FastAPI, max_queue: int) -> None:
    waiting = 0

    @app.exception_handler(UserError)
    def refuse(_: HttpRequest, error: UserError) -> Response:
        return _refusal(400, str(error))

    @app.exception_handler(RequestValidationError)
    def refuse_body(_: HttpRequest, error: RequestValidationError) -> Response:
        first = error.errors()[0]  # FastAPI's own answer would repeat the images
        return _refusal(422, f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}.")

    async def within_limits(
        request: HttpRequest, answer: Callable[[HttpRequest], Awaitable[Response]]
    ) -> Response:
        """Refuses before the body is read, which is what bounds the server's memory."""
        nonlocal waiting
        if request.method != "POST":
            return await answer(request)
        length = request.headers.get("content-length", "")
        if not length.isdigit() or "transfer-encoding" in request.headers:
            return _refusal(411, "a request must state its Content-Length.")
        if int(length) > MAX_REQUEST_BYTES:
            return _refusal(413, f"a request may have {MAX_REQUEST_BYTES >> 20} MiB. Send parts.")
        if waiting >= max_queue:
            return _refusal(503, f"{waiting} requests are waiting. Retry, or raise --max_queue.")
        waiting += 1
        try:
            return await answer(request)
        finally:
            waiting -= 1

    @app.middleware("http")
    async def guard(
        request: HttpRequest, answer: Callable[[HttpRequest], Awaitable[Response]]
    ) -> Response:
        try:
            response = await within_limits(request, answer)
        except Exception as error:
            log.exception("A request failed.")
            response = _refusal(500, f"the judge failed ({type(error).__name__}). See its log.")
        response.headers["x-densejudge"] = "1"  # by which a client knows whom it has reached
        return response


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
