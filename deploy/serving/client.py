"""A `Judge` that asks `densejudge serve`. It sends only the frames that the judge looks at.

The server never has a whole recording. So the client looks for stray frames, lost views and robots
that do not move, as a local judge does.
"""

import base64
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from typing import Any, TypeVar

import httpx
import numpy as np
from PIL import Image

from densejudge.data_prep.episodes.cameras import match_cameras
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.pictures import Pictures
from densejudge.data_prep.episodes.streams import Pixels, read_in_order
from densejudge.errors import UserError
from densejudge.models import history
from densejudge.models.frames import resize
from densejudge.models.grounds import with_pictures
from densejudge.models.history import Memory, MemoryLimits
from densejudge.models.judge import Frames, Instruction, Judge, Readings, wordings_for, zip_frames
from densejudge.models.notes import NoteKind
from densejudge.models.verdict import Grade

_TIMEOUT = httpx.Timeout(600, connect=5)  # a reasoner on a CPU may take minutes
_FRAMES_IN_A_PART = {"progress": 16, "grade": 1}  # a grader sees many frames for each
_EPISODES_IN_A_REQUEST = 128
_BYTES_IN_A_REQUEST = 8 << 20  # of images and joints; the server's limit is well above
_BYTES_FOR_A_NUMBER = 40  # more than its text, since the server also limits the count of numbers

Json = dict[str, Any]
T = TypeVar("T")


class _MissingFrameError(UserError):
    """The judge looked at a frame that was not sent."""


