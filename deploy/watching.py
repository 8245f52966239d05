"""Follow a rollout as it happens, so that it can be stopped once it is done or stuck."""

import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, isfinite
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from densejudge.data_prep.episodes.episode import Episode
from densejudge.deploy.live import LiveRollout
from densejudge.errors import UserError

if TYPE_CHECKING:
    from densejudge.models.judge import Instruction, Judge

log = logging.getLogger(__name__)

State = Literal["running", "done", "stuck", "slipping"]

_SETTLING_SECONDS = 0.5  # a judge can see "done" a moment before the gripper lets go
SMALLEST_REGRESSION = 0.1
SMALLEST_GAIN = 0.05  # a judge's jitter is less


@dataclass(frozen=True)
class Moment:
    progress: float
    p_success: float  # if the episode ended now
    state: State
    should_stop: bool  # it is stuck, or has been done for half a second


class ProgressTrend:
    """Says from the recent values of a curve whether it is stuck or slipping."""

    def __init__(self, patience_steps: int) -> None:
        self._recent: deque[float] = deque(maxlen=patience_steps + 1)

    def add(self, progress: float) -> State:
        self._recent.append(progress)
        lowest, gain = self._recent[0], 0.0
        for value in self._recent:
            lowest, gain = min(lowest, value), max(gain, value - lowest)
        if len(self._recent) == self._recent.maxlen and gain < SMALLEST_GAIN:
            return "stuck"
        values = list(self._recent)
        since_peak = values[values.index(max(values)) :]
        has_fallen = since_peak[0] - progress >= SMALLEST_REGRESSION
        return (
            "slipping" if has_fallen and progress - min(since_peak) < SMALLEST_GAIN else "running"
        )


class Watcher:
    """One rollout. Make it with `Judge.watch`."""

    def __init__(
        self,
        judge: "Judge",
        instruction: "Instruction",
        goal: ArrayLike | None,
        fps: float,
        patience: float,
    ) -> None:
        if judge.native != "progress":
            raise UserError(
                f"the judge's kind is {judge.kind}, which grades whole episodes. Watch with a PRM."
            )
        for name, value in (("fps", fps), ("patience", patience)):
            if not (isfinite(value) and value > 0):
                raise UserError(f"{name} is {value}. Give a number above 0.")
        self._judge, self._goal, self._fps = judge, goal, fps
        self._rollout = LiveRollout(judge, instruction, fps)
        self._trend = ProgressTrend(ceil(patience * fps))
        self._cameras: tuple[str, ...] = ()
        self._steps_done, self._has_warned = 0, False

    def step(self, frame: ArrayLike | Mapping[str, ArrayLike]) -> Moment:
        """Judge the next frame: uint8 [height, width, 3] in RGB, or a dict of them by camera.

        The first frame is the start. If judging fails, the frame is not kept.
        """
        by_camera = frame if isinstance(frame, Mapping) else {"main": frame}
        now = Episode.from_arrays(
            {camera: np.asarray(image)[None] for camera, image in by_camera.items()},
            "",
            fps=self._fps,
            goal=self._goal,
        )
        if self._cameras and {*self._cameras} != {*now.cameras}:
            raise UserError(
                f"the cameras were {', '.join(self._cameras)} at the start, and are now "
                f"{', '.join(now.cameras)}. Keep the same throughout a rollout."
            )
        with self._judge.reusing_answers():
            readings = self._rollout.read(now)
            is_done = self._rollout.is_done()
        self._warn_of_long_history()
        progress, p_success = float(readings.progress[0]), float(readings.p_success[0])

        self._cameras, self._goal, trend = now.cameras, now.goal, self._trend.add(progress)
        self._steps_done = self._steps_done + 1 if is_done else 0
        state = "done" if is_done else trend
        has_settled = (self._steps_done - 1) / self._fps >= _SETTLING_SECONDS
        return Moment(progress, p_success, state, has_settled or state == "stuck")

    def _warn_of_long_history(self) -> None:
        if (limits := self._judge.memory_limits) and not self._has_warned:
            for note in limits.notes(self._rollout.frames_read, self._fps):
                log.warning(f"This rollout has a {note}.")
                self._has_warned = True
