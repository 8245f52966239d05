import numpy as np
import pytest

pytest.importorskip("mujoco", reason="needs the sim extra")

from densejudge.data_prep.simulation.expert import expert_action, steps_to_finish, true_progress
from densejudge.data_prep.simulation.tasks import TASKS
from densejudge.data_prep.simulation.world import ITEM, carton_disturbance, shared_world

each_task = pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)


def expert_poses(task, seed=3, steps=90):
    world = shared_world(task.scene, with_carton=True)
    world.reset(seed)
    poses = [world.pose()]
    for _ in range(steps):
        world.step(expert_action(task, world.state(task)))
        poses.append(world.pose())
    return np.array(poses)


@each_task
def test_progress_rises_evenly_to_1_while_the_expert_works(task):
    poses = expert_poses(task)
    progress = true_progress(task, poses[::2])
    clock = np.clip(np.arange(0, len(poses), 2) / steps_to_finish(task, poses[0]), 0, 1)
    assert progress == pytest.approx(clock, abs=0.06)
    assert progress[-1] == 1


@each_task
def test_finishing_the_other_task_of_the_scene_is_no_progress(task):
    poses = expert_poses(task.opposite)[[0, -1]]
    assert np.array_equal(poses[0], expert_poses(task, steps=0)[0])
    assert true_progress(task.opposite, poses)[-1] == 1
    assert true_progress(task, poses)[-1] < 0.1


@each_task
def test_progress_depends_on_the_pose_and_not_on_what_came_before(task):
    poses = expert_poses(task)[::12]
    order = [0, *range(len(poses) - 1, 0, -1)]
    assert np.array_equal(true_progress(task, poses[order]), true_progress(task, poses)[order])


@each_task
def test_the_expert_finishes_after_the_arm_has_flailed(task):
    world = shared_world(task.scene, with_carton=True)
    random = np.random.default_rng(0)
    for pose in expert_poses(task)[10:50:4]:
        world.set_pose(pose)
        for action in np.repeat(random.uniform(-1, 1, (3, 4)), 5, axis=0):
            world.step(action)
        assert np.isfinite(steps_to_finish(task, world.pose()))


@each_task
def test_the_carton_can_be_left_standing(task):
    for seed in range(6):
        poses = expert_poses(task, seed)
        assert carton_disturbance(poses[0], poses[-1]) == (pytest.approx(0, abs=0.005), False)


def test_progress_is_0_where_the_expert_cannot_finish():
    task = TASKS[2]
    poses = expert_poses(task)[[0, 15, 15]]
    poses[2, ITEM] = 0.45  # on the table, but out of the hand's reach
    assert steps_to_finish(task, poses[2]) == np.inf
    _, within_reach, out_of_reach = true_progress(task, poses)
    assert within_reach > 0.1
    assert out_of_reach == 0
