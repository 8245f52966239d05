"""What `pictures.py` finds in a recording, for a rollout whose later frames are yet to come."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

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

Views = Mapping[str, Thumbnail]  # by camera


@dataclass(frozen=True)
class LivePictures:
    """The findings up to the newest frame. `after` gives those one frame later."""

    fps: float  # 0 if it is not known
    frames: int = 0
    start: int = 0  # the frame that is the start; those before it were stray
    fault: Fault | None = None  # of the newest frame
    has_moved: bool = False  # whether any camera has seen a change since the start
    is_opening: bool = False  # whether the newest frame could still become the start
    _opening: Mapping[int, Views] = field(default_factory=dict)  # from the first sound frame on
    _first_views: Views = field(default_factory=dict)  # each camera's, since the start
    _motion: CameraMotion | None = None

    def after(self, images: Mapping[str, Pixels], main: str) -> "LivePictures":
        now = {camera: Thumbnail(image) for camera, image in images.items()}
        if not self._opening and now[main].is_blank:
            return self._before_any_scene(now)
        found = self._with_opening(now, main)
        assert found._motion is not None
        motion, first_views = found._motion, now | dict(found._first_views)

        fault = view_fault(found._opening[found.start][main], now[main])
        if fault is not Fault.BLANK and not (role(main) == SCENE and motion.was_knocked(now[main])):
            fault = None
        since_start = self.frames - found.start
        if since_start and (since_start - 1) % max(1, round(self.fps / _SAMPLES_A_SECOND)) == 0:
            motion = motion.after(now[main])
        sound = [
            camera for camera in now if not (fault if camera == main else now[camera].is_blank)
        ]
        return replace(
            found,
            frames=self.frames + 1,
            fault=fault,
            has_moved=found.has_moved or any(first_views[c].differs_visibly(now[c]) for c in sound),
            _first_views={c: view for c, view in first_views.items() if not view.is_blank},
            _motion=motion,
        )

    def _before_any_scene(self, now: Views) -> "LivePictures":
        """With no sound frame yet there is none to hold, so these frames are judged as they are."""
        first_views = self._first_views or now
        has_moved = self.has_moved or any(first_views[c].differs_visibly(now[c]) for c in now)
        return replace(self, frames=self.frames + 1, has_moved=has_moved, _first_views=first_views)

    def _with_opening(self, now: Views, main: str) -> "LivePictures":
        """Add this frame to the opening, if that is not over, and look for the start again."""
        length = min(max(round(EXPOSURE_SECONDS * self.fps), FRAMES_AT_AN_END), _LONGEST_OPENING)
        if len(self._opening) >= length:
            return replace(self, is_opening=False)
        opening = {**self._opening, self.frames: now}
        start = min(opening) + _count_stray([views[main] for views in opening.values()])
        found = replace(self, is_opening=True, _opening=opening)
        if self._opening and start <= self.start:
            return found
        first = opening[start]
        return replace(
            found,
            start=start,
            has_moved=False,
            _first_views={camera: view for camera, view in first.items() if not view.is_blank},
            _motion=CameraMotion(first[main]),
        )


def _count_stray(opening: list[Thumbnail]) -> int:
    count = 0 if opening[-1].is_blank else frames_before_exposure(opening)
    count += frames_before_cut(opening[count : count + FRAMES_AT_AN_END])
    return 0 if opening[count].is_blank else count
