"""The robots, frame rates and motions that a grader was trained on.

Its inputs are scaled by these, and `familiarity.py` compares new episodes with them.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import (
    MOTION_FEATURES,
    JointSettings,
    arm_angles,
    kinematic_features,
    statistics,
)

_MAX_DEVIATIONS = 4.0


class Domain(BaseModel):
    fps: float  # joints are resampled to this rate
    frame_rates: list[float]
    robots: list[str]
    joint_counts: list[int]  # empty if no training episode had joints
    joint_columns: list[str]
    lowest: list[float]  # of the paper's three statistics
    highest: list[float]
    feature_means: list[float]
    feature_deviations: list[float]

    def standardised(self, angles: FloatArray) -> FloatArray:
        scores = (kinematic_features(angles) - self.feature_means) / self.feature_deviations
        if angles.shape[1] not in self.joint_counts:
            scores[MOTION_FEATURES:] = 0  # another arm's pose means nothing here
        return scores.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)


def measure_domain(
    episodes: Sequence[Episode], settings: JointSettings, parent: Domain | None = None
) -> Domain:
    """A parent's rate and scaling are kept, since its weights depend on them."""
    scaled_before = parent is not None and bool(parent.joint_counts)
    fps = parent.fps if parent else float(np.median([episode.fps for episode in episodes]))
    motions = [m for episode in episodes if (m := arm_angles(episode, settings, fps)) is not None]
    extremes = [list(statistics(motion)) for motion in motions]
    means, deviations = [], []
    if parent and scaled_before:
        extremes += [parent.lowest, parent.highest]
        means, deviations = parent.feature_means, parent.feature_deviations
    elif motions:
        features = np.array([kinematic_features(motion) for motion in motions])
        # The floor keeps a joint that never moved in training from being magnified later.
        means, deviations = features.mean(0).tolist(), features.std(0).clip(min=0.01).tolist()
    robots = {episode.labels.robot for episode in episodes if episode.labels.robot}
    columns = {column for episode in episodes if (column := joint_column(episode))}
    return Domain(
        fps=fps,
        frame_rates=sorted(
            {round(e.fps, 1) for e in episodes}.union(parent.frame_rates if parent else ())
        ),
        robots=sorted(robots.union(parent.robots if parent else ())),
        joint_counts=sorted(
            {m.shape[1] for m in motions}.union(parent.joint_counts if parent else ())
        ),
        joint_columns=sorted(columns.union(parent.joint_columns if parent else ())),
        lowest=np.min(extremes, axis=0).tolist() if extremes else [],
        highest=np.max(extremes, axis=0).tolist() if extremes else [],
        feature_means=means,
        feature_deviations=deviations,
    )


def joint_column(episode: Episode) -> str | None:
    return None if episode.origin.joints is None else episode.origin.joints.column
