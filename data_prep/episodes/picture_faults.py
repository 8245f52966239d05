"""The rules for pictures that show nothing: blank, covered and displaced views, and stray frames.

They work on thumbnails of one camera, so a recording and a live rollout get the same answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from statistics import median

from densejudge.data_prep.episodes.thumbnails import Thumbnail

MAX_STRAY_FRAMES = 3  # that a cut may leave at either end
FRAMES_AT_AN_END = MAX_STRAY_FRAMES + 5  # a cut is measured against the steps beside it
EXPOSURE_SECONDS = 1.0  # that a camera may take to find its exposure

_MIN_DETAIL = 0.2  # with less, the robot may be all that there is to see
_VIEW_LOST, _VIEW_KEPT = 0.15, 0.45  # shares of blocks in place
_MAX_MOVES = 3  # a camera that moves between more of its samples is meant to move
_COVERED_DETAIL = 0.35  # as a share of the start's
_CUT_RATIO = 4.0  # a cut is this many times the largest step beside it
_SMALLEST_CUT = 1.0  # in steps of an 8-bit colour
_SETTLING_GAIN, _SETTLED_GAIN = 1.6, 1.05


class Fault(StrEnum):
    BLANK = "blank"
    COVERED = "covered"
    DISPLACED = "displaced"


@dataclass(frozen=True)
class CameraMotion:
    """Tells a fixed camera that was knocked or covered from one that is meant to move.

    It is given a few samples a second, in order.
    """

    last: Thumbnail
    moves: int = 0
    has_jumped: bool = False

    def after(self, sample: Thumbnail) -> "CameraMotion":
        if sample.is_blank:
            return self
        in_place = self.last.share_in_place(sample)
        moves = self.moves + 1 if in_place < _VIEW_KEPT else self.moves
        return CameraMotion(sample, moves, self.has_jumped or in_place < _VIEW_LOST)

    def was_knocked(self, now: Thumbnail) -> bool:
        """Whether the camera is a fixed one, whose whole view has changed at once."""
        has_jumped = self.has_jumped or self.last.share_in_place(now) < _VIEW_LOST
        return has_jumped and self.moves <= _MAX_MOVES


def view_fault(start: Thumbnail, now: Thumbnail) -> Fault | None:
    """What is wrong with a frame, if the camera is a fixed one. Blank is a fault of any camera."""
    if now.is_blank:
        return Fault.BLANK
    if start.detail < _MIN_DETAIL or start.share_in_place(now) >= _VIEW_LOST:
        return None
    return Fault.COVERED if now.detail < _COVERED_DETAIL * start.detail else Fault.DISPLACED


def frames_before_cut(inward: Sequence[Thumbnail], other_end: Thumbnail | None) -> int:
    """How many frames at one end belong to another episode. `inward` runs from that end.

    An environment that resets itself leaves such frames: the last episode's end at the start, or
    the next one's start at the end. So they tend to look like this episode's `other_end`.
    """
    steps = [one.distance(next_one) for one, next_one in pairwise(inward)]
    if len(steps) < FRAMES_AT_AN_END - 1:
        return 0
    count = 1 + max(range(MAX_STRAY_FRAMES), key=steps.__getitem__)
    cut, others = steps[count - 1], steps[: count - 1] + steps[count:]
    stray, kept = inward[count - 1], inward[count]
    if cut < _SMALLEST_CUT or not kept.differs_visibly(stray):
        return 0
    if cut > _CUT_RATIO * max(others):
        return count
    is_other_end = other_end is not None and stray.distance(other_end) < cut / _CUT_RATIO
    return count if is_other_end and cut > 1.5 * median(others) else 0


def frames_before_exposure(start: Sequence[Thumbnail]) -> int:
    """How many of these first frames are dark or glaring, while a camera finds its exposure."""

    def gain(frame: Thumbnail) -> float:
        low, high = sorted((max(frame.brightness, 1), max(start[-1].brightness, 1)))
        return high / low

    if gain(start[0]) < _SETTLING_GAIN:
        return 0
    return next(count for count, frame in enumerate(start) if gain(frame) < _SETTLED_GAIN)
