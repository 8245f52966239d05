import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

from densejudge import Episode, ProgressReward, UserError, load_judge
from densejudge.models.checkpoint import JudgeCard, trained_weights, write_checkpoint
from densejudge.models.hardware import Runtime
from densejudge.models.prm.judge import PrmJudge
from tests.support.judges import ScriptedJudge

TASK, GAMMA, END = "move the block to the right", 0.9, 4
# The image of each camera at each position.
SCENES = np.random.default_rng(0).integers(0, 256, (2, END + 1, 4, 4, 3), np.uint8)
SCENES = SCENES.repeat(8, axis=2).repeat(8, axis=3)


class Corridor(gym.Env):
    """Pays 1 a step, and terminates at END. Like a camera, it draws into one buffer."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    action_space = gym.spaces.Discrete(3, start=-1)
    observation_space = gym.spaces.Box(0, 255, (2, 32, 32, 3), np.uint8)

    def __init__(self, render_mode="rgb_array"):
        self.render_mode, self.buffer = render_mode, np.zeros_like(SCENES[:, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = (options or {}).get("position", 0)
        return self._observe(), {"task": f"start at {self.position}"}

    def step(self, action):
        self.position += action
        return self._observe(), 1.0, self.position == END, False, {"position": self.position}

    def render(self):
        return self.buffer[0]

    def _observe(self):
        self.buffer[:] = SCENES[:, self.position]
        return self.buffer


@pytest.fixture(scope="module")
def checkpoint(backbones, tmp_path_factory):
    torch.manual_seed(0)
    settings = {"model": str(backbones["qwen3_vl"]), "image_size": 32}
    card = JudgeCard(kind="prm", settings=settings, cameras=[["front", "wrist"]])
    judge = PrmJudge(card, Runtime(torch.device("cpu")))
    torch.nn.init.normal_(judge.model.bin_head.weight)  # so that Φ differs well between frames
    write_checkpoint(
        folder := tmp_path_factory.mktemp("judge"), judge.card, trained_weights(judge.model)
    )
    return folder


@pytest.fixture(scope="module")
def judge(checkpoint):
    return load_judge(checkpoint)


@pytest.fixture(scope="module")
def potential(judge):
    """Φ at each position, from a recording."""
    curve = judge.progress(Episode.from_arrays(SCENES[0], TASK))
    assert np.abs(np.diff(curve)).min() > 1e-3
    return curve


def shaping_of(env, actions):
    env.reset()
    return np.array([env.step(action)[1] - 1 for action in actions])


def discounted(rewards):
    return rewards @ GAMMA ** np.arange(len(rewards))


def test_each_step_adds_the_scaled_difference_of_potentials(checkpoint, potential):
    env = ProgressReward(Corridor(), checkpoint, TASK, gamma=GAMMA, scale=3)
    assert env.reset()[1]["progress"] == pytest.approx(potential[0], abs=1e-5)
    _, reward, _, _, info = env.step(1)
    added = 3 * (GAMMA * potential[1] - potential[0])
    assert reward == pytest.approx(1 + added, abs=1e-4)
    expected = {"position": 1, "progress": potential[1], "shaping_reward": added}
    assert info == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("actions", [[1, 1, 1, 1], [1, -1, 0, 1, 1, -1, 1, 1, 1]])
def test_every_way_to_terminate_earns_the_same_shaping(judge, potential, actions):
    env = ProgressReward(Corridor(), judge, TASK, gamma=GAMMA)
    assert discounted(shaping_of(env, actions)) == pytest.approx(-potential[0], abs=1e-5)


def test_a_truncated_episode_keeps_its_last_potential(judge, potential):
    env = ProgressReward(gym.wrappers.TimeLimit(Corridor(), 4), judge, TASK, gamma=GAMMA)
    total = discounted(shaping_of(env, [1, 1, -1, 1]))
    assert total == pytest.approx(GAMMA**4 * potential[2] - potential[0], abs=1e-5)


def test_the_last_potential_can_be_kept_at_termination(judge, potential):
    env = ProgressReward(Corridor(), judge, TASK, gamma=1, zero_at_termination=False)
    assert shaping_of(env, [1] * 4).sum() == pytest.approx(potential[4] - potential[0], abs=1e-5)


def test_a_reset_takes_a_new_start_instruction_and_goal_for_every_camera(judge):
    env = ProgressReward(
        Corridor(render_mode=None),
        judge,
        lambda observation, info: info["task"],
        gamma=GAMMA,
        frames=lambda observation: {"wrist": observation[1], "front": observation[0]},
        goal=lambda observation, info: observation[1],
    )
    shaping_of(env, [1])
    live = [env.reset(options={"position": 2})[1]["progress"], env.step(1)[4]["progress"]]
    cameras = {"front": SCENES[0, 2:4], "wrist": SCENES[1, 2:4]}
    recorded = Episode.from_arrays(cameras, "start at 2", goal=SCENES[1, 2])
    assert live == pytest.approx(judge.progress(recorded), abs=1e-5)


def test_no_reward_crosses_an_automatic_reset(judge, potential):
    vector = gym.vector.SyncVectorEnv([lambda: ProgressReward(Corridor(), judge, TASK, gamma=1)])
    vector.reset()
    rewards = [vector.step(np.array([1]))[1][0] for _ in range(END + 2)]
    assert rewards[-2:] == pytest.approx([0, 1 + potential[1] - potential[0]], abs=1e-5)

    inside_out = ProgressReward(gym.wrappers.Autoreset(Corridor()), judge, TASK, gamma=1)
    with pytest.raises(gym.error.ResetNeeded, match="must go outside"):
        shaping_of(inside_out, [1] * (END + 1))


def test_a_judge_that_is_not_a_potential_is_refused():
    class Grader(ScriptedJudge):
        kind, native = "autoeval_s", "grade"

    with pytest.raises(UserError, match="not a potential"):
        ProgressReward(Corridor(), Grader(np.zeros), TASK, gamma=GAMMA)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": Corridor(render_mode=None)}, "render_mode='rgb_array'"),
        ({"env": gym.vector.SyncVectorEnv([Corridor])}, "wrap each one"),
        ({"gamma": 99}, "gamma is 99"),
        ({"scale": float("nan")}, "scale is nan"),
        ({"instruction": " "}, "Give the task in words"),
        ({"frames": lambda seen: seen[0] / 255}, r"float64 \[32, 32, 3\]"),
        ({"frames": lambda seen: seen[0].transpose(2, 0, 1)}, r"uint8 \[3, 32, 32\]"),
        ({"frames": lambda seen: {f"camera {seen.sum()}": seen[0]}}, "Keep the same cameras"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(judge, changes, message):
    arguments = {"env": Corridor(), "judge": judge, "instruction": TASK, "gamma": GAMMA} | changes
    with pytest.raises(UserError, match=message):
        shaping_of(ProgressReward(**arguments), [1])


def test_without_gymnasium_the_package_imports_and_the_wrapper_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "densejudge.deploy.shaping")
    monkeypatch.delattr("densejudge.deploy.shaping")
    public = {}
    exec("from densejudge import *", public)
    with pytest.raises(UserError, match="pip install gymnasium"):
        public["ProgressReward"](None, "runs/prm", TASK, gamma=GAMMA)
