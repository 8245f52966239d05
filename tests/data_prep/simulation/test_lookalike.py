from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("mujoco", reason="needs the sim extra")

from densejudge import read_episodes
from densejudge.data_prep import simulate
from densejudge.data_prep.simulation.lookalike.actors import Actor
from densejudge.data_prep.simulation.lookalike.recording import Trial, roll_out
from densejudge.data_prep.simulation.lookalike.tasks import TASKS
from densejudge.data_prep.simulation.world import shared_world

FLAWLESS = Actor("flawless", stops_early=0, falls_short=0, undoes=0, notices=0)


def progress_of(task, **faults):
    return roll_out(Trial(task, 3, replace(FLAWLESS, **faults))).progress


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_three_repetitions_finish_a_task_and_end_where_the_hand_began(task):
    rollout = roll_out(Trial(task, 3, FLAWLESS))
    assert (rollout.progress[0], rollout.progress[-1]) == (pytest.approx(0, abs=0.02), 1)
    assert np.diff(rollout.progress).min() > -0.03
    world, hands = shared_world(task.scene, with_carton=False), []
    for pose in rollout.poses:
        world.set_pose(pose)
        hands.append(world.hand())
    moved = np.linalg.norm(np.array(hands) - hands[0], axis=1)
    assert moved[-1] < 0.15 * moved.max()


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
def test_a_repetition_that_stops_short_does_not_count_unless_it_is_made_up_for(task):
    assert progress_of(task, falls_short=1)[-1] == pytest.approx(2 / 3, abs=0.03)
    assert progress_of(task, falls_short=1, notices=1)[-1] == 1


@pytest.mark.parametrize("task", [task for task in TASKS if task.can_undo], ids=lambda t: t.name)
def test_undoing_takes_progress_back(task):
    progress = progress_of(task, undoes=1)
    assert (np.maximum.accumulate(progress) - progress).max() > 0.6
    assert progress[-1] < 0.4


@pytest.mark.slow
def test_the_suite_is_written_with_true_progress_and_named_stages(tmp_path):
    simulate.main(["--suite", "lookalike", "--episodes", "1", "--output_dir", str(tmp_path)])
    [episode] = read_episodes(tmp_path)
    assert (episode.fps, episode.labels.success) == (5, episode.labels.progress[-1] == 1)
    assert [stage.name for stage in episode.labels.stages[:2]] == ["press 1", "press 2"]
    assert episode.labels.stages[-1].stop == len(episode)
