"""What the server takes and gives."""

from itertools import pairwise
from typing import Annotated, Self, TypeVar

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, model_validator

from densejudge.deploy.serving.admission import MAX_REQUEST_BYTES
from densejudge.limits import MAX_EPISODE_FRAMES, MAX_FPS, MAX_INSTRUCTION_CHARACTERS, MIN_FPS
from densejudge.models.history import MemoryLimits
from densejudge.models.verdict import Grade

MAX_IMAGES = 256  # in a request to a trained judge, which looks at few
MAX_IMAGES_OF_ANY_JUDGE = 10_000  # a judge of the user's own may look at every frame
MAX_ANSWERS = 4096  # frames times instructions, in a request
MAX_CAMERAS, MAX_JOINTS = 64, 1024
MAX_SECONDS_OF_JOINTS = 6 * 3600  # a grader resamples them to its own rate
_LARGEST_NUMBER = 1e30  # a judge computes in float32

T = TypeVar("T")

# pydantic would otherwise build an error for every bad item, which takes gigabytes for a long list.
Items = Annotated[list[T], Field(fail_fast=True)]
Frame = Annotated[int, Field(ge=0, lt=MAX_EPISODE_FRAMES)]
Fps = Annotated[float, Field(ge=MIN_FPS, le=MAX_FPS)]
Number = Annotated[float, Field(ge=-_LARGEST_NUMBER, le=_LARGEST_NUMBER)]
Name = Annotated[str, Field(max_length=1000)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_INSTRUCTION_CHARACTERS)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class JointLogBody(_Model):
    column: Name | None
    peaks: Items[Number] = Field(max_length=MAX_JOINTS)
    """Each channel's largest magnitude."""
    on_off: Items[bool] = Field(max_length=MAX_JOINTS)
    """Whether each channel holds only 0 and ±1."""

    @model_validator(mode="after")
    def _has_both_for_each_channel(self) -> Self:
        if len(self.peaks) != len(self.on_off):
            raise ValueError("peaks and on_off need a value for each channel")
        return self


class EpisodeBody(_Model):
    instructions: Items[Text] = Field(min_length=1, max_length=MAX_ANSWERS)
    """The task. Several wordings of it are averaged."""
    cameras: dict[Name, dict[Frame, Base64Bytes]] = Field(min_length=1, max_length=MAX_CAMERAS)
    """By camera and frame number, a PNG or JPEG in base 64. The main camera comes first."""
    length: int = Field(ge=1, le=MAX_EPISODE_FRAMES)
    """The episode's number of frames. Only those that /frames names need be sent."""
    frames: Items[Frame] | None = Field(None, max_length=MAX_ANSWERS)
    """For /progress, the frames to judge. By default the last."""
    last_sound_frame: Frame | None = None
    """For /grade, if the view is lost before the end: the last frame that shows the scene."""
    goal: Base64Bytes | None = None
    id: Name = "request"
    fps: Fps = 30
    frame_times: Items[Number] | None = Field(None, max_length=MAX_EPISODE_FRAMES)
    """Each frame's time in seconds from the first, if they are unevenly spaced."""
    cameras_chosen: bool = False
    """Take the cameras in this order, whatever their names were in training."""
    joints: Items[Annotated[Items[Number | None], Field(max_length=MAX_JOINTS)]] | None = None
    """For a grader: a row of positions for each frame."""
    joint_names: Items[Name] = Field([], max_length=MAX_JOINTS)
    joint_log: JointLogBody | None = None
    """Statistics of the whole dataset's joints. By default, those of this episode."""
    robot: Name | None = None
    memory: Items[Items[Number]] | None = None
    """For a PRM with memory: what /memory last gave, in place of the frames that it has read."""
    kept: Items[bool] = Field([], max_length=MAX_ANSWERS)
    """For /memory: whether each of `frames` is to be remembered."""

    @model_validator(mode="after")
    def _fits_its_length(self) -> Self:
        if max([self.graded_frame, *self.asked]) >= self.length:
            raise ValueError(f"a frame is past the episode's length of {self.length}")
        if (times := self.frame_times) is not None and (
            len(times) != self.length
            or times[0] != 0
            or times[-1] > self.length / MIN_FPS
            or any(later < earlier for earlier, later in pairwise(times))
        ):
            raise ValueError("frame_times needs a time for each frame, rising from 0")
        return self

    @model_validator(mode="after")
    def _has_joints_for_each_frame(self) -> Self:
        if self.joints is None:
            return self
        widths = {*map(len, self.joints)}
        if len(self.joints) != self.length or len(widths) != 1 or widths == {0}:
            raise ValueError("joints needs a row for each frame, all of one length")
        if len(self.joint_names) > max(widths):
            raise ValueError("joint_names has more names than a row of joints has values")
        if max([self.length / self.fps, *(self.frame_times or [])[-1:]]) > MAX_SECONDS_OF_JOINTS:
            raise ValueError(f"joints may span {MAX_SECONDS_OF_JOINTS // 3600} hours. Check fps")
        return self

    @property
    def asked(self) -> list[int]:
        return [self.length - 1] if self.frames is None else self.frames

    @property
    def graded_frame(self) -> int:
        return self.length - 1 if self.last_sound_frame is None else self.last_sound_frame

    @property
    def instruction(self) -> str | list[str]:
        """As a caller in Python would give it: one wording as text, and several as a list."""
        return self.instructions if self.instructions[1:] else self.instructions[0]


class EpisodesBody(_Model):
    episodes: Items[EpisodeBody] = Field(min_length=1, max_length=MAX_ANSWERS)

    @model_validator(mode="after")
    def _asks_few_enough(self) -> Self:
        if sum(max(1, len(e.asked)) * len(e.instructions) for e in self.episodes) > MAX_ANSWERS:
            raise ValueError(
                f"a request may have {MAX_ANSWERS:,} frames times instructions. Send it in parts"
            )
        return self


class FramesBody(_Model):
    frames: Items[Frame] = Field(max_length=MAX_ANSWERS)
    fps: Fps = 30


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


class JudgeBody(_Model):
    kind: str
    native: str
    is_potential: bool
    success_threshold: float
    patience: float
    """The seconds without progress after which a rollout is stuck."""
    reads_instruction: bool
    image_size: int | None = None
    """The side of the square that images are scaled to. With null, they are taken as they are."""
    cameras: list[list[str]] | None = None
    """The lists of cameras that it was trained on."""
    checks_pictures: bool = False
    """Whether a client should leave out stray frames, and look for lost views and still robots."""
    memory_limits: MemoryLimits | None = None
    max_images: int = MAX_IMAGES_OF_ANY_JUDGE
    max_answers: int = MAX_ANSWERS
    max_request_bytes: int = MAX_REQUEST_BYTES
