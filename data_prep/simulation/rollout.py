"""Run one actor in one scene, with any slip that the scene has, until the recording stops."""

from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.simulation.causes import failure_cause
from densejudge.data_prep.simulation.expert import (
    OPEN,
    is_gripping,
    steps_to_finish,
    true_progress,
)
from densejudge.data_prep.simulation.operators import Operator
from densejudge.data_prep.simulation.perception import Perception
from densejudge.data_prep.simulation.policies import Policy
from densejudge.data_prep.simulation.tasks import (
    ARM_JOINTS,
    CLOSED_GAP,
    OPEN_GAP,
    STEP_CAP,
    State,
    Task,
    Vector,
    distance_left,
    distance_to_success,
    free_gap,
    length,
)
from densejudge.data_prep.simulation.world import World, shared_world

Actor = Operator | Policy

SLIP_CHANCE = {"mats": 0.33, "drawer": 0.18}
SLIP_STEPS = {"mats": 4, "drawer": 11}
SLIPS_WITH_SHARE_LEFT = {"mats": (0.72, 0.92), "drawer": (0.35, 0.65)}
AT_REST = 0.012


@dataclass(frozen=True)
class Trial:
    task: Task
    seed: int
    actor: Actor


@dataclass(frozen=True)
class Rollout:
    """Row t holds what frame t shows, and the action taken on seeing it."""

    poses: Vector  # every coordinate of the scene
    joints: Vector
    actions: Vector
    progress: Vector
    done_frame: int | None  # from here to the end, the task is done
    expert_steps: float
    events: list[str]
    cause: str | None  # of a failure


def roll_out(trial: Trial) -> Rollout:
    task, actor = trial.task, trial.actor
    world = shared_world(task.scene, with_carton=True)
    world.reset(trial.seed)
    random = np.random.default_rng([trial.seed, *actor.name.encode()])
    perception = Perception(task, actor.error_rates, world.carton(), random)
    controller = actor.start(task, random)
    slip = Slip(task, trial.seed, world)
    tail = int(random.integers(18, 27))

    poses: list[Vector] = []
    actions: list[Vector] = []
    truths: list[State] = []
    beliefs: list[State] = []
    grip = OPEN
    while len(poses) < STEP_CAP and not _is_over(task, beliefs, tail):
        truths.append(world.state(task))
        beliefs.append(perception.observe(truths[-1], grip))
        poses.append(world.pose())
        actions.append(controller.act(beliefs[-1]))
        grip = actions[-1][3]
        world.step(slip.apply(truths[-1], actions[-1]))

    unfinished = max(
        frame for frame, truth in enumerate(truths) if distance_to_success(task, truth) > 0
    )
    failed = unfinished + 1 == len(poses)
    return Rollout(
        poses=np.array(poses),
        joints=np.column_stack([np.array(poses)[:, :ARM_JOINTS], _commanded_opening(actions)]),
        actions=np.array(actions),
        progress=true_progress(task, np.array(poses)),
        done_frame=None if failed else unfinished + 1,
        expert_steps=steps_to_finish(task, poses[0]),
        events=sorted({*perception.events, *controller.events, *slip.events}),
        cause=failure_cause(task, truths, [a[3] for a in actions]) if failed else None,
    )


def _is_over(task: Task, beliefs: list[State], tail: int) -> bool:
    """The recording stops a while after the actor halts or thinks it has finished.

    The rule cannot see the true outcome, so a failure need be no longer than a success.
    """
    if len(beliefs) < tail:
        return False
    halted = all(length(belief.hand - beliefs[-1].hand) < AT_REST for belief in beliefs[-tail:])
    return halted or all(distance_to_success(task, b) <= 0 for b in beliefs[-tail:])


def _commanded_opening(actions: list[Vector]) -> Vector:
    """The commanded opening, from 0 to 1. The real gap would tell whether anything is held."""
    gaps = [OPEN_GAP]
    for action in actions[:-1]:
        gaps.append(free_gap(gaps[-1], action[3]))
    return (np.array(gaps) - CLOSED_GAP) / (OPEN_GAP - CLOSED_GAP)


class Slip:
    """The item slips from the fingers on its way: the block drops, or the drawer rolls back.

    It belongs to the scene's seed, so it is the same for every actor.
    """

    def __init__(self, task: Task, seed: int, world: World) -> None:
        random = np.random.default_rng([seed, *b"mishap"])  # other bytes would change the sample
        self.events: list[str] = []
        self._task, self._world = task, world
        self._slipping = SLIP_STEPS[task.scene] if random.random() < SLIP_CHANCE[task.scene] else 0
        distance = distance_left(world.state(task))
        self._due_at = distance * random.uniform(*SLIPS_WITH_SHARE_LEFT[task.scene])
        self._roll_speed = random.uniform(0.25, 0.45)

    def apply(self, state: State, action: Vector) -> Vector:
        if not self._slipping:
            return action
        if not self.events:
            if distance_left(state) > self._due_at or not is_gripping(self._task, state):
                return action
            self.events.append("slipped")
        self._slipping -= 1
        if self._task.scene == "mats":
            return np.array([*action[:3], OPEN])
        if state.hand[2] < state.item[2] + 0.014:
            return np.array([0, 0, 0.8, action[3]])  # the fingers ride up over the handle
        self._world.roll_drawer(self._roll_speed * np.sign(state.item[1] - state.goal[1]))
        return action
