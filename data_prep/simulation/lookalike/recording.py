"""Which trials make up a lookalike dataset, and a worker's job of recording one."""

from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from densejudge.data_prep.episodes.episode import stages_of
from densejudge.data_prep.simulation.camera import shared_camera
from densejudge.data_prep.simulation.expert import CLOSE
from densejudge.data_prep.simulation.lerobot_writer import Recording
from densejudge.data_prep.simulation.lookalike.actors import ACTORS, Actor, plan, targets
from densejudge.data_prep.simulation.lookalike.tasks import REPETITIONS, TASKS, RepeatedTask
from densejudge.data_prep.simulation.tasks import ARM_JOINTS, FPS, ROBOT, SCENES_PER_SEED, Vector
from densejudge.data_prep.simulation.world import HAND_PER_STEP, ITEM, shared_world
from densejudge.data_prep.tables.stages import write_stages

_STEPS_PER_FRAME = 2  # these episodes are long, and rendering is most of the work
_PROP_RANGE = ((0.0, 0.62), (0.06, 0.68))
_WAVER = 0.0012  # metres
_DONE = 0.985


@dataclass(frozen=True)
class Trial:
    task: RepeatedTask
    seed: int
    actor: Actor


@dataclass(frozen=True)
class Rollout:
    """One row for each recorded frame."""

    poses: Vector
    actions: Vector
    progress: Vector


def plan_trials(episodes: int, seed: int) -> list[Trial]:
    trials = (
        Trial(TASKS[scene % len(TASKS)], seed * SCENES_PER_SEED + scene, actor)
        for scene in count()
        for actor in ACTORS
    )
    return list(islice(trials, episodes))


def roll_out(trial: Trial) -> Rollout:
    task, world = trial.task, shared_world(trial.task.scene, with_carton=False)
    prop = np.array([*np.random.default_rng(trial.seed).uniform(*_PROP_RANGE), 0])
    world.reset_with_prop(prop, prop + task.start)
    random = np.random.default_rng([trial.seed, *trial.actor.name.encode()])
    movements = plan(task, trial.actor, random)

    poses, hands, actions, waver = [], [], [], np.zeros(3)
    for target in targets(task.start, movements, random):
        poses.append(world.pose())
        hands.append(world.hand() - prop)
        waver = 0.9 * waver + random.normal(0, _WAVER / 2, 3)
        velocity = (prop + target + waver - world.target()) / HAND_PER_STEP
        actions.append(np.array([*velocity, CLOSE]))
        world.step(actions[-1])
    done = task.repetitions_done(np.array(hands), np.array(poses)[:, ITEM + 2 :])
    progress = np.where(done / REPETITIONS > _DONE, 1, done / REPETITIONS).clip(0, 1)
    return Rollout(*(np.array(rows)[::_STEPS_PER_FRAME] for rows in (poses, actions, progress)))


def record(trial: Trial) -> Recording:
    rollout, task = roll_out(trial), trial.task
    camera, progress = shared_camera(task.scene, with_carton=False), rollout.progress
    success = bool(progress[-1] == 1)
    cause = "undone" if progress.max() - progress[-1] > 0.9 / REPETITIONS else "stopped short"
    repetition = np.minimum(REPETITIONS * progress + 0.03, REPETITIONS - 1).astype(int) + 1
    return Recording.of(
        task.instruction,
        np.array([camera.render(pose) for pose in rollout.poses]),
        FPS // _STEPS_PER_FRAME,
        columns={
            "observation.state": np.pad(rollout.poses[:, :ARM_JOINTS], ((0, 0), (0, 1))),
            "action": rollout.actions,
            "progress": progress,
        },
        labels={
            "success": str(success).lower(),
            "done_frame": int(np.flatnonzero(progress < 1)[-1]) + 1 if success else None,
            "cause": None if success else cause,
            "source": "policy",
            "policy": trial.actor.name,
            "robot": ROBOT,
            "task": task.name,
            "seed": trial.seed,
            "reward": round(float(progress[-1]), 3),
            "stages": write_stages(stages_of(f"{task.stage} {n}" for n in repetition)),
        },
    )
