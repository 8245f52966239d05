"""The rules for pictures that show nothing: blank, covered and displaced views, and stray frames.

They work on thumbnails of one camera, so a recording and a live rollout get the same answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import pairwise
from math import log
from statistics import fmean

from densejudge.data_prep.episodes.thumbnails import Thumbnail

MAX_STRAY_FRAMES = 3  # that a cut may leave at either end
FRAMES_AT_AN_END = MAX_STRAY_FRAMES + 5  # a cut is measured against the steps beside it
EXPOSURE_SECONDS = 1.0  # that a camera may take to find its exposure

_MIN_DETAIL, _MIN_EXTENT = 0.2, 0.75  # with less, what moves may be all that there is to see
_VIEW_LOST, _VIEW_KEPT = 0.15, 0.45  # shares of blocks in place
_MAX_MOVES = 3  # a camera that moves between more of its samples is meant to move
_COVERED_DETAIL = 0.35  # as a share of the start's
_CUT_RATIO = 4.0  # a cut is this many times the largest step beside it
_SMALLEST_CUT = 1.0  # in steps of an 8-bit colour
_CUT_SHARE = 0.3
_ALIKE_STEPS = 0.85  # if the steps at the two ends are this alike, either frame may be the stray
_OFF_THE_PATH = 0.7  # in a steady motion, the nearest frame is a third as far as the next three
_SETTLING_GAIN, _SETTLED_GAIN = 1.6, 1.03  # in all, and from one frame to the next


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
    has_stood: bool = False
    has_jumped: bool = False

    def after(self, sample: Thumbnail) -> "CameraMotion":
        if sample.is_blank or _is_covered(self.last, sample):  # it shows no movement either way
            return self
        in_place = self.last.share_in_place(sample)
        if in_place >= _VIEW_KEPT:
            return replace(self, last=sample, has_stood=True)
        has_jumped = self.has_jumped or in_place < _VIEW_LOST
        return replace(self, last=sample, moves=self.moves + 1, has_jumped=has_jumped)

    def was_knocked(self, now: Thumbnail) -> bool:
        """Whether the camera is a fixed one, whose whole view has changed at once."""
        has_jumped = self.has_jumped or self.last.share_in_place(now) < _VIEW_LOST
        return has_jumped and self.has_stood and self.moves <= _MAX_MOVES


def view_fault(start: Thumbnail, now: Thumbnail) -> Fault | None:
    """What is wrong with a frame, if the camera is a fixed one. Blank is a fault of any camera."""
    if now.is_blank:
        return Fault.BLANK
    has_background = start.detail >= _MIN_DETAIL and start.extent_of_detail >= _MIN_EXTENT
    if not has_background or start.share_in_place(now) >= _VIEW_LOST:
        return None
    return Fault.COVERED if _is_covered(start, now) else Fault.DISPLACED


def _is_covered(before: Thumbnail, now: Thumbnail) -> bool:
    return now.detail < _COVERED_DETAIL * before.detail


def frames_beyond_cuts(head: Sequence[Thumbnail], tail: Sequence[Thumbnail]) -> tuple[int, int]:
    """How many frames at the start, and at the end, are of another episode. Both lists run inward.

    An environment that resets itself leaves such frames: the end of the episode before, or the
    start of the next.
    """
    if min(len(head), len(tail)) < FRAMES_AT_AN_END:
        return 0, 0
    change = head[MAX_STRAY_FRAMES].distance(tail[MAX_STRAY_FRAMES])
    counts = frames_before_cut(head, change), frames_before_cut(tail, change)
    if any(counts):
        return counts
    # In a video of few frames every step is large, and no cut stands out. A stray frame still
    # repeats the episode's other end, and is no nearer to its neighbour than to the next frames.
    steps = [end[0].distance(end[1]) for end in (head, tail)]
    if max(steps) <= max(_SMALLEST_CUT, _CUT_RATIO * head[0].distance(tail[0])):
        return 0, 0
    at_start, at_end = (
        step > _ALIKE_STEPS * max(steps)
        and step > _OFF_THE_PATH * fmean(end[0].distance(frame) for frame in end[2:5])
        for step, end in zip(steps, (head, tail), strict=True)
    )
    return int(at_start), int(at_end)


def frames_before_cut(inward: Sequence[Thumbnail], episode_change: float = 0) -> int:
    """How many frames at one end lie beyond a step that is far larger than those beside it.

    A cut undoes a whole episode, so it must also be much of `episode_change`, if that is known.
    """
    if len(inward) < FRAMES_AT_AN_END:
        return 0
    steps = [one.distance(next_one) for one, next_one in pairwise(inward)]
    count = 1 + max(range(MAX_STRAY_FRAMES), key=steps.__getitem__)
    cut = steps.pop(count - 1)
    least = max(_SMALLEST_CUT, _CUT_RATIO * max(steps), _CUT_SHARE * episode_change)
    return count if cut > least and inward[count].differs_visibly(inward[count - 1]) else 0


def frames_before_exposure(start: Sequence[Thumbnail]) -> int:
    """How many of these first frames are dark or glaring, while a camera finds its exposure."""
    levels = [log(max(frame.brightness, 1)) for frame in start]
    # A good exposure shows more detail. A cover, or a lamp that goes off, shows less.
    if abs(levels[-1] - levels[0]) < log(_SETTLING_GAIN) or start[-1].detail < start[0].detail:
        return 0
    for count, (level, next_level) in enumerate(pairwise(levels)):
        # The robot's own shadow can go on changing the brightness, but slowly.
        is_near = abs(levels[-1] - level) < log(_SETTLING_GAIN) / 2
        if is_near and abs(next_level - level) < log(_SETTLED_GAIN):
            return count
    return len(start) - 1
