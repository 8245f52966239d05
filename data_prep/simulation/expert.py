"""A scripted expert, and true progress measured by how long it would take to finish.

The expert has no memory, and its paths are funnels, not waypoints. So the time it needs changes
smoothly with the state, and only with the state.
"""

import numpy as np

from densejudge.data_prep.simulation.tasks import (
    OPEN_GAP,
    State,
    Task,
    Vector,
    distance_to_success,
    length,
)
from densejudge.data_prep.simulation.world import HAND_PER_STEP, shared_world

OPEN, CLOSE = -1.0, 1.0
LOOK_AHEAD_STEPS = 160
GRIP_DEPTH = np.array([0, 0, 0.012])  # the fingertips pass the item's centre by this much
HOVER_HEIGHT = {"mats": 0.075, "drawer": 0.105}
CARRY_HEIGHT = 0.07
RETREAT_HEIGHT = 0.085
DRAWER_SPEED = 0.38


def expert_action(task: Task, state: State) -> Vector:
    if is_delivered(task, state):
        return _retreat(state)
    if not is_between_fingers(task, state):
        return _approach(task, state)
    to_grip = state.item - GRIP_DEPTH - state.hand
    if not is_gripping(task, state):
        return _move(to_grip, CLOSE)
    to_goal = state.goal - state.item
    if task.scene == "drawer":
        stay_on_handle = _move(to_grip * (1, 0, 1), 0, speed=0.2)
        return _move(to_goal * (0, 1, 0), CLOSE, speed=DRAWER_SPEED) + stay_on_handle
    to_goal[2] += min(CARRY_HEIGHT, max(0.0, length(to_goal[:2]) - 0.015))
    to_goal[2] = 2 * to_goal[2] - 0.004
    return _move(to_goal, CLOSE)


def is_delivered(task: Task, state: State) -> bool:
    """Whether the expert is done. This is stricter than success, so no ending is borderline."""
    to_goal = state.goal - state.item
    if task.scene == "drawer":
        return bool(abs(to_goal[1]) < 0.005)
    # Fingers that reach below the block meet the table first.
    lowered = to_goal[2] > -0.005 or state.hand[2] < 0.012
    return length(to_goal[:2]) < 0.035 and bool(lowered)


def is_between_fingers(task: Task, state: State) -> bool:
    x, y, z = state.hand - state.item
    # Open fingers first go a little deeper than closing ones need to be.
    depth = min(task.item_width / 2 - 0.004, 0.002 + 0.4 * (OPEN_GAP - state.gap))
    along = 0.045 if task.scene == "drawer" else 0.035
    across = (state.gap - task.item_width) / 2 + 0.008
    closed_on_nothing = state.gap < task.item_width - 0.006
    return bool(abs(x) < along and abs(y) < across and z < depth and not closed_on_nothing)


def is_gripping(task: Task, state: State) -> bool:
    # A block that is gripped by its corners keeps the fingers wider apart.
    return is_between_fingers(task, state) and state.gap < task.item_width * 1.45


def _approach(task: Task, state: State) -> Vector:
    to_item = state.item - GRIP_DEPTH - state.hand
    off_centre = max(0.0, length(to_item[:2]) - 0.008)
    room_to_open = min(task.item_width / 2 + 0.022, 2 * max(0.0, OPEN_GAP - 0.01 - state.gap))
    to_item[2] += min(HOVER_HEIGHT[task.scene], 1.6 * off_centre + room_to_open)
    # A hand that is too low rises before it moves sideways, or it would sweep the item away.
    to_item[:2] *= min(1.0, max(0.0, 1 - to_item[2] / 0.03))
    # For the same reason, fingers that closed on nothing stay closed until they are clear.
    not_clear = state.gap < task.item_width - 0.006 and to_item[2] > 0.01
    return _move(to_item, CLOSE if not_clear else OPEN)


def _retreat(state: State) -> Vector:
    rise = max(0.0, state.item[2] + RETREAT_HEIGHT - state.hand[2])
    return _move(np.array([0, 0, rise if state.gap > OPEN_GAP - 0.02 else 0]), OPEN)


def _move(offset: Vector, grip: float, speed: float = 1.0) -> Vector:
    velocity = 0.5 * offset / HAND_PER_STEP
    return np.array([*velocity * min(1.0, speed / (length(velocity) + 1e-9)), grip])


def steps_to_finish(task: Task, pose: Vector) -> float:
    """The steps the expert needs from rest in this pose; infinite if it cannot finish.

    The last step counts in part, so that nearby poses do not differ by a whole one. The carton is
    left out: it bears on the quality of an episode, not on how far along the task is.
    """
    world = shared_world(task.scene, with_carton=False)
    world.set_pose(pose)
    state = world.state(task)
    before = distance_to_success(task, state)
    if before <= 0:
        return 0.0
    for step in range(LOOK_AHEAD_STEPS):
        world.step(expert_action(task, state))
        state = world.state(task)
        after = distance_to_success(task, state)
        if after <= 0:
            return step + before / (before - after)
        before = after
    return np.inf


def true_progress(task: Task, poses: Vector) -> Vector:
    """1 − steps needed now / steps needed at the start, within [0, 1], for each pose."""
    steps = np.array([steps_to_finish(task, pose) for pose in poses])
    return np.clip(1 - steps / steps[0], 0, 1)
