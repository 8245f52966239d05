"""Which trials make up a dataset, and a worker's job of recording one."""

from collections.abc import Sequence
from itertools import count, islice

import numpy as np

from densejudge.data_prep.simulation.camera import shared_camera
from densejudge.data_prep.simulation.lerobot_writer import Recording
from densejudge.data_prep.simulation.rollout import Actor, Trial, roll_out
from densejudge.data_prep.simulation.rubric import label
from densejudge.data_prep.simulation.tasks import FPS, SCENES_PER_SEED, TASKS


def plan_trials(actors: Sequence[Actor], episodes: int, seed: int) -> list[Trial]:
    """The tasks take turns, and every actor tries each scene before the next is laid out."""
    trials = (
        Trial(TASKS[scene % len(TASKS)], seed * SCENES_PER_SEED + scene, actor)
        for scene in count()
        for actor in actors
    )
    return list(islice(trials, episodes))


def record(trial: Trial) -> Recording:
    rollout = roll_out(trial)
    camera = shared_camera(trial.task.scene)
    frames = np.array([camera.render(pose) for pose in rollout.poses])
    return Recording.of(
        trial.task.instruction,
        frames,
        FPS,
        columns={
            "observation.state": rollout.joints,
            "action": rollout.actions,
            "progress": rollout.progress,
        },
        labels=label(trial, rollout),
    )
