"""The episode, its cameras, and the targets derived from its labels."""

import numpy as np
import pytest

from densejudge import Episode, UserError
from densejudge.data_prep.episodes.cameras import main_first, match_cameras
from densejudge.data_prep.episodes.targets import (
    assume_demonstrations,
    progress_targets,
    require_outcomes,
    success_targets,
)
from tests.support.datasets import numbered_frames, numbers_on
from tests.support.episodes import make_episode


def test_live_frames_are_copied_so_the_episode_cannot_change():
    buffer = numbered_frames(3)
    episode = Episode.from_arrays(buffer, "stack", joints=np.zeros((3, 2)))
    buffer[:] = 0
    episode.frames([2])[:] = 0
    assert numbers_on(episode.frames([2, -2])) == [2, 1]
    with pytest.raises(ValueError, match="read-only"):
        episode.joints[0] = 1
    with pytest.raises(IndexError, match="3 frames, so no frame 3"):
        episode.frames([3])


@pytest.mark.parametrize("frames", [np.zeros((2, 8, 8, 3)), np.zeros((2, 3, 8, 8), np.uint8)])
def test_frames_in_another_layout_are_refused(frames):
    with pytest.raises(UserError, match=r"give uint8 \[n, height, width, 3\]"):
        Episode.from_arrays(frames, "stack")


def test_a_selection_takes_its_frames_labels_and_loses_an_outcome_it_did_not_reach():
    whole = make_episode(
        success=True, done_frame=8, progress=np.arange(11) / 10, joints=np.arange(11)[:, None]
    )
    early, late = whole.select([0, 2, 5]), whole.select([0, 9, -1])
    assert numbers_on(early.frames([2, 1])) == [5, 2]
    assert (early.labels.progress.tolist(), early.joints[:, 0].tolist()) == (
        [0, 0.2, 0.5],
        [0, 2, 5],
    )
    assert (early.labels.success, early.labels.done_frame) == (None, None)
    assert (late.labels.success, late.labels.done_frame) == (True, 1)


def test_the_main_camera_is_the_first_not_on_a_wrist():
    assert main_first(["eye_in_hand", "leftWrist", "side", "top"]) == [
        "side",
        "eye_in_hand",
        "leftWrist",
        "top",
    ]
    assert main_first(["wrist", "gripper_cam"]) == ["wrist", "gripper_cam"]


@pytest.mark.parametrize(
    ("trained", "cameras", "chosen", "used"),
    [
        (["top", "wrist"], ["side", "wrist", "top"], False, ["top", "wrist"]),
        (["top", "wrist"], ["front", "hand"], False, ["front", "hand"]),
        (
            ["top", "left_wrist", "right_wrist"],
            ["a", "wrist_right", "wrist_left"],
            False,
            ["a", "wrist_left", "wrist_right"],
        ),
        (["top", "wrist"], ["wrist"], False, ["wrist"]),
        (["top"], ["side", "top"], True, ["side"]),
        (["top", "wrist"], ["front", "left_wrist", "right_wrist"], True, ["front", "left_wrist"]),
    ],
)
def test_cameras_match_by_name_then_by_role(trained, cameras, chosen, used):
    assert [
        name for _, name in match_cameras([trained], cameras, chosen=chosen, where="lab")
    ] == used


def test_an_ambiguous_camera_is_asked_about():
    with pytest.raises(UserError, match=r"could be any of front, side.*--cameras"):
        match_cameras([["top"]], ["front", "side"], chosen=False, where="lab")


def test_a_clock_runs_from_first_to_last_movement_whatever_the_units_and_noise():
    moving = np.interp(np.arange(60), [10, 40], [0, 1])
    idle = np.random.default_rng(0).normal(0, 50, 60)
    episode = make_episode(length=60, joints=np.stack([moving * 0.01, idle], 1), success=True)
    assert progress_targets(episode)[[0, 10, 25, 40, 59]] == pytest.approx([0, 0, 0.5, 1, 1])
    assert progress_targets(episode, progress_end=0.5)[[10, 16, 25]] == pytest.approx([0, 0.4, 1])


def test_done_frame_ends_the_clock_and_true_progress_overrules_it():
    assert progress_targets(make_episode(success=True, done_frame=4))[[2, 4, 9]].tolist() == [
        0.5,
        1,
        1,
    ]
    assert progress_targets(make_episode(success=True, done_frame=4, progress=[0.3] * 11))[4] == 0.3


@pytest.mark.parametrize("success", [False, None])
def test_only_a_success_has_a_clock(success):
    assert progress_targets(make_episode(success=success)) is None


def test_a_success_cut_well_short_is_a_failure_and_nearly_done_is_left_open():
    episode = make_episode(success=True)
    targets = success_targets(episode, progress_targets(episode))
    np.testing.assert_equal(targets, [0] * 8 + [np.nan, np.nan, 1])


def test_a_blank_outcome_is_a_success_only_among_demonstrations():
    def outcomes(*episodes):
        return [episode.labels.success for episode in assume_demonstrations(episodes)]

    assert outcomes(make_episode(), make_episode(progress=[0.2] * 11)) == [True, None]
    assert outcomes(make_episode(), make_episode(success=False)) == [None, False]
    assert outcomes(make_episode(rollouts=True)) == [None]
    with pytest.raises(UserError, match="lab: these look like policy rollouts"):
        require_outcomes([make_episode(rollouts=True), make_episode(success=True)])


@pytest.mark.parametrize("shape", [(1, 2, 8193, 3), (200_001, 1, 1, 3)])
def test_live_frames_have_the_limits_of_files(shape):
    with pytest.raises(UserError, match="limit"):
        Episode.from_arrays(np.zeros(shape, np.uint8), "lift")
