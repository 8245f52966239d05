"""Simulated operators: the expert's intent, passed through a model of a hand on a joystick.

They are not people, and the model was not fitted to any.
"""

from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.simulation.expert import OPEN, expert_action
from densejudge.data_prep.simulation.perception import ErrorRates, GivingUp
from densejudge.data_prep.simulation.tasks import (
    FPS,
    State,
    Task,
    Vector,
    distance_to_success,
    length,
)


@dataclass(frozen=True)
class Operator:
    """An operator's habits. Each range and each chance is drawn from once in an episode."""

    name: str
    error_rates: ErrorRates
    speed: tuple[float, float]
    tremor: tuple[float, float]
    reaction_steps: int
    pauses_per_step: float
    backs_off: float
    gives_up: float
    source = "teleop"

    def start(self, task: Task, random: np.random.Generator) -> "OperatorController":
        return OperatorController(self, task, random)


OPERATORS = (
    Operator(
        "operator-practised",
        ErrorRates(misplaces_item=0.08, misplaces_goal=0.13, distraction=0.2, never_notices=0.3),
        speed=(0.9, 1.1),
        tremor=(0.06, 0.2),
        reaction_steps=2,
        pauses_per_step=0.008,
        backs_off=0.25,
        gives_up=0.05,
    ),
    Operator(
        "operator-novice",
        ErrorRates(misplaces_item=0.1, misplaces_goal=0.2, distraction=0.25, never_notices=0.45),
        speed=(0.85, 1.1),
        tremor=(0.12, 0.4),
        reaction_steps=3,
        pauses_per_step=0.012,
        backs_off=0.33,
        gives_up=0.12,
    ),
)


class OperatorController:
    """Chooses one operator's actions during one episode."""

    def __init__(self, operator: Operator, task: Task, random: np.random.Generator) -> None:
        self.events: list[str] = []
        self._operator, self._task, self._random = operator, task, random
        self._speed = random.uniform(*operator.speed)
        self._tremor = random.uniform(*operator.tremor)
        self._tremor_rate = 2 * np.pi * random.uniform(1.6, 2.6) / FPS
        self._tremor_phase = random.uniform(0, 2 * np.pi, 3)
        self._back_off_at = random.integers(12, 55) if random.random() < operator.backs_off else -1
        self._giving_up = GivingUp(operator.gives_up, random)
        self._step = 0
        self._waiting = operator.reaction_steps
        self._reacting = False
        self._retracing: list[Vector] = []
        self._path: list[Vector] = []
        self._aim_error = np.zeros(3)
        self._velocity = np.zeros(3)
        self._grip = OPEN

    def act(self, belief: State) -> Vector:
        self._step += 1
        intent = self._intend(belief)
        # Aim is worse at speed, and the error lasts long enough to need correcting.
        self._aim_error = 0.9 * self._aim_error + self._random.normal(0, 0.1, 3)
        aimed = self._speed * (intent + length(intent) * self._aim_error)
        self._velocity += 0.55 * (aimed - self._velocity)
        self._tremor_phase += self._tremor_rate + self._random.normal(0, 0.15, 3)
        shaken = self._velocity + self._tremor * np.sin(self._tremor_phase)
        return np.array([*shaken.clip(-1, 1), self._grip])

    def _intend(self, belief: State) -> Vector:
        still = np.zeros(3)
        if distance_to_success(self._task, belief) > 0 and "gave_up" not in self.events:
            self._maybe_interrupt(belief)
        if "gave_up" in self.events:
            return still
        if self._retracing:
            return -self._retracing.pop()
        if self._waiting:
            self._waiting -= 1
            return still
        action = expert_action(self._task, belief)
        if action[3] != self._grip and not self._reacting:
            self._reacting, self._waiting = True, self._operator.reaction_steps - 1
            return still
        self._reacting, self._grip = False, action[3]
        self._path.append(action[:3])
        return action[:3]

    def _maybe_interrupt(self, belief: State) -> None:
        if self._giving_up.is_due(belief):
            self.events.append("gave_up")
        elif self._step == self._back_off_at:
            self.events.append("backed_off")
            self._retracing = self._path[-self._random.integers(7, 14) :]
        elif self._random.random() < self._operator.pauses_per_step:
            self._waiting = int(self._random.integers(3, 8))
