"""The robot, its four tasks, and the few numbers that describe the state of any of them.

Every task is the same problem: take hold of an item (a block, or a drawer's handle) and bring it
to a goal. The two tasks of a scene start alike and differ only in the goal. Lengths are metres.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
SceneName = Literal["drawer", "mats", "buttons", "sponge", "pot"]

ROBOT = "sawyer-simulated"
ARM_JOINTS = 7
JOINT_NAMES = [*(f"right_j{index}" for index in range(ARM_JOINTS)), "gripper_command"]
ACTION_NAMES = ["velocity_x", "velocity_y", "velocity_z", "gripper_effort"]
IMAGE_SIZE = 256
FPS = 10
STEP_CAP = 150
# Each --seed owns a block of scene seeds, so two datasets cannot share a scene.
SCENES_PER_SEED = 100_000
LARGEST_SEED = 2**32 - 1

OPEN_GAP = 0.088
CLOSED_GAP = 0.008
GAP_PER_STEP = 0.016

BLOCK_WIDTH = 0.048
MAT_RADIUS = 0.065
BLUE_MAT = (0.0, 0.49, BLOCK_WIDTH / 2)
YELLOW_MAT = (0.0, 0.81, BLOCK_WIDTH / 2)

HANDLE_WIDTH = 0.022
DRAWER_TRAVEL = 0.16
HANDLE_CLOSED = (0.0, 0.70, 0.09)
HANDLE_OPEN = (0.0, HANDLE_CLOSED[1] - DRAWER_TRAVEL, 0.09)


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    scene: SceneName
    goal: tuple[float, float, float]

    @property
    def item_width(self) -> float:
        return HANDLE_WIDTH if self.scene == "drawer" else BLOCK_WIDTH

    @property
    def opposite(self) -> "Task":
        """The other task of the same scene."""
        return next(task for task in TASKS if task.scene == self.scene and task != self)


TASKS = (
    Task("drawer-open", "Open the drawer.", "drawer", HANDLE_OPEN),
    Task("drawer-close", "Close the drawer.", "drawer", HANDLE_CLOSED),
    Task("block-to-blue", "Put the red block on the blue mat.", "mats", BLUE_MAT),
    Task("block-to-yellow", "Put the red block on the yellow mat.", "mats", YELLOW_MAT),
)


@dataclass(frozen=True)
class State:
    """Where things are, in truth or as an actor believes."""

    hand: Vector  # between the fingertips
    gap: float  # between the fingers
    item: Vector
    goal: Vector


def length(vector: Vector) -> float:
    return float(np.sqrt(vector @ vector))


def distance_left(state: State) -> float:
    return length((state.goal - state.item)[:2])


def free_gap(gap: float, grip: float) -> float:
    """The gap after one more step of this grip, were there nothing between the fingers."""
    return min(OPEN_GAP, max(CLOSED_GAP, gap - GAP_PER_STEP * grip))


def distance_to_success(task: Task, state: State) -> float:
    """How far the state is from counting as done. Zero or less is success."""
    to_goal = state.goal - state.item
    if task.scene == "drawer":
        return abs(float(to_goal[1])) - 0.012
    off_mat = length(to_goal[:2]) - (MAT_RADIUS - 0.015)
    in_the_air = -float(to_goal[2]) - 0.006
    still_held = min(BLOCK_WIDTH + 0.025 - state.gap, 0.04 - length(state.item - state.hand))
    return max(off_mat, in_the_air, still_held)
