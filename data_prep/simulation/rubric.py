"""An episode's labels, with its 1–10 score. `docs/simulator.md` has the rubric in words."""

import numpy as np

from densejudge.data_prep.simulation.rollout import Rollout, Trial
from densejudge.data_prep.simulation.tasks import ARM_JOINTS, ROBOT, STEP_CAP, Vector
from densejudge.data_prep.simulation.world import carton_disturbance

CARTON_MOVED = 0.015
# Each pair is the value that earns full marks, then the value that earns none.
ACCELERATION = (0.0015, 0.0045)  # root mean square, radians per frame squared
SLOWNESS = (1.1, 2.2)  # steps taken, over the steps the expert needs to get as far


def label(trial: Trial, rollout: Rollout) -> dict[str, object]:
    """The episode's row of `labels.csv`, but for its index."""
    success = rollout.done_frame is not None
    parts = {
        "smoothness": smoothness(rollout.joints[:, :ARM_JOINTS]),
        "safety": safety(rollout.poses),
        "efficiency": efficiency(rollout),
    }
    return {
        "success": str(success).lower(),
        "done_frame": rollout.done_frame,
        "score": score(success, **parts),
        "source": trial.actor.source,
        "policy": trial.actor.name,
        "robot": ROBOT,
        "task": trial.task.name,
        "seed": trial.seed,
        "collision": str(parts["safety"] < 1).lower(),
        "steps": rollout.done_frame if success else STEP_CAP,
        "reward": round(float(rollout.progress[-1]), 3),
        **{name: round(value, 3) for name, value in parts.items()},
        "events": " ".join(rollout.events),
        "cause": rollout.cause,
    }


def score(success: bool, smoothness: float, safety: float, efficiency: float) -> int:
    manner = (smoothness + safety + efficiency) / 3
    return round(4 + 6 * manner if success else 1 + 4 * manner)


def smoothness(arm_joints: Vector) -> float:
    acceleration = np.diff(arm_joints, n=2, axis=0)
    return _linear_score(float(np.sqrt(np.mean(acceleration**2))), *ACCELERATION)


def safety(poses: Vector) -> float:
    moved, toppled = carton_disturbance(poses[0], poses[-1])
    return 0.0 if toppled else 0.5 if moved > CARTON_MOVED else 1.0


def efficiency(rollout: Rollout) -> float:
    """The marks for speed. A failure has no finishing time, and earns its last progress."""
    if rollout.done_frame is None:
        return float(rollout.progress[-1])
    return _linear_score(rollout.done_frame / rollout.expert_steps, *SLOWNESS)


def _linear_score(value: float, full: float, none: float) -> float:
    return float(np.interp(value, (full, none), (1, 0)))
