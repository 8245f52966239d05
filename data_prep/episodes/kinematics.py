"""Features of how the arm moved, from joint logs in any units and at any rate."""

from typing import Literal, NamedTuple

import numpy as np

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.episode import Episode, FloatArray, JointLog
from densejudge.errors import UserError
from densejudge.settings import Settings

MIN_STEPS = 5  # jerk needs four positions, and its spread one more
POSE_JOINTS = 16  # two arms of up to eight joints
MOTION_FEATURES = 24
SHAKE_AND_LENGTH = (1, 3)  # the motion features for acceleration variance and for duration

_GRIPPER_WORDS = frozenset({"gripper", "grip", "finger", "fingers", "jaw", "claw"})
_LARGEST_RADIANS = 4 * np.pi
_BANDS = 5
_TINY = 1e-12


class JointSettings(Settings):
    joint_units: Literal["auto", "radians", "degrees"] = "auto"
    """`auto` takes a dataset in which most arm joints go beyond 4π as degrees."""
    gripper_channels: list[int] = []
    """Channels to leave out, from 0. By default those named as grippers, or a last of 0s and 1s."""


class Statistics(NamedTuple):
    """The three kinematic statistics of the Eval-Actions paper, over unit time steps."""

    velocity_variance: float  # U_v: of the joint that varies most
    acceleration_variance: float  # U_a
    mean_speed: float  # μ_v


def first_nan_row(episode: Episode) -> int | None:
    """The first row of the joints that is not finite, if there is one."""
    if episode.joints is None:
        return None
    rows = np.flatnonzero(~np.isfinite(episode.joints).all(axis=1))
    return int(rows[0]) if len(rows) else None


def require_finite_joints(episode: Episode) -> None:
    if (row := first_nan_row(episode)) is not None:
        raise UserError(
            f"{episode.origin.path}: episode {episode.id} has NaN in its joints at row {row}. Mend "
            "the log, or choose another column with --joints."
        )


def arm_angles(episode: Episode, settings: JointSettings, fps: float) -> FloatArray | None:
    """[steps, joints] in radians at this rate, unwrapped and without grippers; or None.

    A gripper that snaps shut, or an angle that wraps, would otherwise swamp every statistic.
    """
    if episode.joints is None:
        return None
    require_finite_joints(episode)
    log = _joint_log(episode, episode.joints)
    grippers = _gripper_channels(episode, log, settings)
    angles = np.delete(episode.joints.astype(float), grippers, axis=1)
    if not angles.size:
        return None
    # The median, so that one channel in other units, such as a rail, does not decide for the rest.
    looks_like_degrees = np.median(np.delete(log.peaks, grippers)) > _LARGEST_RADIANS
    if settings.joint_units == "degrees" or (settings.joint_units == "auto" and looks_like_degrees):
        angles = np.radians(angles)
    angles = np.unwrap(angles, axis=0)
    frames = np.arange(len(angles))
    steps = np.arange(0, frames[-1] + 1e-6, episode.fps / fps)
    resampled = np.stack([np.interp(steps, frames, joint) for joint in angles.T], axis=1)
    return resampled if len(steps) >= MIN_STEPS else None


def gripper_movement(episode: Episode, settings: JointSettings) -> FloatArray | None:
    """How far the grippers are from where they began, at each frame, as a share of their peak."""
    if episode.joints is None:
        return None
    log = _joint_log(episode, episode.joints)
    if not (channels := _gripper_channels(episode, log, settings)):
        return None
    moved = episode.joints[:, channels] - episode.joints[0, channels]
    return (moved / (np.array(log.peaks)[channels] + _TINY)).mean(axis=1)


def _joint_log(episode: Episode, joints: FloatArray) -> JointLog:
    log = episode.origin.joints
    return log if log is not None and len(log.peaks) == joints.shape[1] else JointLog.of([joints])


def _gripper_channels(episode: Episode, log: JointLog, settings: JointSettings) -> list[int]:
    channels = len(log.peaks)
    if any(not 0 <= channel < channels for channel in settings.gripper_channels):
        raise UserError(
            f"{episode.origin.path}: gripper_channels is {settings.gripper_channels}, but episode "
            f"{episode.id} has channels 0 to {channels - 1}. Name some of those."
        )
    named = [at for at, name in enumerate(episode.joint_names) if _GRIPPER_WORDS & {*words(name)}]
    # Only an arm's last channel can be a gripper. Another that holds only zeros is a joint at rest.
    ends = [channels - 1, *([channels // 2 - 1] if channels in (14, 16) else [])]
    on_off = [at for at in ends if log.on_off[at]]
    return settings.gripper_channels or named or on_off


def statistics(angles: FloatArray) -> Statistics:
    velocity, acceleration = np.diff(angles, axis=0), np.diff(angles, n=2, axis=0)
    return Statistics(
        float(velocity.var(axis=0).max()),
        float(acceleration.var(axis=0).max()),
        float(np.abs(velocity).mean()),
    )


def kinematic_features(angles: FloatArray) -> FloatArray:
    """MOTION_FEATURES numbers that suit any arm, then its final pose and each joint's travel."""
    pose = np.zeros((2, POSE_JOINTS))
    kept = angles[:, :POSE_JOINTS]
    pose[:, : kept.shape[1]] = kept[-1], np.ptp(kept, axis=0)
    return np.concatenate([_motion_features(angles), pose.ravel()])


def _motion_features(angles: FloatArray) -> FloatArray:
    velocity, acceleration, jerk = (np.diff(angles, n=order, axis=0) for order in (1, 2, 3))
    speed, accel_norm, jerk_norm = (
        np.linalg.norm(x, axis=1) for x in (velocity, acceleration, jerk)
    )
    moving = speed > 0.1 * np.percentile(speed, 90)

    # These span orders of magnitude, so they go in as logarithms. The paper's statistics are first.
    magnitudes = [*statistics(angles), len(angles), speed.sum(), speed.max()]
    magnitudes += [
        _rms(accel_norm),
        np.median(accel_norm),
        accel_norm.max(),
        _rms(jerk_norm),
        np.median(jerk_norm),
    ]
    magnitudes += [_rms(jerk_norm) / (_rms(accel_norm) + _TINY)]

    # A hand's tremor is periodic, while a policy's sampling noise is white.
    power = (np.abs(np.fft.rfft(acceleration, n=max(len(acceleration), 32), axis=0)) ** 2).sum(1)
    magnitudes += [band.sum() / (power.sum() + _TINY) for band in np.array_split(power, _BANDS)]
    energy = (jerk**2).sum() + _TINY
    jerk_autocorrelation = [(jerk[lag:] * jerk[:-lag]).sum() / energy for lag in (1, 2, 3)]

    pauses = [1 - moving.mean(), np.log1p((moving[:-1] & ~moving[1:]).sum())]
    reversals = ((velocity[1:] * velocity[:-1]).sum(axis=1) < 0).mean()
    directness = np.linalg.norm(angles[-1] - angles[0]) / (speed.sum() + _TINY)
    return np.array(
        [*np.log(np.add(magnitudes, _TINY)), *jerk_autocorrelation, *pauses, reversals, directness]
    )


def _rms(values: FloatArray) -> float:
    return float(np.sqrt(np.mean(values**2)))
