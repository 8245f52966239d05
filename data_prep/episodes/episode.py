"""`Episode` and its labels: what every reader returns, whatever the file format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from operator import index as as_index
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densejudge.data_prep.episodes.cameras import main_first
from densejudge.data_prep.episodes.streams import (
    LazyStream,
    Pixels,
    Selection,
    Stream,
    from_array,
)
from densejudge.errors import UserError
from densejudge.limits import check_episode_length, check_fps, check_frame_size

FloatArray = NDArray[np.floating]
Source = Literal["policy", "teleop"]
Part = Literal["train", "validation", "test"]
LabelOrder = Literal["random", "doubtful", "chosen"]
Use = Literal["train", "test"]

_OF_THE_WHOLE_EPISODE = (
    *("success", "score", "ratings", "reasoning", "cause"),
    *("final_progress", "by_model"),
)


class Hops(NamedTuple):
    """Labels of relative progress between pairs of frames ("hops").

    The episode's first frame is a reference start, and its last a reference end. A positive hop is
    the share of the remaining progress that was gained. A negative hop is the share of the
    progress so far that was lost.
    """

    frames: NDArray[np.integer]  # [records, 2]: before, after
    values: FloatArray  # from -1 to 1


class Stage(NamedTuple):
    """A named part of an episode: the frames from `start` up to, but without, `stop`."""

    name: str
    start: int
    stop: int


class Segment(NamedTuple):
    """How progress moves from the frame `start` to the frame `end`."""

    start: int
    end: int
    direction: int  # 1 rising, 0 flat, -1 falling


class ModelLabels(NamedTuple):
    """What a judge said of an episode. It can teach another judge, and is never the truth."""

    judge: str
    success: bool | None = None
    score: float | None = None
    cause: str | None = None
    reasoning: str | None = None


def stages_of(names: Iterable[str | None]) -> tuple[Stage, ...]:
    """The stages, from a name for each frame. A frame with no name is in no stage."""
    stages, stop = [], 0
    for name, frames in groupby(names):
        start, stop = stop, stop + len(list(frames))
        if name:
            stages.append(Stage(name, start, stop))
    return tuple(stages)


@dataclass(frozen=True, eq=False)
class Labels:
    """What is known to be true of an episode. None is unknown."""

    progress: FloatArray | None = None
    success: bool | None = None
    success_assumed: bool = False  # success is not labelled, but assumed of a demonstration
    success_reason: str = ""  # where the outcome came from, such as "labels.csv"
    done_frame: int | None = None
    score: float | None = None
    ratings: Mapping[str, float] | None = None  # by rater; the score is their mean
    source: Source | None = None
    assisted: bool | None = None  # a person took over from the policy at some point
    policy: str | None = None
    step: int | None = None  # the training step of the policy's checkpoint
    robot: str | None = None
    seed: str | None = None
    split: Part | None = None
    reasoning: str | None = None
    cause: str | None = None  # why it failed
    label_order: LabelOrder | None = None  # how it came to be labelled
    collision: bool | None = None
    rank: float | None = None
    batch: str | None = None
    steps: int | None = None  # how many control steps the episode took
    reward: float | None = None
    seconds: float | None = None
    language: str | None = None
    final_progress: float | None = None  # of the last frame; it says nothing of those before
    hops: Hops | None = None  # with these, the frames are states in no order, and not a video
    trajectory: str | None = None  # shared by the clips, views and relabellings of one recording
    dataset: str | None = None  # the source dataset, if the episode is from a collection of them
    stages: tuple[Stage, ...] | None = None  # its subtasks, or its several tasks, in order
    other_columns: Mapping[str, str] | None = None  # the label table's unused cells, by header
    segments: tuple[Segment, ...] | None = None  # where people marked progress as rising or not
    by_model: ModelLabels | None = None  # only `train/runs/model_labels.py` makes use of these


@dataclass(frozen=True)
class Wording:
    """Another way to say an instruction, or a near miss: a like text that asks for another task."""

    instruction: str
    text: str
    type: str = "other"
    use: Use = "train"
    same_task: bool = True  # false for a near miss


@dataclass(frozen=True)
class JointLog:
    """Statistics of a whole dataset's joints, so that all its episodes get the same units."""

    column: str | None
    peaks: tuple[float, ...]  # each channel's largest magnitude
    on_off: tuple[bool, ...]  # whether each channel holds only 0 and ±1

    @classmethod
    def of(cls, logs: Sequence[FloatArray], column: str | None = None) -> "JointLog":
        widest = max(log.shape[1] for log in logs)
        whole = [np.nan_to_num(log) for log in logs if log.shape[1] == widest]
        peaks = np.max([np.abs(log).max(axis=0) for log in whole], axis=0)
        on_off = np.all([np.isin(log, (-1, 0, 1)).all(axis=0) for log in whole], axis=0)
        return cls(column, tuple(peaks.tolist()), tuple(on_off.tolist()))


