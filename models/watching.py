"""Follow a rollout as it happens, so that it can be stopped once it is done or stuck."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, isfinite
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import LazyStream, Pixels
from densejudge.errors import UserError
from densejudge.limits import check_episode_length
from densejudge.models.history import LiveReader
from densejudge.models.success import is_success

if TYPE_CHECKING:
    from densejudge.models.judge import Instruction, Judge

log = logging.getLogger(__name__)

State = Literal["running", "done", "stuck", "slipping"]

PATIENCE_SECONDS = 5.0
_SETTLING_SECONDS = 0.5  # a judge can see "done" a moment before the gripper lets go
SMALLEST_REGRESSION = 0.1
_SMALLEST_GAIN = 0.05  # a judge's jitter is less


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
        if len(self._recent) == self._recent.maxlen and gain < _SMALLEST_GAIN:
            return "stuck"
        values = list(self._recent)
        since_peak = values[values.index(max(values)) :]
        has_fallen = since_peak[0] - progress >= SMALLEST_REGRESSION
        return (
            "slipping" if has_fallen and progress - min(since_peak) < _SMALLEST_GAIN else "running"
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
        self._judge, self._instruction, self._goal, self._fps = judge, instruction, goal, fps
        self._trend = ProgressTrend(ceil(patience * fps))
        self._frames: list[dict[str, Pixels]] = []
        self._steps_done, self._reader, self._has_warned = 0, LiveReader(judge, fps), False

    def step(self, frame: ArrayLike | Mapping[str, ArrayLike]) -> Moment:
        """Judge the next frame: uint8 [height, width, 3] in RGB, or a dict of them by camera.

        The first frame is the start. If judging fails, the frame is not kept.
        """
        by_camera = frame if isinstance(frame, Mapping) else {"main": frame}
        alone = Episode.from_arrays(
            {camera: np.asarray(image)[None] for camera, image in by_camera.items()},
            "",
            fps=self._fps,
            goal=self._goal,
        )
        now = {camera: alone.frames([0], camera)[0] for camera in alone.cameras}
        if self._frames and self._frames[0].keys() != now.keys():
            raise UserError(
                f"the cameras were {', '.join(self._frames[0])} at the start, and are now "
                f"{', '.join(now)}. Keep the same throughout a rollout."
            )
        # A potential needs the start alone, so a rollout of any length takes no more memory.
        frames = [*(self._frames[:1] if self._judge.is_potential else self._frames), now]
        check_episode_length(len(frames), "the rollout")
        streams = {name: LazyStream(len(frames), partial(_read, frames, name)) for name in now}
        episode = replace(alone, streams=streams)
        readings = self._reader.read(episode, self._instruction)
        self._warn_of_long_history()
        progress, p_success = float(readings.progress[0]), float(readings.p_success[0])

        self._frames, self._goal, trend = frames, alone.goal, self._trend.add(progress)
        is_done = is_success(p_success, self._judge.success_threshold)
        self._steps_done = self._steps_done + 1 if is_done else 0
        state = "done" if is_done else trend
        has_settled = (self._steps_done - 1) / self._fps >= _SETTLING_SECONDS
        return Moment(progress, p_success, state, has_settled or state == "stuck")

    def _warn_of_long_history(self) -> None:
        if (limits := self._judge.memory_limits) and not self._has_warned:
            for note in limits.notes(self._reader.frames_read, self._fps):
                log.warning(f"This rollout has a {note}.")
                self._has_warned = True


def _read(frames: Sequence[Mapping[str, Pixels]], camera: str, at: Sequence[int]) -> list[Pixels]:
    return [frames[index][camera] for index in at]
