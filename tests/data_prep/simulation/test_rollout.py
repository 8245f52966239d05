from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

pytest.importorskip("mujoco", reason="needs the sim extra")

from densejudge import read_episodes
from densejudge.data_prep.simulation import rollout as rollout_module
from densejudge.data_prep.simulation.operators import OPERATORS
from densejudge.data_prep.simulation.perception import ErrorRates
from densejudge.data_prep.simulation.policies import POLICY_CONFIGS, train_policy
from densejudge.data_prep.simulation.recording import plan_trials
from densejudge.data_prep.simulation.rollout import Trial, roll_out
from densejudge.data_prep.simulation.rubric import label, score, smoothness
from densejudge.data_prep.simulation.tasks import SCENES_PER_SEED, TASKS

BLOCK_TO_BLUE = TASKS[2]


def attempt(monkeypatch, slips, never_notices):
    """A careful operator, on one scene, with or without the block slipping."""
    monkeypatch.setitem(rollout_module.SLIP_CHANCE, "mats", float(slips))
    error_rates = ErrorRates(0, 0, distraction=0, never_notices=float(never_notices))
    operator = replace(OPERATORS[0], error_rates=error_rates, backs_off=0, gives_up=0)
    trial = Trial(BLOCK_TO_BLUE, 5, operator)
    return trial, roll_out(trial)


@pytest.mark.slow
def test_an_unnoticed_slip_fails_with_the_joints_of_a_success(monkeypatch):
    _, held = attempt(monkeypatch, slips=False, never_notices=True)
    _, lost = attempt(monkeypatch, slips=True, never_notices=True)
    assert held.done_frame is not None
    assert lost.done_frame is None
    assert lost.progress[-1] < lost.progress.max() - 0.2
    assert abs(len(lost.joints) - len(held.joints)) <= 3
    carried = slice(
        held.done_frame - 8
    )  # up to the release, whose timing differs by a frame or two
    assert lost.progress[carried][-1] < held.progress[carried][-1] - 0.3
    assert lost.joints[carried] == pytest.approx(held.joints[carried], abs=0.015)


@pytest.mark.slow
def test_a_noticed_slip_is_a_regression_and_a_recovery(monkeypatch):
    _, rollout = attempt(monkeypatch, slips=True, never_notices=False)
    assert np.max(np.maximum.accumulate(rollout.progress) - rollout.progress) > 0.15
    assert rollout.done_frame is not None


def test_a_toppled_carton_costs_two_points_though_the_joints_are_the_same(monkeypatch):
    trial, tidy = attempt(monkeypatch, slips=False, never_notices=False)
    poses = tidy.poses.copy()
    poses[-1, -4:] = (np.sqrt(0.5), np.sqrt(0.5), 0, 0)
    before, after = label(trial, tidy), label(trial, replace(tidy, poses=poses))
    assert (before["collision"], after["collision"]) == ("false", "true")
    assert before["score"] - after["score"] == 2


@pytest.mark.parametrize(
    ("success", "parts", "expected"),
    [(True, (1, 1, 1), 10), (True, (0, 0, 0), 4), (False, (1, 0.5, 0), 3), (False, (0, 0, 0), 1)],
)
def test_the_score_follows_the_written_rubric(success, parts, expected):
    assert score(success, *parts) == expected


def test_smoothness_marks_acceleration_and_not_speed():
    time = np.arange(20.0)[:, None]
    assert smoothness(0.1 * time) == 1
    assert smoothness(0.003 / 2 * time**2) == pytest.approx(0.5)


def test_two_seeds_share_no_scene():
    scenes = [{t.seed for t in plan_trials(OPERATORS, SCENES_PER_SEED, seed)} for seed in (0, 1)]
    assert scenes[0].isdisjoint(scenes[1])


@pytest.mark.slow
def test_a_new_seed_gives_the_operators_new_noise():
    # An operator is still reacting in the first step, so the action there is tremor alone.
    first, second = (roll_out(plan_trials(OPERATORS, 1, seed)[0]).actions[0] for seed in (0, 1))
    assert abs(np.corrcoef(first[:3], second[:3])[0, 1]) < 0.999


@pytest.mark.slow
def test_the_bundled_sample_is_what_this_code_makes():
    episodes = read_episodes(str(files("densejudge.data_prep") / "sample"))
    for index, task in enumerate(TASKS):
        rollout = roll_out(Trial(task, index, OPERATORS[0]))
        episode = episodes[5 * index]
        assert episode.instruction == task.instruction
        # Only the opening: contacts magnify the rounding differences between machines.
        assert episode.joints[:20] == pytest.approx(rollout.joints[:20], abs=1e-3)
        assert episode.labels.progress[:20] == pytest.approx(rollout.progress[:20], abs=0.03)


@pytest.mark.slow
def test_a_policy_succeeds_only_once_it_is_trained(monkeypatch):
    monkeypatch.setitem(rollout_module.SLIP_CHANCE, "drawer", 0)
    config = replace(POLICY_CONFIGS[-1], error_rates=ErrorRates(0, 0, 0, 0), gives_up=0)
    barely, fully = train_policy(replace(config, demonstrations=1, epochs=1)), train_policy(config)
    assert roll_out(Trial(TASKS[0], 5, barely)).done_frame is None
    assert roll_out(Trial(TASKS[0], 5, fully)).done_frame is not None


@pytest.mark.slow
def test_the_cause_of_a_failure_is_read_from_the_scene(monkeypatch):
    assert attempt(monkeypatch, slips=False, never_notices=True)[1].cause is None
    assert attempt(monkeypatch, slips=True, never_notices=True)[1].cause == "dropped"
    monkeypatch.setitem(rollout_module.SLIP_CHANCE, "mats", 0.0)
    careful = replace(OPERATORS[0], error_rates=ErrorRates(0, 0, 0, 1), backs_off=0, gives_up=0)
    actors = {
        "stalled": replace(careful, gives_up=1),
        "missed the grasp": replace(careful, error_rates=ErrorRates(1, 0, 0, 1)),
        "never reached": replace(careful, speed=(0, 0), tremor=(0, 0)),
    }
    for cause, actor in actors.items():
        assert roll_out(Trial(BLOCK_TO_BLUE, 5, actor)).cause == cause