class RemoteJudge(Judge):
    given_threshold: float | None = None  # the user's, which overrules the server's

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._http: tuple[int, httpx.Client] | None = None
        self._about = about = self._call("GET", "/judge")
        if "checks_pictures" not in about:
            raise UserError(f"{self.url}: the server is older than this client. Upgrade it.")
        vars(self).update(kind=about["kind"], native=about["native"])
        self._sends_every_frame = about["image_size"] is None and not about["is_potential"]

    def __getstate__(self) -> Json:
        return vars(self) | {"_http": None}

    @property
    def success_threshold(self) -> float:
        given = self.given_threshold
        return self._about["success_threshold"] if given is None else given

    @property
    def patience(self) -> float:
        return self._about["patience"]

    @property
    def reads_instruction(self) -> bool:
        return self._about["reads_instruction"]

    @property
    def is_potential(self) -> bool:
        return self._about["is_potential"]

    @property
    def memory_limits(self) -> MemoryLimits | None:
        limits = self._about["memory_limits"]
        return limits and MemoryLimits(*limits)

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        if not (layouts := self._about["cameras"]):
            return super().cameras_for(episode)
        origin = episode.origin
        return match_cameras(
            layouts, episode.cameras, chosen=origin.cameras_chosen, where=origin.path
        )

    def read_after(
        self,
        memory: Memory | None,
        episode: Episode,
        frames: Sequence[int],
        kept: Sequence[bool],
        instruction: Instruction,
    ) -> tuple[Readings, Memory | None]:
        body = self._body(episode, list(frames), instruction) | {"memory": memory, "kept": kept}
        [answer] = self._post("/memory", [body])
        return _as_readings(answer), answer["memory"]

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
        asked = []
        for episode, wanted in zip_frames(episodes, frames):
            numbers = episode.resolve(wanted)
            found = self._pictures(episode)
            asked.append((found.trimmed, found.shown(numbers)) if found else (episode, numbers))
        if self.memory_limits:
            return [self._read_with_memory(*pair, instruction) for pair in asked]
        return self._with_enough_frames(lambda: self._read_in_parts(asked, instruction))

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        pairs = [(episode, self._pictures(episode)) for episode, _ in zip_frames(episodes, None)]

        def ask() -> list[Json]:
            bodies = (self._grade_body(*pair, instruction) for pair in pairs)
            return list(self._post("/grade", bodies))

        grades = map(Grade.from_json, self._with_enough_frames(ask))
        return [self._finished(g, found) for g, (_, found) in zip(grades, pairs, strict=True)]

    def _pictures(self, episode: Episode) -> Pictures | None:
        if not self._about["checks_pictures"]:
            return None
        return Pictures(episode, self.cameras_for(episode)[0][1])

    def _finished(self, grade: Grade, pictures: Pictures | None) -> Grade:
        """The server's grade, with what only the client knows: the recording, and its threshold."""
        if pictures is not None:
            if pictures.end_fault:  # the server may have noted it too, from the last frame alone
                grade = _without_notes(grade, NoteKind.BROKEN_PICTURES)
            grade = with_pictures(grade, pictures)
        if self.given_threshold is None:
            return grade
        return _without_notes(grade, NoteKind.UNVALIDATED).at_threshold(self.given_threshold)

    def _with_enough_frames(self, ask: Callable[[], T]) -> T:
        """A user's judge cannot say which frames it needs. If it lacks one, send them all."""
        try:
            return ask()
        except _MissingFrameError:
            if self._sends_every_frame or self._about["image_size"] is not None:
                raise
        self._sends_every_frame = True
        return ask()

    def _read_in_parts(
        self, asked: Sequence[tuple[Episode, list[int]]], instruction: Instruction
    ) -> list[Readings]:
        parts = []
        for number, (episode, frames) in enumerate(asked):
            most = max(1, self._about["max_answers"] // len(wordings_for(episode, instruction)))
            size = most if self._sends_every_frame else min(most, _FRAMES_IN_A_PART[self.native])
            parts += [(number, frames[at : at + size]) for at in range(0, len(frames), size)]
        bodies = (self._body(asked[number][0], frames, instruction) for number, frames in parts)
        readings: list[list[Readings]] = [[] for _ in asked]
        for (number, _), answer in zip(parts, self._post("/progress", bodies), strict=True):
            readings[number].append(_as_readings(answer))
        return list(map(Readings.joined, readings))

    def _read_with_memory(
        self, episode: Episode, frames: list[int], instruction: Instruction
    ) -> Readings:
        size = _FRAMES_IN_A_PART["progress"]
        by_frame, _ = history.read_in_order(self, episode, frames, instruction, size)
        return Readings.joined(by_frame[frame] for frame in frames)

    def _grade_body(
        self, episode: Episode, pictures: Pictures | None, instruction: Instruction
    ) -> Json:
        graded = len(episode) - 1
        if pictures is not None:
            episode, [graded] = pictures.trimmed, pictures.shown([graded])
        body = self._body(episode, sorted({graded, len(episode) - 1}), instruction)
        if self.memory_limits:
            size = _FRAMES_IN_A_PART["progress"]
            _, body["memory"] = history.read_in_order(self, episode, [graded], instruction, size)
        return body | {"last_sound_frame": graded}

    def _body(self, episode: Episode, frames: list[int], instruction: Instruction) -> Json:
        wordings, side = wordings_for(episode, instruction), self._about["image_size"]
        if self._sends_every_frame:
            seen = list(range(len(episode)))
        elif self.is_potential:
            seen = sorted({0, *frames})
        else:
            seen = self._call("POST", "/frames", {"frames": frames})["frames"]
        goal, log, times = episode.goal, episode.origin.joints, episode.frame_times
        body = {
            "id": episode.id,
            "instructions": wordings,
            "length": len(episode),
            "frames": frames,
            "cameras": self._images(episode, seen),
            "cameras_chosen": episode.origin.cameras_chosen,
            "goal": None if goal is None else _as_text(goal, side),
            "fps": episode.fps,
            "frame_times": None if times is None else times[: len(episode)].tolist(),
        }
        is_trained_prm = self.is_potential and side is not None  # which never reads joints
        if is_trained_prm or episode.joints is None:
            return body
        return body | {
            "joints": np.where(np.isfinite(episode.joints), episode.joints, None).tolist(),  # type: ignore[call-overload]
            "joint_names": episode.joint_names,
            "joint_log": log and asdict(log),
            "robot": episode.labels.robot,
        }

    def _images(self, episode: Episode, frames: Sequence[int]) -> dict[str, dict[int, str]]:
        """By camera and frame. It stops as soon as they cannot fit in one request."""
        images: dict[str, dict[int, str]] = {camera: {} for camera in episode.cameras}
        size, limit = 0, self._about["max_request_bytes"]
        for camera, stream in episode.streams.items():
            for frame, image in zip(frames, read_in_order(stream, frames), strict=True):
                images[camera][frame] = _as_text(image, self._about["image_size"])
                size += len(images[camera][frame])
                if size > limit:
                    raise UserError(
                        f"episode {episode.id}: the judge looks at {len(frames):,} of its frames, "
                        f"which take over {limit >> 20} MiB to send. Use fewer or smaller frames."
                    )
        return images

    def _post(self, route: str, episodes: Iterable[Json]) -> Iterator[Json]:
        """An answer for each episode. Small ones share a request."""
        limits = (_BYTES_IN_A_REQUEST, self._about["max_images"], self._about["max_answers"])
        batch: list[Json] = []
        total = np.zeros(len(limits), int)
        for episode in episodes:
            cost = _cost(episode)
            if batch and (len(batch) == _EPISODES_IN_A_REQUEST or (total + cost > limits).any()):
                yield from self._call("POST", route, {"episodes": batch})["results"]
                batch, total = [], np.zeros_like(total)
            batch.append(episode)
            total += cost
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
            is_missing = "x-densejudge-missing-frame" in response.headers
            error_type = _MissingFrameError if is_missing else UserError
            raise error_type(f"{self.url}: {response.json()['detail']}")
        return response.json()

    def _client(self) -> httpx.Client:
        """One for each process, since a forked environment must not share its parent's socket."""
        if self._http is None or self._http[0] != os.getpid():
            self._http = os.getpid(), httpx.Client(timeout=_TIMEOUT, trust_env=False)
        return self._http[1]


def _cost(episode: Json) -> tuple[int, int, int]:
    """The bytes, images and answers that an episode adds to a request."""
    images = [image for camera in episode["cameras"].values() for image in camera.values()]
    numbers = sum(map(len, episode.get("joints", ()))) + len(episode["frame_times"] or ())
    size = sum(map(len, images)) + len(episode["goal"] or "") + _BYTES_FOR_A_NUMBER * numbers
    return size, len(images) + 1, len(episode["frames"]) * len(episode["instructions"])


def _as_readings(answer: Json) -> Readings:
    return Readings(*(np.array(answer[field.name], float) for field in fields(Readings)))


def _without_notes(grade: Grade, kind: NoteKind) -> Grade:
    return replace(grade, notes=tuple(note for note in grade.notes if note.kind is not kind))


def _as_text(image: Pixels, side: int | None) -> str:
    """Lossless, so that a served judge gives what a local one does."""
    file = io.BytesIO()
    if side is None:
        Image.fromarray(image).save(file, "png", compress_level=1)
    else:  # so small that compressing it would take longer than sending it
        Image.fromarray(resize(image, side)).save(file, "png", compress_level=0)
    return base64.b64encode(file.getvalue()).decode()
