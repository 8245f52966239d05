"""Which frames of a recording show its scene. `data check`, training and judging all ask here.

Only the main camera is checked for faults. Frames are decoded when a question needs them, so a
sound recording from a fixed camera costs little more than its two ends.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from densejudge.data_prep.episodes.cameras import SCENE, role
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.picture_faults import (
    EXPOSURE_SECONDS,
    FRAMES_AT_AN_END,
    MAX_STRAY_FRAMES,
    CameraMotion,
    Fault,
    frames_before_exposure,
    frames_beyond_cuts,
    view_fault,
)
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.data_prep.episodes.thumbnails import Thumbnail

_SAMPLES = 24  # evenly spaced frames, which show whether the camera or anything else moves
_FRAMES_AT_ONCE = 64


class Pictures:
    """The findings on one episode. Frame numbers are the recording's own."""

    def __init__(self, episode: Episode, camera: str | None = None) -> None:
        """`camera` is the one that a judge takes as its main. By default, the episode's first."""
        self._episode, self._camera = episode, camera or episode.cameras[0]
        self._thumbnails: dict[int, Thumbnail] = {}
        self._faults: dict[int, Fault | None] = {}
        self.kept = self._without_stray_frames()  # empty if every frame is blank
        self._start = self._read([self.kept.start])[0] if self.kept else None
        self._thumbnails.clear()

    @cached_property
    def trimmed(self) -> Episode:
        """The episode without its stray frames."""
        return keep_frames(self._episode, self.kept)

    @cached_property
    def end_fault(self) -> Fault | None:
        """Why the pictures cannot show the outcome, if they cannot."""
        return self.faults([self.kept[-1]])[0] if self.kept else Fault.BLANK

    @cached_property
    def is_still(self) -> bool:
        """Whether no camera sees anything move, from the start to the end."""
        if self._episode.is_excerpt or len(self.kept) < 2:
            return False
        # The two ends settle most episodes, and cost least.
        return not any(
            self._shows_movement(camera, frames)
            for frames in ([self.kept[0], self.kept[-1]], self._samples)
            for camera in self._episode.cameras
        )

    def faults(self, frames: Sequence[int]) -> list[Fault | None]:
        """What is wrong with each of these kept frames."""
        new = sorted(set(frames) - self._faults.keys())
        images = read_in_order(self._episode.streams[self._camera], new) if new else ()
        for frame, image in zip(new, images, strict=True):
            self._faults[frame] = self._fault(frame, Thumbnail(image))
        return [self._faults[frame] for frame in frames]

    def shown(self, frames: Sequence[int]) -> list[int]:
        """For each frame, the one of `trimmed` to judge: itself, or else the last sound one."""
        if not self.kept or self._episode.is_excerpt:
            return list(frames)
        first, last = self.kept[0], self.kept[-1]
        # The first frame after stray ones is often a little darker or blurred than the rest. If
        # nothing moves, a judge must not take that difference for progress.
        if first and self.is_still:
            return [0] * len(frames)
        inside = [min(max(frame, first), last) for frame in frames]
        self.faults(inside)
        return [self._last_sound(frame) - first for frame in inside]

    def describe_stray_frames(self) -> str | None:
        if not self.kept:
            return None
        counts = {"start": self.kept.start, "end": len(self._episode) - self.kept.stop}
        parts = [f"{count} frame(s) at the {end}" for end, count in counts.items() if count]
        if not parts:
            return None
        return f"{' and '.join(parts)} left out, as blank, badly exposed or from another episode"

    def describe_broken_frames(self) -> str | None:
        """This one decodes every frame."""
        faults = zip(self.kept, self.faults(self.kept), strict=True)
        if not (broken := {frame: fault for frame, fault in faults if fault}):
            return None
        kinds = " or ".join(sorted(set(broken.values())))
        return f"the view is {kinds} in {len(broken)} frame(s), from {min(broken)} to {max(broken)}"

    def describe_end_fault(self) -> str | None:
        if not self.kept:
            return "every frame is blank"
        if self.end_fault is None:
            return None
        if self._episode.is_excerpt:
            return f"the last view is {self.end_fault}"
        return f"the view is {self.end_fault} from frame {self._last_sound(self.kept[-1]) + 1} on"

    def _fault(self, frame: int, thumbnail: Thumbnail) -> Fault | None:
        assert self._start is not None
        fault = view_fault(self._start, thumbnail)
        if fault in (None, Fault.BLANK):
            return fault
        # A few frames, or frames from here and there, do not show how the camera moves.
        is_video = not self._episode.is_excerpt and len(self.kept) >= FRAMES_AT_AN_END
        may_be_fixed = is_video and role(self._camera) == SCENE
        return fault if may_be_fixed and self._motion_at(frame).was_knocked(thumbnail) else None

    def _shows_movement(self, camera: str, frames: Sequence[int]) -> bool:
        """A frame that shows nothing differs from the rest, but is no sign of movement."""
        views = map(Thumbnail, read_in_order(self._episode.streams[camera], frames))
        sound = [
            view
            for frame, view in zip(frames, views, strict=True)
            if not (self._fault(frame, view) if camera == self._camera else view.is_blank)
        ]
        return any(sound[0].differs_visibly(view) for view in sound[1:])

    def _last_sound(self, frame: int) -> int:
        while frame > self.kept.start:
            if frame not in self._faults:
                self.faults(range(max(frame - _FRAMES_AT_ONCE, self.kept.start), frame + 1))
            if self._faults[frame] is None:
                break
            frame -= 1
        return frame

    @cached_property
    def _samples(self) -> list[int]:
        return np.unique(np.linspace(self.kept[0], self.kept[-1], _SAMPLES).astype(int)).tolist()

    def _motion_at(self, frame: int) -> CameraMotion:
        """How the camera moves in the whole episode, with its last view before this frame."""
        before = max(sample for sample in self._motions if sample <= frame)
        return replace(self._motions[self.kept[-1]], last=self._motions[before].last)

    @cached_property
    def _motions(self) -> dict[int, CameraMotion]:
        """By frame, what the samples up to it show."""
        assert self._start is not None
        motion = CameraMotion(self._start)
        motions = {self.kept.start: motion}
        # The second frame shows whether the camera stood still before an early fault.
        frames = sorted({*self.kept[1:2], *self._samples[1:]})
        images = read_in_order(self._episode.streams[self._camera], frames)
        for frame, image in zip(frames, images, strict=True):
            motions[frame] = motion = motion.after(Thumbnail(image))
        return motions

    def _without_stray_frames(self) -> range:
        length = len(self._episode)
        if self._episode.is_excerpt:
            return range(length)
        frames = range(length)
        self._read([*frames[:FRAMES_AT_AN_END], *frames[-FRAMES_AT_AN_END:]])
        frames = frames[self._count_blank(frames) :]
        if not frames:
            return frames
        # A longer blank ending is no stray frame: the outcome may have happened in it.
        if (blank := self._count_blank(frames[::-1][: MAX_STRAY_FRAMES + 1])) <= MAX_STRAY_FRAMES:
            frames = frames[: len(frames) - blank]
        frames = frames[self._count_badly_exposed(frames) :]

        head, tail = (self._read(end[:FRAMES_AT_AN_END]) for end in (frames, frames[::-1]))
        at_start, at_end = frames_beyond_cuts(head, tail)
        return frames[at_start : len(frames) - at_end]

    def _count_blank(self, frames: range) -> int:
        """How many of these frames are blank, up to the first that is not."""
        for count, frame in enumerate(frames):
            if frame not in self._thumbnails:
                self._thumbnails.clear()
                self._read(frames[count : count + _FRAMES_AT_ONCE])
            if not self._thumbnails[frame].is_blank:
                return count
        return len(frames)

    def _count_badly_exposed(self, frames: range) -> int:
        settling = frames[: min(round(EXPOSURE_SECONDS * self._episode.fps), len(frames) // 2) + 1]
        first, settled = self._read([settling[0], settling[-1]])
        if settled.is_blank or not frames_before_exposure([first, settled]):
            return 0
        return frames_before_exposure(self._read(settling))

    def _read(self, frames: Iterable[int]) -> list[Thumbnail]:
        wanted = list(frames)
        if new := sorted(set(wanted) - self._thumbnails.keys()):
            images = read_in_order(self._episode.streams[self._camera], new)
            self._thumbnails.update(zip(new, map(Thumbnail, images), strict=True))
        return [self._thumbnails[frame] for frame in wanted]


def keep_frames(episode: Episode, kept: range) -> Episode:
    """Unlike after `select`, it is still the same recording, with its outcome and fingerprint."""
    if len(kept) in (0, len(episode)):
        return episode
    cut = episode.select(kept)
    by_frame = {key: getattr(cut.labels, key) for key in ("progress", "done_frame", "stages")}
    labels = replace(episode.labels, **by_frame)
    return replace(cut, labels=labels, known_fingerprint=episode.fingerprint)
