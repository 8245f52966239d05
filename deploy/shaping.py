"""A PRM as potential-based reward shaping (Ng, Harada and Russell, 1999), for Gymnasium."""

from collections.abc import Callable, Mapping
from math import inf, isfinite
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.deploy.live import LiveRollout
from densejudge.errors import UserError
from densejudge.models.judge import Judge
from densejudge.models.opening import load_judge

try:
    import gymnasium as gym
    from gymnasium import Wrapper
except ModuleNotFoundError:  # an extra, without which `from densejudge import *` must still work
    Wrapper = object  # type: ignore[assignment, misc]

Frames = ArrayLike | Mapping[str, ArrayLike]


class ProgressReward(Wrapper):
    """Adds scale · (γΦ(s′) − Φ(s)) to each step's reward, where Φ is a PRM's progress.

    `info` gains `progress`, and after a step `shaping_reward`, the amount that was added. A
    frame that shows nothing, such as a blank one, keeps the progress of the last that did.

    Args:
        env: One environment. For a vector, wrap each of its environments.
        judge: A PRM, or its checkpoint.
        instruction: The task, or a function of a reset's observation and info that gives it.
        gamma: The learner's discount. Any other value can change which policy is best.
        scale: The size of the shaping, in units of the environment's reward.
        frames: A function of the observation that gives a uint8 RGB image [height, width, 3], or
            a dict of them by camera. By default, `env.render()`.
        goal: An image of the finished task, or a function like `instruction`'s.
        zero_at_termination: Take Φ as 0 once the episode has terminated, as the guarantee that the
            best policy is unchanged requires. If false, the last Φ is kept as a final reward.
        fps: Steps in a second, which a PRM with memory needs. By default the env's `render_fps`.
    """

    def __init__(
        self,
        env: "gym.Env",
        judge: Judge | str | Path,
        instruction: str | Callable[[Any, dict[str, Any]], str],
        *,
        gamma: float,
        scale: float = 1.0,
        frames: Callable[[Any], Frames] | None = None,
        goal: ArrayLike | Callable[[Any, dict[str, Any]], ArrayLike] | None = None,
        zero_at_termination: bool = True,
        fps: float | None = None,
    ) -> None:
        if Wrapper is object:
            raise UserError("ProgressReward needs Gymnasium. Run `pip install gymnasium`.")
        if not isinstance(env, gym.Env):
            raise UserError(
                f"env is a {type(env).__name__}, not a gymnasium.Env. For a vector of "
                "environments, wrap each one."
            )
        if not 0 <= gamma <= 1:
            raise UserError(f"gamma is {gamma}. Give the learner's discount, from 0 to 1.")
        if not isfinite(scale) or scale < 0:
            raise UserError(f"scale is {scale}. Give a finite number, 0 or more.")
        if frames is None and env.render_mode != "rgb_array":
            raise UserError(
                f"the environment's render_mode is {env.render_mode!r}. Make it with "
                "render_mode='rgb_array', or give frames= to take images from the observation."
            )
        self._judge = judge if isinstance(judge, Judge) else load_judge(judge)
        if not self._judge.is_potential:
            raise UserError(
                f"the judge's kind is {self._judge.kind}, whose progress depends on the whole "
                "episode so far and so is not a potential. Give a PRM."
            )
        self._fps = fps or env.metadata.get("render_fps") or 0
        if self._judge.memory_limits and not 0 < self._fps < inf:
            raise UserError(
                "this judge has a memory, which needs the steps in a second. Give fps=."
            )
        # The arguments are not recorded in `spec`, which would copy the judge along with itself.
        super().__init__(env)
        self._instruction, self._goal, self._frames = instruction, goal, frames
        self._gamma, self._scale, self._zero_at_termination = gamma, scale, zero_at_termination
        self._start: Episode | None = None  # the context of Φ, fixed until the next reset
        self._progress = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._start = None
        observation, info = self.env.reset(seed=seed, options=options)
        instruction, goal = (
            given(observation, info) if callable(given) else given
            for given in (self._instruction, self._goal)
        )
        if not isinstance(instruction, str) or not instruction.strip():
            raise UserError(f"the instruction is {instruction!r}. Give the task in words.")
        images = {camera: [image] for camera, image in self._look(observation).items()}
        start = Episode.from_arrays(images, instruction, goal=goal)  # copies a reused buffer
        self._rollout = LiveRollout(self._judge, instruction, self._fps)
        self._progress, self._start = float(self._rollout.read(start).progress[0]), start
        return observation, info | {"progress": self._progress}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._start is None:
            raise gym.error.ResetNeeded(
                "Call reset() first: progress is measured from an episode's first frame. A wrapper "
                "that resets by itself, such as Autoreset, must go outside ProgressReward."
            )
        observation, reward, terminated, truncated, info = self.env.step(action)
        before = self._progress
        self._progress = self._read_progress(self._start, observation)
        # A truncated episode keeps its Φ, since the learner bootstraps from its last state.
        after = 0.0 if terminated and self._zero_at_termination else self._progress
        shaping = self._scale * (self._gamma * after - before)
        if terminated or truncated:
            self._start = None
        info = info | {"progress": self._progress, "shaping_reward": shaping}
        return observation, float(reward) + shaping, terminated, truncated, info

    def _look(self, observation: Any) -> dict[str, Pixels]:
        seen: Any = self.env.render() if self._frames is None else self._frames(observation)
        by_camera = seen if isinstance(seen, Mapping) else {"main": seen}
        images = {camera: np.asarray(image) for camera, image in by_camera.items()}
        for camera, image in images.items():
            if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
                raise UserError(
                    f"camera {camera!r} gave {image.dtype} {list(image.shape)}. Give frames= a "
                    "function that returns uint8 [height, width, 3] in RGB, or a dict of them."
                )
        return images

    def _read_progress(self, start: Episode, observation: Any) -> float:
        images = self._look(observation)
        first = {camera: start.frames([0], camera)[0] for camera in start.cameras}
        shapes = [{camera: image.shape for camera, image in at.items()} for at in (first, images)]
        if shapes[0] != shapes[1]:
            raise UserError(
                f"the images were {shapes[0]} at reset, and are now {shapes[1]}. Keep the same "
                "cameras and sizes throughout an episode."
            )
        frames = {camera: [images[camera]] for camera in first}
        now = Episode.from_arrays(frames, start.instruction, goal=start.goal)
        return float(self._rollout.read(now).progress[0])
