"""Why an episode failed, from the scene's true states. What the actor believed plays no part."""

from collections.abc import Sequence

import numpy as np

from densejudge.data_prep.simulation.expert import is_gripping
from densejudge.data_prep.simulation.tasks import State, Task, distance_left, length

_NEAR = 0.08  # metres from the hand to the item
_MOVED = 0.01  # metres that the item travels while it is held
_ROLLED_BACK = 0.02  # metres
_WRONG_WAY = 0.03  # metres


def failure_cause(task: Task, states: Sequence[State], grips: Sequence[float]) -> str:
    """The last thing that went wrong: a robot that drops a block and tries again has recovered."""
    left = np.array([distance_left(state) for state in states])
    held = [at for at, state in enumerate(states) if _is_held(task, state, states[0])]
    if not held:
        came_near = any(length(state.item - state.hand) < _NEAR for state in states)
        return "missed the grasp" if came_near else "never reached"
    if left[-1] > left[0] + _WRONG_WAY and left.min() > left[0] - _WRONG_WAY:
        return "wrong place"
    if task.scene == "drawer" and left[-1] > left.min() + _ROLLED_BACK:
        return "undone"
    if held[-1] == len(states) - 1:
        return "stalled"
    was_closing = grips[held[-1]] > 0
    return "dropped" if task.scene == "mats" and was_closing else "stopped short"


def _is_held(task: Task, state: State, start: State) -> bool:
    return is_gripping(task, state) and length(state.item - start.item) > _MOVED
