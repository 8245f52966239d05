"""What `pictures.py` finds in a recording, for a rollout whose later frames are yet to come."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from densejudge.data_prep.episodes.cameras import SCENE, role
from densejudge.data_prep.episodes.picture_faults import (
    EXPOSURE_SECONDS,
    FRAMES_AT_AN_END,
    CameraMotion,
    Fault,
    frames_before_cut,
    frames_before_exposure,
    view_fault,
)
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.episodes.thumbnails import Thumbnail

_SAMPLES_A_SECOND = 3
_LONGEST_OPENING = 60  # frames


@dataclass(frozen=True)
class LivePictures:
    """The findings up to the newest frame. `after` gives those one frame later."""

    fps: float  # 0 if it is not known
    frames: int = 0
    start: int = 0  # which of the opening frames is the start; those before it were stray
    fault: Fault | None = None  # of the newest frame
    has_moved: bool = False  # whether any camera has seen a change since the start
    is_opening: bool = True  # whether the newest frame could still become the start
    _opening: tuple[Mapping[str, Thumbnail], ...] = field(default=(), repr=False)
    _motion: CameraMotion | None = None

    def after(self, images: Mapping[str, Pixels], main: str) -> "LivePictures":
        now = {camera: Thumbnail(image) for camera, image in images.items()}
        length = min(max(round(EXPOSURE_SECONDS * self.fps), FRAMES_AT_AN_END), _LONGEST_OPENING)
        is_opening = self.frames < length
        opening = (*self._opening, now) if is_opening else self._opening
        start = _find_start([frame[main] for frame in opening]) if is_opening else self.start
        first, motion, has_moved = opening[start], self._motion, self.has_moved
        if motion is None or start != self.start:
            motion, has_moved = CameraMotion(first[main]), False

        fault = None if first[main].is_blank else view_fault(first[main], now[main])
        if fault is not Fault.BLANK and not (role(main) == SCENE and motion.was_knocked(now[main])):
            fault = None
        if self.frames > start and self.frames % max(1, round(self.fps / _SAMPLES_A_SECOND)) == 0:
            motion = motion.after(now[main])
        if not fault and not has_moved:
            has_moved = any(first[camera].differs_visibly(now[camera]) for camera in now)
        return replace(
            self,
            frames=self.frames + 1,
            start=start,
            fault=fault,
            has_moved=has_moved,
            is_opening=is_opening,
            _opening=opening,
            _motion=motion,
        )


def _find_start(opening: list[Thumbnail]) -> int:
    start = len(list(takewhile(lambda frame: frame.is_blank, opening)))
    if start == len(opening):
        return 0
    if not opening[-1].is_blank:
        start += frames_before_exposure(opening[start:])
    return start + frames_before_cut(opening[start : start + FRAMES_AT_AN_END])
