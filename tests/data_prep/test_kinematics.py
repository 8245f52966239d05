from dataclasses import replace

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.kinematics import (
    MOTION_FEATURES,
    POSE_JOINTS,
    JointSettings,
    arm_angles,
    kinematic_features,
    statistics,
)
from tests.support.datasets import numbered_frames, write_lerobot
from tests.support.episodes import make_episode

SWING = np.stack([np.linspace(2.5, 4, 31), np.sin(np.arange(31) / 5)], axis=1)


def angles_of(joints, names=(), fps=30.0, **settings):
    episode = replace(make_episode(length=len(joints), joints=joints), joint_names=names, fps=fps)
    return arm_angles(episode, JointSettings(**settings), 30.0)


def test_the_three_statistics_match_values_worked_by_hand():
    # Velocities 1, 2, 3, 4 and 0, -2, 0, -2; accelerations 1, 1, 1 and -2, 2, -2.
    angles = np.array([[0, 0], [1, 0], [3, -2], [6, -2], [10, -4]], float)
    assert statistics(angles) == pytest.approx((5 / 4, 32 / 9, 14 / 8))


@pytest.mark.parametrize(
    ("joints", "options"),
    [
        (np.degrees(SWING), {}),
        ((SWING + np.pi) % (2 * np.pi) - np.pi, {}),
        ((np.degrees(SWING) + 180) % 360 - 180, {}),
        (np.c_[SWING, np.arange(31) > 9], {}),
        (np.c_[SWING, np.ones(31)], {}),
        (np.c_[np.arange(31) * 9, SWING], {"names": ("left_gripper.pos", "a", "b")}),
        (np.c_[SWING, np.arange(31) * 9], {"gripper_channels": [2]}),
        (SWING.repeat(2, axis=0)[:-1], {"fps": 60.0}),
    ],
    ids=[
        "degrees",
        "wrapped",
        "wrapped degrees",
        "on-off",
        "never shut",
        "named",
        "listed",
        "twice the rate",
    ],
)
def test_one_motion_reads_the_same_however_it_was_logged(joints, options):
    assert angles_of(joints, **options) == pytest.approx(SWING, abs=1e-5)


def test_small_angles_can_be_declared_as_degrees():
    assert angles_of(SWING, joint_units="degrees") == pytest.approx(np.radians(SWING), abs=1e-6)


def test_real_logs_in_radians_and_in_degrees_come_to_one_scale(real_data):
    cr5, piper = (read_episodes(real_data / name)[0] for name in ("cr5-banana", "piper-pen"))
    motions = [arm_angles(episode, JointSettings(), 10) for episode in (cr5, piper)]
    assert [motion.shape[1] for motion in motions] == [6, 6]
    assert 0.05 < statistics(motions[0])[0] / statistics(motions[1])[0] < 20


def test_nan_is_named_with_its_row():
    joints = SWING.copy()
    joints[17, 1] = np.nan
    with pytest.raises(UserError, match="episode 0 has NaN in its joints at row 17"):
        angles_of(joints)


def test_features_are_finite_for_an_arm_at_rest_and_absent_for_too_few_steps():
    features = kinematic_features(angles_of(np.zeros((5, 20))))
    assert np.isfinite(features).sum() == MOTION_FEATURES + 2 * POSE_JOINTS
    assert angles_of(SWING[:4]) is None


def test_units_and_grippers_are_decided_for_the_dataset_not_for_an_episode_or_a_cut(tmp_path):
    wide, slight = np.degrees(SWING), np.degrees(SWING - SWING[0]) / 100
    logs = [np.c_[wide, np.linspace(0, 1, 31)], np.c_[slight, np.zeros(31)]]
    made = [{"frames": numbered_frames(31), "task": "t", "observation.state": log} for log in logs]
    cut = read_episodes(write_lerobot(tmp_path, made))[1].select(range(9))
    assert arm_angles(cut, JointSettings(), 10) == pytest.approx(np.radians(logs[1][:9]), abs=1e-6)
