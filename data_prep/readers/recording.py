"""What a reader finds of an episode before any video is opened, and how that becomes an Episode."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.cameras import main_first
from densejudge.data_prep.episodes.episode import Episode, FloatArray, Labels, Origin, Wording
from densejudge.data_prep.episodes.streams import Stream, decode_image
from densejudge.data_prep.episodes.video import Video
from densejudge.errors import UserError
from densejudge.limits import check_instruction

# Cameras that were stopped one after another differ by a few frames. By more, they are not in step.
MAX_FRAMES_APART = 3


@dataclass(kw_only=True)
class Recording:
    id: str
    cameras: dict[str, Callable[[], Stream]] = field(default_factory=dict)
    instruction: str = ""
    task: str | None = None
    fps: float | None = None  # None: the main video's
    joints: FloatArray | None = None
    joint_names: tuple[str, ...] = ()
    joint_column: str | None = None
    labels: dict[str, Any] = field(default_factory=dict)
    progress: Callable[[int], FloatArray] | None = None  # given the number of frames
    curve: FloatArray | None = None
    goal: Path | None = None
    wordings: tuple[Wording, ...] = ()
    fault: str | None = None  # why it cannot be used, if the reader already knows

    @property
    def is_unfilmed(self) -> bool:
        """Whether it is sound, but only a curve or a row of labels."""
        return not self.cameras and self.fault is None

    def label(self, values: dict[str, Any]) -> None:
        """Take a row of the label table, which overrules what the files themselves say."""
        self.labels |= values
        self.instruction = self.labels.pop("instruction", self.instruction)
        self.task = self.labels.pop("task", self.task)

    def open(self, cameras: Sequence[str], origin: Origin) -> Episode:
        """The episode through these cameras. Raises UserError if a file is missing or broken."""
        if self.fault is not None:
            raise UserError(self.fault)
        if not cameras:
            raise UserError(f"{origin.path}: it names no video. Add the key `video`.")
        for text in (self.instruction, *(wording.text for wording in self.wordings)):
            check_instruction(text, origin.path)
        streams = {name: self.cameras[name]() for name in cameras}
        for stream in streams.values():
            stream.read([0])
        lengths = {name: len(stream) for name, stream in streams.items()}
        length = min(lengths.values())
        if max(lengths.values()) - length > MAX_FRAMES_APART:
            counts = ", ".join(f"{name} has {count}" for name, count in lengths.items())
            raise UserError(
                f"{origin.path}: its cameras differ in frames ({counts}). Cut them to one length "
                "and rate, or choose one with --cameras."
            )
        if self.labels.get("done_frame", 0) >= length:
            raise UserError(
                f"{origin.path}: done_frame is {self.labels['done_frame']}, but its frames run "
                f"from 0 to {length - 1}. Correct the label."
            )
        labels = dict(self.labels)
        if stages := labels.get("stages"):
            if stages[-1].start >= length:
                raise UserError(
                    f"{origin.path}: the stage {stages[-1].name} starts at {stages[-1].start}, but "
                    f"its frames run from 0 to {length - 1}. Correct the label."
                )
            labels["stages"] = tuple(own._replace(stop=min(own.stop, length)) for own in stages)
        load_goal = None if self.goal is None else partial(decode_image, self.goal, self.goal)
        if load_goal is not None:
            load_goal()
        main = streams[cameras[0]]
        times = main.uneven_times() if isinstance(main, Video) and not self.fps else None
        return Episode(
            id=self.id,
            instruction=self.instruction,
            task=self.task or self.instruction,
            fps=self.fps or (main.fps if isinstance(main, Video) else 30.0),
            frame_times=None if times is None else times[:length],
            streams=streams,
            joints=self.joints,
            joint_names=self.joint_names,
            labels=Labels(progress=self.progress(length) if self.progress else None, **labels),
            curve=self.curve,
            wordings=self.wordings,
            origin=origin,
            load_goal=load_goal,
            known_fingerprint=self._fingerprint(streams) or main.fingerprint(),
            is_excerpt="hops" in labels,
        )

    def _fingerprint(self, opened: dict[str, Stream]) -> str | None:
        """From the camera that is the main one by default, so that --cameras cannot change it."""
        name = main_first(self.cameras)[0]
        with suppress(UserError):
            return (opened[name] if name in opened else self.cameras[name]()).fingerprint()
        return None


@dataclass
class Found:
    """All that a reader finds at one path."""

    format: str
    recordings: list[Recording]
    notes: list[str] = field(default_factory=list)
    holds_rollouts: bool = False
    doubt: str = ""  # what in its files suggests that some episodes failed, such as a column
    file_names: dict[str, str] = field(default_factory=dict)  # by id, where the id is not the path
