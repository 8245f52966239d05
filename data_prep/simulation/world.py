"""One scene in motion: set it up from a seed, step it, and read its state."""

from functools import cache

import mujoco
import numpy as np

from densejudge.data_prep.simulation.scenes import CARTON_HALF_SIZE, build_model
from densejudge.data_prep.simulation.tasks import (
    ARM_JOINTS,
    BLOCK_WIDTH,
    DRAWER_TRAVEL,
    OPEN_GAP,
    SceneName,
    State,
    Task,
    Vector,
    length,
)

ITEM = 9  # the item's first coordinate, after the arm's and the two fingers'
PHYSICS_STEPS = 5
HAND_PER_STEP = 0.008
ELBOW_UP = (1.94, -0.55, -1.18, 1.58, 1.04, 1.23, 2.3)
FINGER_LENGTH = np.array([0, 0, 0.045])
REACH = (np.array([-0.2, 0.4, 0.008]), np.array([0.2, 0.9, 0.28]))
# The target may lead a blocked hand by this much, which bounds how hard the arm pushes.
MAX_LEAD = 0.015


class World:
    """An action is the hand's velocity in x, y and z and the grip (1 closes), each in [-1, 1]."""

    def __init__(self, scene: SceneName, with_carton: bool) -> None:
        self.scene = scene
        self.model = build_model(scene, with_carton)
        self.data = mujoco.MjData(self.model)
        self._with_carton = with_carton
        self._wrist = self.data.body("hand").xpos
        self._item = self.data.site("item").xpos
        self._home = self._unfold_arm()

    def reset(self, seed: int) -> None:
        """Lay the scene out. The task plays no part, so a start frame cannot give it away."""
        random = np.random.default_rng(seed)
        self.set_pose(self._home)
        if self.scene == "drawer":
            hand = random.uniform((-0.08, 0.51, 0.19), (0.06, 0.68, 0.235))
            carton = random.uniform((-0.115, 0.46), (-0.095, 0.56))
            item = [-DRAWER_TRAVEL * random.uniform(0.44, 0.56)]
        else:
            hand = random.uniform((-0.02, 0.54, 0.17), (0.12, 0.76, 0.22))
            carton = random.uniform((-0.025, 0.6), (0, 0.7))
            x, y, turn = random.uniform((0.06, 0.62, -0.15), (0.13, 0.68, 0.15))
            item = [x, y, BLOCK_WIDTH / 2, np.cos(turn / 2), 0, 0, np.sin(turn / 2)]
        self._glide_to(hand, steps=10)
        pose = self.data.qpos.copy()
        pose[ITEM : ITEM + len(item)] = item
        if self._with_carton:
            pose[-7:] = [*carton, CARTON_HALF_SIZE[2], 1, 0, 0, 0]
        self.set_pose(pose)

    def reset_with_prop(self, prop: Vector, hand: Vector) -> None:
        """Lay out a scene of the lookalike suite, with the fingers closed."""
        pose = self._home.copy()
        pose[ITEM : ITEM + 2] = prop[:2]
        self.set_pose(pose)
        self._glide_to(hand, steps=30)
        for _ in range(10):
            self.step(np.array([0, 0, 0, 1.0]))

    def set_pose(self, pose: Vector) -> None:
        """Put everything at rest in this pose, with no memory of how it got there."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = pose[: self.model.nq]
        mujoco.mj_kinematics(self.model, self.data)
        self.data.mocap_pos[0] = self._wrist
        self.data.mocap_quat[0] = (1, 0, 1, 0)

    def step(self, action: Vector) -> None:
        target = self.data.mocap_pos[0]
        lead = (target + HAND_PER_STEP * action[:3] - self._wrist).clip(-MAX_LEAD, MAX_LEAD)
        target[:] = (self._wrist + lead - FINGER_LENGTH).clip(*REACH) + FINGER_LENGTH
        self.data.ctrl = (action[3], -action[3])
        mujoco.mj_step(self.model, self.data, PHYSICS_STEPS)
        mujoco.mj_kinematics(self.model, self.data)

    def roll_drawer(self, speed: float) -> None:
        self.data.qvel[ITEM] = speed

    def state(self, task: Task) -> State:
        right, left = self.data.qpos[ARM_JOINTS:ITEM]
        return State(
            hand=self.hand(),
            gap=float(OPEN_GAP - right + left),
            item=self._item.copy(),
            goal=np.array(task.goal),
        )

    def hand(self) -> Vector:
        return self._wrist - FINGER_LENGTH

    def target(self) -> Vector:
        """Where the hand is being led."""
        return self.data.mocap_pos[0] - FINGER_LENGTH

    def pose(self) -> Vector:
        return self.data.qpos.copy()

    def carton(self) -> Vector:
        return self.data.body("carton").xpos.copy()

    def _unfold_arm(self) -> Vector:
        self.data.qpos[:ARM_JOINTS] = ELBOW_UP
        self.set_pose(self.pose())
        self._glide_to(np.array([0, 0.6, 0.22]), steps=60)
        return self.pose()

    def _glide_to(self, hand: Vector, steps: int) -> None:
        self.data.ctrl = (-1, 1)
        path = np.linspace(self.data.mocap_pos[0], hand + FINGER_LENGTH, steps)
        for target in [*path, *[path[-1]] * 3]:
            self.data.mocap_pos[0] = target
            mujoco.mj_step(self.model, self.data, PHYSICS_STEPS)


@cache
def shared_world(scene: SceneName, with_carton: bool) -> World:
    """A model takes a moment to compile, so a process keeps one of each."""
    return World(scene, with_carton)


def carton_disturbance(first_pose: Vector, last_pose: Vector) -> tuple[float, bool]:
    """How far the carton moved, and whether it lies on its side."""
    _, x, y, _ = last_pose[-4:]
    upright = 1 - 2 * (x * x + y * y)
    return length(last_pose[-7:-5] - first_pose[-7:-5]), bool(upright < 0.7)
