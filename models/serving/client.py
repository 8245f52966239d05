"""A `Judge` that asks `densejudge serve`. It sends only the frames that the judge looks at."""

import base64
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

import httpx
import numpy as np
from PIL import Image

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.errors import UserError
from densejudge.models.frames import FrameLoader, resize
from densejudge.models.history import Memory, MemoryLimits, read_in_order
from densejudge.models.judge import (
    Frames,
    Grade,
    Instruction,
    Judge,
    Readings,
    wordings_for,
    zip_frames,
)

_TIMEOUT = httpx.Timeout(600, connect=5)  # a reasoner on a CPU may take minutes
_FRAMES_IN_A_PART = {"progress": 16, "grade": 1}  # a grader sees many frames for each
_BYTES_IN_A_REQUEST = 8 << 20  # of images; the server's limit is well above

Json = dict[str, Any]


class RemoteJudge(Judge):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._http: tuple[int, httpx.Client] | None = None
        self._about = about = self._call("GET", "/judge")
        vars(self).update(kind=about["kind"], native=about["native"])

    def __getstate__(self) -> Json:
        return vars(self) | {"_http": None}

    @property
    def success_threshold(self) -> float:
        return self._about["success_threshold"]

    @property
    def is_potential(self) -> bool:
        return self._about["is_potential"]

    @property
    def memory_limits(self) -> MemoryLimits | None:
        limits = self._about.get("memory_limits")
        return limits and MemoryLimits(*limits)

    def read_after(
        self,
        memory: Memory | None,
        episode: Episode,
        frames: Sequence[int],
        kept: Sequence[bool],
        instruction: Instruction,
    ) -> tuple[Readings, Memory | None]:
        body = self._body(episode, list(frames), instruction) | {"memory": memory, "kept": kept}
        [answer] = self._post("/memory", iter([body]))
        return Readings(*(np.array(answer[f.name]) for f in fields(Readings))), answer["memory"]

    def progress(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> FloatArray:
        return self.progress_many([episode], [frames], instruction)[0]

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        return self.grade_many([episode], instruction)[0]

    def progress_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[FloatArray]:
        return [readings.progress for readings in self.read_many(episodes, frames, instruction)]

    def read_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[Readings]:
        size = _FRAMES_IN_A_PART[self.native]
        asked = [(episode, episode.resolve(own)) for episode, own in zip_frames(episodes, frames)]
        if self.memory_limits:
            return [self._read_with_memory(episode, own, instruction) for episode, own in asked]
        parts = [
            (number, episode, own[start : start + size])
            for number, (episode, own) in enumerate(asked)
            for start in range(0, len(own), size)
        ]
        bodies = (self._body(episode, own, instruction) for _, episode, own in parts)
        columns: list[Json] = [{field.name: [] for field in fields(Readings)} for _ in asked]
        for (number, _, _), answer in zip(parts, self._post("/progress", bodies), strict=True):
            for name, values in columns[number].items():
                values += answer[name]
        return [Readings(*(np.array(values, float) for values in own.values())) for own in columns]

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        def body(episode: Episode) -> Json:
            last, size = [len(episode) - 1], _FRAMES_IN_A_PART["progress"]
            own = self._body(episode, last, instruction)
            if self.memory_limits:
                _, own["memory"] = read_in_order(self, episode, last, instruction, size)
            return own

        bodies = (body(episode) for episode, _ in zip_frames(episodes, None))
        return list(map(_as_grade, self._post("/grade", bodies)))

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(camera, camera) for camera in episode.cameras]  # the server chooses among them

    def _read_with_memory(
        self, episode: Episode, frames: list[int], instruction: Instruction
    ) -> Readings:
        found, _ = read_in_order(self, episode, frames, instruction, _FRAMES_IN_A_PART["progress"])
        names = [field.name for field in fields(Readings)]
        return Readings(*(np.array([getattr(found[f], n)[0] for f in frames]) for n in names))

    def _body(self, episode: Episode, frames: list[int], instruction: Instruction) -> Json:
        wordings, side = wordings_for(episode, instruction), self._about["image_size"]
        if self.is_potential:
            seen = sorted({0, *frames})
        else:
            seen = self._call("POST", "/frames", {"frames": frames})["frames"]
        loader, goal, log = FrameLoader(side), episode.goal, episode.origin.joints
        body = {
            "id": episode.id,
            "instructions": wordings,
            "length": len(episode),
            "frames": frames,
            "cameras": {
                name: dict(zip(seen, map(_as_text, loader.load(episode, name, seen)), strict=True))
                for name in episode.cameras
            },
            "cameras_chosen": episode.origin.cameras_chosen,
            "goal": None if goal is None else _as_text(resize(goal, side)),
            "fps": episode.fps,
        }
        if self.is_potential or episode.joints is None:
            return body
        return body | {
            "joints": np.where(np.isfinite(episode.joints), episode.joints, None).tolist(),  # type: ignore[call-overload]
            "joint_names": episode.joint_names,
            "joint_log": log and asdict(log),
            "robot": episode.labels.robot,
        }

    def _post(self, route: str, episodes: Iterator[Json]) -> Iterator[Json]:
        """An answer for each episode. Small ones share a request."""
        batch: list[Json] = []
        size = images = 0
        for episode in episodes:
            own = [image for camera in episode["cameras"].values() for image in camera.values()]
            size, images = size + sum(map(len, own)), images + len(own) + 1
            if batch and (size > _BYTES_IN_A_REQUEST or images > self._about["max_images"]):
                yield from self._call("POST", route, {"episodes": batch})["results"]
                batch, size, images = [], sum(map(len, own)), len(own) + 1
            batch.append(episode)
        if batch:
            yield from self._call("POST", route, {"episodes": batch})["results"]

    def _call(self, method: str, route: str, body: Json | None = None) -> Json:
        try:
            response = self._client().request(method, self.url + route, json=body)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise UserError(
                f"{self.url}: the server does not answer ({type(error).__name__}). Start it with "
                "`densejudge serve CHECKPOINT`, or check the address."
            ) from error
        if response.headers.get("x-densejudge") is None:
            raise UserError(
                f"{self.url}: this is no densejudge server (HTTP {response.status_code}). Check "
                "the address."
            )
        if response.is_error:
            raise UserError(f"{self.url}: {response.json()['detail']}")
        return response.json()

    def _client(self) -> httpx.Client:
        """One for each process, since a forked environment must not share its parent's socket."""
        if self._http is None or self._http[0] != os.getpid():
            self._http = os.getpid(), httpx.Client(timeout=_TIMEOUT, trust_env=False)
        return self._http[1]


def _as_grade(answer: Json) -> Grade:
    known = {field.name for field in fields(Grade)} & {*answer}  # a newer server may give more
    return replace(Grade(**{name: answer[name] for name in known}), notes=tuple(answer["notes"]))


def _as_text(image: Pixels) -> str:
    """Lossless, so that a served judge gives what a local one does."""
    Image.fromarray(image).save(file := io.BytesIO(), "png", compress_level=0)
    return base64.b64encode(file.getvalue()).decode()