@dataclass(frozen=True)
class Origin:
    """The dataset that an episode was read from."""

    path: str = "memory"
    holds_rollouts: bool = False  # there is a sign that a policy, not a person, was driving
    cameras_chosen: bool = False  # the user gave the cameras and their order
    joints: JointLog | None = None
    own_split: bool = False  # its splits came with it, and are not the user's choice
    weight: float | None = None  # in a training mixture
    doubt: str = ""  # in words, why an episode with no outcome is not taken as a demonstration


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Episode:
    """One attempt at a task. It is immutable, and its frames are decoded when asked for."""

    id: str
    instruction: str
    task: str
    fps: float  # the mean rate, if frames are unevenly spaced: use `seconds` for a frame's time
    frame_times: FloatArray | None = None  # seconds from frame 0; None if evenly spaced
    streams: Mapping[str, Stream]  # the main camera first
    joints: FloatArray | None = None  # [frames, joints]
    joint_names: tuple[str, ...] = ()
    labels: Labels = field(default_factory=Labels)
    curve: FloatArray | None = None  # some judge's output: never a label
    wordings: tuple[Wording, ...] = ()  # those that came with the data
    origin: Origin = field(default_factory=Origin)
    load_goal: Callable[[], Pixels] | None = None
    known_fingerprint: str | None = None
    # Its frames are single pictures, or only some frames of a video can be read. So it cannot be
    # searched for cuts or stillness.
    is_excerpt: bool = False

    def __post_init__(self) -> None:
        for array in (self.frame_times, self.joints, self.curve, self.labels.progress):
            if array is not None:
                array.setflags(write=False)

    @classmethod
    def from_arrays(
        cls,
        frames: ArrayLike | Mapping[str, ArrayLike],
        instruction: str,
        *,
        fps: float = 30.0,
        joints: ArrayLike | None = None,
        goal: ArrayLike | None = None,
        id: str = "live",
    ) -> "Episode":
        """An episode of live frames: uint8 [n, height, width, 3], or a dict of them by camera."""
        check_fps(fps, "fps")
        by_camera = frames if isinstance(frames, Mapping) else {"main": frames}
        arrays = {name: _checked_copy(by_camera[name], 4, name) for name in main_first(by_camera)}
        positions = None if joints is None else np.array(joints, dtype=np.float32)
        if positions is not None and positions.ndim != 2:
            raise UserError(f"joints have shape {positions.shape}; give [frames, joints].")
        lengths = {name: len(array) for name, array in arrays.items()}
        lengths |= {} if positions is None else {"joints": len(positions)}
        if not arrays or len(set(lengths.values())) != 1:
            raise UserError(f"the lengths are {lengths}; give every camera the same frames.")
        return cls(
            id=id,
            instruction=instruction,
            task=instruction,
            fps=fps,
            streams={n: LazyStream(len(a), partial(from_array, a)) for n, a in arrays.items()},
            joints=positions,
            origin=Origin(joints=None if positions is None else JointLog.of([positions])),
            load_goal=None if goal is None else _checked_copy(goal, 3, "goal").copy,
        )

    def __len__(self) -> int:
        return min(map(len, self.streams.values()))

    def __repr__(self) -> str:
        return f"Episode({self.id!r}, {self.instruction!r}, {len(self)} frames, {self.cameras})"

    @property
    def cameras(self) -> tuple[str, ...]:
        return tuple(self.streams)

    @property
    def goal(self) -> Pixels | None:
        return None if self.load_goal is None else self.load_goal()

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the recording by its stored content.

        A copy under another name has the same one, and no flag for reading changes it.
        """
        return self.known_fingerprint or self.streams[self.cameras[0]].fingerprint()

    def frames(self, indices: Sequence[int], camera: str | None = None) -> Pixels:
        """uint8 [n, height, width, 3] in RGB, from the main camera unless another is named."""
        name = self.cameras[0] if camera is None else camera
        if name not in self.streams:
            raise UserError(
                f"episode {self.id} has no camera {name!r}; it has {', '.join(self.cameras)}."
            )
        wanted = self.resolve(indices)
        return np.stack(self.streams[name].read(wanted or [0]))[: len(wanted)]

    def seconds(self, indices: Sequence[int] | None = None) -> FloatArray:
        """When these frames were filmed, in seconds from the first frame. None is all of them."""
        frames = np.array(self.resolve(indices), dtype=np.intp)
        return frames / self.fps if self.frame_times is None else self.frame_times[frames]

    def resolve(self, indices: Sequence[int] | None) -> list[int]:
        """Frame numbers from 0. None is all of them, and a negative one counts from the end."""
        length = len(self)
        wanted = list(range(length) if indices is None else map(as_index, indices))
        for frame in wanted:
            if not -length <= frame < length:
                raise IndexError(f"episode {self.id} has {length} frames, so no frame {frame}")
        return [frame % length for frame in wanted]

    def select(self, frames: Sequence[int]) -> "Episode":
        """The episode of only these frames. If it ends elsewhere, its outcome is unknown."""
        kept = self.resolve(frames)
        if not kept:
            raise UserError(f"episode {self.id}: select at least one frame.")
        labels = replace(self.labels, hops=None, segments=None)
        if labels.progress is not None:
            labels = replace(labels, progress=labels.progress[kept])
        if labels.done_frame is not None:
            done = (at for at, frame in enumerate(kept) if frame >= labels.done_frame)
            labels = replace(labels, done_frame=next(done, None))
        if labels.stages and labels.stages[-1].stop:  # names with no frames stay as they are
            names = {at: name for name, start, stop in labels.stages for at in range(start, stop)}
            labels = replace(labels, stages=stages_of(map(names.get, kept)) or None)
        if kept[-1] != len(self) - 1:
            labels = replace(
                labels,
                **dict.fromkeys(_OF_THE_WHOLE_EPISODE),  # type: ignore[arg-type]
            )
        frame_times = None
        if self.frame_times is not None:  # each frame that is kept lasts as long as it did
            durations = np.append(np.diff(self.frame_times), 1 / self.fps)[kept]
            frame_times = np.cumsum(durations) - durations
        return replace(
            self,
            frame_times=frame_times,
            streams={name: Selection(stream, kept) for name, stream in self.streams.items()},
            joints=None if self.joints is None else self.joints[kept],
            labels=labels,
            curve=None,
            known_fingerprint=None,
        )


def _checked_copy(images: ArrayLike, dimensions: int, name: str) -> Pixels:
    # A copy, because a live camera writes its next frame into the same buffer.
    array = np.array(images)
    if (
        array.dtype != np.uint8
        or array.ndim != dimensions
        or array.shape[-1] != 3
        or not array.size
    ):
        shape = "[n, height, width, 3]" if dimensions == 4 else "[height, width, 3]"
        raise UserError(f"{name} is {array.dtype} {list(array.shape)}; give uint8 {shape} in RGB.")
    check_frame_size(array.shape[-2], array.shape[-3], name)
    if dimensions == 4:
        check_episode_length(len(array), name)
    return array
