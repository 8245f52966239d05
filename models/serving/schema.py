"""What the server takes and gives. It takes images as bytes, and never a path or an address."""

import io
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Self

import numpy as np
from PIL import Image
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from densejudge.data_prep.episodes.episode import Episode, JointLog, Labels, Origin
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, decode_image
from densejudge.errors import UserError
from densejudge.limits import MAX_EPISODE_FRAMES, MAX_INSTRUCTION_CHARACTERS
from densejudge.models.frames import resize
from densejudge.models.history import MemoryLimits
from densejudge.models.judge import Grade

MAX_REQUEST_BYTES = 128 << 20
MAX_IMAGES = 256  # in a request
MAX_ANSWERS = 4096  # frames times instructions, in a request
MAX_IMAGE_PIXELS = 3840 * 2160

Frame = Annotated[int, Field(ge=0, lt=MAX_EPISODE_FRAMES)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_INSTRUCTION_CHARACTERS)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class EpisodeBody(_Model):
    instructions: list[Text] = Field(min_length=1)
    """The task. Several wordings of it are averaged."""
    cameras: dict[str, dict[Frame, Base64Bytes]] = Field(min_length=1)
    """By camera and frame number, a PNG or JPEG in base 64. The main camera comes first."""
    length: int = Field(ge=1, le=MAX_EPISODE_FRAMES)
    """The episode's number of frames. Only those that /frames names need be sent."""
    frames: list[Frame] | None = None
    """For /progress, the frames to judge. By default the last."""
    goal: Base64Bytes | None = None
    id: str = Field("request", max_length=1000)
    fps: PositiveFloat = 30
    cameras_chosen: bool = False
    """Take the cameras in this order, whatever their names were in training."""
    joints: list[list[float | None]] | None = None
    """For a grader: a row of positions for each frame."""
    joint_names: list[str] = []
    joint_log: JointLog | None = None
    """Statistics of the whole dataset's joints. By default, those of this episode."""
    robot: str | None = None
    memory: list[list[float]] | None = None
    """For a PRM with memory: what /memory last gave, in place of the frames that it has read."""
    kept: list[bool] = []
    """For /memory: whether each of `frames` is to be remembered."""

    @model_validator(mode="after")
    def _fits_its_length(self) -> Self:
        if any(frame >= self.length for frame in self.frames or ()):
            raise ValueError(f"a frame is past the episode's length of {self.length}")
        if self.joints is not None and (
            len(self.joints) != self.length
            or len({*map(len, self.joints)}) != 1
            or not self.joints[0]
        ):
            raise ValueError("joints needs a row for each frame, all of one length")
        return self

    @property
    def asked(self) -> list[int]:
        return [self.length - 1] if self.frames is None else self.frames

    def to_episode(self, side: int) -> Episode:
        """With its images decoded, at the judge's size."""
        streams = {
            camera: LazyStream(
                self.length,
                partial(
                    _sent_frames,
                    {n: _decode(data, side, f"{camera}, frame {n}") for n, data in images.items()},
                    camera,
                ),
            )
            for camera, images in self.cameras.items()
        }
        joints = None if self.joints is None else np.array(self.joints, np.float32)
        log = self.joint_log or (None if joints is None else JointLog.of([joints]))
        return Episode(
            id=self.id,
            instruction=self.instructions[0],
            task=self.instructions[0],
            fps=self.fps,
            streams=streams,
            joints=joints,
            joint_names=tuple(self.joint_names),
            labels=Labels(robot=self.robot),
            origin=Origin("the request", cameras_chosen=self.cameras_chosen, joints=log),
            load_goal=None if self.goal is None else _decode(self.goal, side, "goal").copy,
        )


class EpisodesBody(_Model):
    episodes: list[EpisodeBody] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        episodes = self.episodes
        images = sum(1 + sum(map(len, episode.cameras.values())) for episode in episodes)
        answers = sum(max(1, len(e.asked)) * len(e.instructions) for e in episodes)
        if images > MAX_IMAGES or answers > MAX_ANSWERS:
            raise ValueError(
                f"a request may have {MAX_IMAGES} images, counting a goal for each episode, and "
                f"{MAX_ANSWERS:,} frames times instructions. Send it in parts"
            )
        return self


class FramesBody(_Model):
    frames: list[Frame] = Field(max_length=MAX_ANSWERS)
    fps: PositiveFloat = 30


class CurveBody(BaseModel):
    """A value for each frame that was asked for. One that the judge does not give is null."""

    progress: list[float | None]
    spread: list[float | None]
    p_success: list[float | None]


class CurvesBody(BaseModel):
    results: list[CurveBody]


class MemoryBody(CurveBody):
    memory: list[list[float]] | None


class MemoriesBody(BaseModel):
    results: list[MemoryBody]


class GradesBody(BaseModel):
    results: list[Grade]


class JudgeBody(BaseModel):
    kind: str
    native: str
    is_potential: bool
    success_threshold: float
    image_size: int
    memory_limits: MemoryLimits | None = None
    max_images: int = MAX_IMAGES
    max_request_bytes: int = MAX_REQUEST_BYTES


def _decode(data: bytes, side: int, where: str) -> Pixels:
    try:
        with Image.open(io.BytesIO(data), formats=["PNG", "JPEG"]) as header:
            is_too_large = header.width * header.height > MAX_IMAGE_PIXELS
    except Image.DecompressionBombError:
        is_too_large = True
    except (OSError, SyntaxError, ValueError):
        raise UserError(
            f"{where}: this is no PNG or JPEG. Send the file's bytes in base 64."
        ) from None
    if is_too_large:
        raise UserError(f"{where}: the image is larger than 4K. Scale it to {side} × {side}.")
    return resize(decode_image(data, where), side)


def _sent_frames(images: Mapping[int, Pixels], camera: str, frames: Sequence[int]) -> list[Pixels]:
    if missing := [frame for frame in frames if frame not in images]:
        raise UserError(f"{camera}: the judge needs frame {missing[0]}. /frames lists all of them.")
    return [images[frame] for frame in frames]
