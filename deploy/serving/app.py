"""The server's routes."""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, TypeVar

import numpy as np
from fastapi import FastAPI, Response
from fastapi import Request as HttpRequest
from fastapi.exceptions import RequestValidationError

from densejudge.data_prep.episodes.episode import Episode
from densejudge.deploy.serving import schema
from densejudge.deploy.serving.admission import Admission, Queue, refusal
from densejudge.deploy.serving.batcher import Batcher
from densejudge.deploy.serving.episodes import MissingFrameError, decode_episodes
from densejudge.deploy.serving.schema import EpisodeBody, EpisodesBody
from densejudge.errors import UserError
from densejudge.models.batched import BatchedJudge, Request
from densejudge.models.hardware import JUDGING_REMEDY, explain_out_of_memory
from densejudge.models.judge import Judge, Readings, wordings_for
from densejudge.models.verdict import Grade

T = TypeVar("T")


def build_app(judge: Judge, max_queue: int) -> FastAPI:
    app = FastAPI(title="densejudge", summary="Progress and grades of robot episodes.")
    batcher, queue, description = Batcher(judge), Queue(max_queue), _describe(judge)
    _add_refusals(app, queue)

    def judged(bodies: Sequence[EpisodeBody], ask: Callable[[Episode, EpisodeBody], T]) -> list[T]:
        pairs = list(zip(decode_episodes(bodies, description), bodies, strict=True))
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
        """Answers at once, however busy the judge is: `ok`, or `full` while it refuses requests."""
        return {"status": "full" if queue.is_full else "ok"}

    @app.get("/judge")
    async def about() -> schema.JudgeBody:
        """What kind of judge this is, and the limits on a request."""
        return description

    @app.post("/frames")
    def frames(body: schema.FramesBody) -> dict[str, list[int]]:
        """The frames that the judge looks at, to judge these. Only those need be sent."""
        seen = {0, *body.frames}
        if isinstance(judge, BatchedJudge):
            seen.update(frame for asked in body.frames for frame in judge.frames_seen(asked))
        elif not judge.is_potential:
            seen.update(range(max(seen)))
        if limits := judge.memory_limits:
            seen.update(limits.remembered_before(max(body.frames, default=0), body.fps))
        return {"frames": sorted(seen)}

    @app.post("/progress")
    def progress(body: EpisodesBody) -> schema.CurvesBody:
        """Progress from 0 to 1, and the chance of success, at the frames that are asked for."""

        def read(episode: Episode, sent: EpisodeBody) -> schema.CurveBody:
            if sent.memory is not None or sent.kept:
                raise UserError("memory and kept belong to /memory. Send the request there.")
            [readings] = judge.read_many([episode], [sent.asked], sent.instruction)
            return schema.CurveBody(**_columns(readings))

        return schema.CurvesBody(results=judged(body.episodes, read))

    @app.post("/memory")
    def memory(body: EpisodesBody) -> schema.MemoriesBody:
        """/progress for a PRM with memory, a part at a time. The client keeps the memory."""

        def read(episode: Episode, sent: EpisodeBody) -> schema.MemoryBody:
            if len(sent.kept) != len(sent.asked) or not sent.kept:
                raise UserError("kept needs true or false for each of the frames.")
            readings, after = judge.read_after(
                sent.memory, episode, sent.asked, sent.kept, sent.instruction
            )
            return schema.MemoryBody(memory=after, **_columns(readings))

        return schema.MemoriesBody(results=judged(body.episodes, read))

    @app.post("/grade")
    def grade(body: EpisodesBody) -> schema.GradesBody:
        """The grade of each whole episode. Where `success` is null, `withheld` says why."""

        def grade_one(episode: Episode, sent: EpisodeBody) -> Grade:
            fields = _grade(judge, episode, sent).as_json()
            return Grade.from_json({name: _as_json(value) for name, value in fields.items()})

        at_end = [sent.model_copy(update={"frames": [sent.graded_frame]}) for sent in body.episodes]
        return schema.GradesBody(results=judged(at_end, grade_one))

    return app


def _describe(judge: Judge) -> schema.JudgeBody:
    description = schema.JudgeBody(
        kind=judge.kind,
        native=judge.native,
        is_potential=judge.is_potential,
        success_threshold=judge.success_threshold,
        patience=judge.patience,
        reads_instruction=judge.reads_instruction,
        memory_limits=judge.memory_limits,
    )
    if isinstance(judge, BatchedJudge):
        description.image_size = judge.image_size
        description.cameras = [list(layout) for layout in judge.card.cameras]
        description.checks_pictures, description.max_images = True, schema.MAX_IMAGES
    return description


def _grade(judge: Judge, episode: Episode, sent: EpisodeBody) -> Grade:
    is_whole = sent.memory is None and sent.graded_frame == len(episode) - 1
    if is_whole or not isinstance(judge, BatchedJudge):
        return judge.grade(episode, sent.instruction)
    if sent.memory is None:
        [by_wording] = judge.ask([episode], [sent.asked], sent.instruction)
        answers = [answer for [answer] in by_wording]
    else:
        last, _ = judge.read_after(sent.memory, episode, sent.asked, [False], sent.instruction)
        answers = [last.at([-1])]
    return judge.grades_from([episode], [answers], sent.instruction)[0]


def _columns(readings: Readings) -> dict[str, Any]:
    return {name: list(map(_as_json, values)) for name, values in vars(readings).items()}


def _as_json(value: Any) -> Any:
    """JSON has no NaN, and a judge of the user's own may give NumPy's numbers."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value


def _add_refusals(app: FastAPI, queue: Queue) -> None:
    app.add_middleware(Admission, queue=queue)

    @app.exception_handler(UserError)
    async def refuse(_: HttpRequest, error: UserError) -> Response:
        response = refusal(400, str(error))
        if isinstance(error, MissingFrameError):
            response.headers["x-densejudge-missing-frame"] = "1"
        return response

    @app.exception_handler(RequestValidationError)
    async def refuse_body(_: HttpRequest, error: RequestValidationError) -> Response:
        first = error.errors()[0]  # FastAPI's own answer would repeat the images
        place = ".".join(map(str, first["loc"]))[:200].encode(errors="replace").decode()
        return refusal(422, f"{place}: {first['msg']}.")
