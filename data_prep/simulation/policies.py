"""Policies trained by behaviour cloning: small networks, fitted to the expert's demonstrations."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from densejudge.data_prep.simulation.expert import CLOSE, OPEN, expert_action
from densejudge.data_prep.simulation.perception import ErrorRates, GivingUp
from densejudge.data_prep.simulation.tasks import TASKS, State, Task, Vector
from densejudge.data_prep.simulation.world import shared_world

DEMONSTRATION_STEPS = 90
# Recorded scenes have seeds from 0 up, so no policy is tested where it was trained.
FIRST_DEMONSTRATION_SEED = 2**62
SPEED = 0.8

Step = tuple[Vector, Vector]  # a state's features, and the action taken in it


@dataclass(frozen=True)
class PolicyConfig:
    name: str
    demonstrations: int  # of each task
    epochs: int
    error_rates: ErrorRates
    action_noise: tuple[float, float]  # a range, drawn from once an episode
    gives_up: float


POLICY_CONFIGS = (
    PolicyConfig(
        "bc-strong",
        demonstrations=24,
        epochs=40,
        error_rates=ErrorRates(
            misplaces_item=0.05, misplaces_goal=0.1, distraction=0.22, never_notices=0.12
        ),
        action_noise=(0.02, 0.12),
        gives_up=0.03,
    ),
    PolicyConfig(
        "bc-medium",
        demonstrations=8,
        epochs=60,
        error_rates=ErrorRates(
            misplaces_item=0.1, misplaces_goal=0.2, distraction=0.3, never_notices=0.48
        ),
        action_noise=(0.04, 0.2),
        gives_up=0.1,
    ),
    PolicyConfig(
        "bc-weak",
        demonstrations=4,
        epochs=90,
        error_rates=ErrorRates(
            misplaces_item=0.18, misplaces_goal=0.36, distraction=0.35, never_notices=0.85
        ),
        action_noise=(0.06, 0.28),
        gives_up=0.22,
    ),
)


@dataclass(frozen=True)
class Policy:
    name: str
    error_rates: ErrorRates
    action_noise: tuple[float, float]
    gives_up: float
    network: MLPRegressor
    source = "policy"

    def start(self, task: Task, random: np.random.Generator) -> "PolicyController":
        return PolicyController(self, task, random)


class PolicyController:
    """Chooses one policy's actions during one episode: the network's output, plus noise."""

    def __init__(self, policy: Policy, task: Task, random: np.random.Generator) -> None:
        self.events: list[str] = []
        self._network, self._task, self._random = policy.network, task, random
        self._noise = random.uniform(*policy.action_noise)
        self._giving_up = GivingUp(policy.gives_up, random)

    def act(self, belief: State) -> Vector:
        if not self.events and self._giving_up.is_due(belief):
            self.events.append("gave_up")
        if "gave_up" in self.events:
            action = np.array([0, 0, 0, CLOSE])
        else:
            action = self._network.predict(state_features(self._task, belief)[None])[0]
        velocity = SPEED * action[:3] + self._random.normal(0, self._noise, 3)
        return np.array([*velocity.clip(-1, 1), CLOSE if action[3] > 0 else OPEN])


def train_policy(config: PolicyConfig) -> Policy:
    """Train one policy for all the tasks. The same config always gives the same policy."""
    steps = [
        step
        for task in TASKS
        for index in range(config.demonstrations)
        for step in _demonstrate(task, FIRST_DEMONSTRATION_SEED + index)
    ]
    network = fit_network(steps, config.epochs, seed=0)
    return Policy(config.name, config.error_rates, config.action_noise, config.gives_up, network)


def fit_network(steps: Sequence[Step], epochs: int, seed: int) -> MLPRegressor:
    features, actions = map(np.array, zip(*steps, strict=True))
    network = MLPRegressor(
        hidden_layer_sizes=(96, 96),
        batch_size=64,
        learning_rate_init=2e-3,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )
    # One thread, so that the sums, and with them the weights, do not depend on the core count.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return network.fit(features, actions)


def _demonstrate(task: Task, seed: int) -> list[Step]:
    """Noise is added to the expert's actions, so that its demonstrations include corrections."""
    random = np.random.default_rng([seed, TASKS.index(task)])
    world = shared_world(task.scene, with_carton=False)
    world.reset(seed)
    steps, jostle = [], np.zeros(4)
    for _ in range(DEMONSTRATION_STEPS):
        state = world.state(task)
        action = expert_action(task, state)
        steps.append((state_features(task, state), action))
        jostle[:3] = 0.85 * jostle[:3] + random.normal(0, 0.13, 3)
        world.step((action + jostle).clip(-1, 1))
    return steps


def state_features(task: Task, state: State) -> Vector:
    offsets = np.concatenate([state.item - state.hand, state.goal - state.item])
    # The squashed copy resolves the last centimetres, where the gripper must act.
    gap = (state.gap - task.item_width) / 0.03
    return np.array([*offsets / 0.1, *np.tanh(offsets / 0.015), gap, task.scene == "drawer"])
