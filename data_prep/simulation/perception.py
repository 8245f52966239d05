"""What an actor believes about the scene. Operators and policies make the same kinds of mistake.

An actor acts on its belief, so one that has missed the item, or lost it, goes through the whole
motion with an empty hand unless it notices. That failure shows in the pictures alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from densejudge.data_prep.simulation.expert import is_delivered, is_gripping
from densejudge.data_prep.simulation.tasks import (
    HANDLE_CLOSED,
    HANDLE_OPEN,
    State,
    Task,
    Vector,
    distance_left,
    length,
)


@dataclass(frozen=True)
class ErrorRates:
    """The chance of each kind of perception error, per episode."""

    misplaces_item: float
    misplaces_goal: float
    distraction: float  # of taking the carton for the item for a while
    never_notices: float  # of never noticing a mistake or a slip


class GivingUp:
    """Stopping for good with the item in hand, part of the way to the goal."""

    def __init__(self, chance: float, random: np.random.Generator) -> None:
        self._share_left = random.uniform(0.25, 0.8) if random.random() < chance else 0.0
        self._whole_way = 0.0

    def is_due(self, belief: State) -> bool:
        self._whole_way = self._whole_way or distance_left(belief)
        in_hand = length(belief.item - belief.hand) < 0.03
        return in_hand and distance_left(belief) < self._share_left * self._whole_way


class Perception:
    def __init__(
        self, task: Task, error_rates: ErrorRates, carton: Vector, random: np.random.Generator
    ) -> None:
        self.events: list[str] = []
        self._task = task
        self._item_error = random.normal(0, 0.002, 3)
        self._goal = np.array(task.goal)
        self._in_hand: Vector | None = None  # the item's believed offset from the hand
        self._left_at: Vector | None = None
        self._has_gripped = False
        self._steps_mistaken = 0
        self._patience = (
            np.inf if random.random() < error_rates.never_notices else random.uniform(6, 15)
        )
        self._notice_distance = 0.03  # how near a wrong goal the item comes before doubt begins
        if random.random() < error_rates.misplaces_item:
            self._misplace_item(random)
        if random.random() < error_rates.misplaces_goal:
            self._misplace_goal(random)
        self._decoy: Vector | None = None
        self._decoy_range = random.uniform(0.04, 0.1)
        self._decoy_steps = 0
        if random.random() < error_rates.distraction:
            beside = random.choice((-0.035, 0.035))  # or the open fingers pass on either side
            self._decoy = carton + random.normal((0, beside, -0.035), (0.02, 0.02, 0))
            self._decoy_steps = int(random.integers(20, 34))

    def observe(self, truth: State, grip: float) -> State:
        """The belief, given the true state and the grip that was last commanded."""
        belief = self._follow_item(replace(truth, goal=self._goal), grip)
        if self._is_mistaken(belief, truth):
            self._steps_mistaken += 1
        if self._steps_mistaken > self._patience:
            self._correct(truth)
        return self._distract(belief)

    def _misplace_item(self, random: np.random.Generator) -> None:
        self.events.append("misplaced_item")
        if self._task.scene == "mats" and random.random() < 0.7:
            self._item_error[0] = random.choice((-1, 1)) * random.uniform(0.045, 0.055)
        else:
            self._item_error[2] = random.uniform(0.05, 0.065)

    def _misplace_goal(self, random: np.random.Generator) -> None:
        to_opposite = np.array(self._task.opposite.goal) - self._goal
        if random.random() < 0.35:
            self.events.append("wrong_goal")
            self._goal = self._goal + to_opposite
            self._notice_distance = random.uniform(0.3, 0.6) * length(to_opposite)
        else:
            self.events.append("stopped_short")
            share = (0.15, 0.28) if self._task.scene == "drawer" else (0.24, 0.3)
            self._goal = self._goal + random.uniform(*share) * to_opposite

    def _follow_item(self, seen: State, grip: float) -> State:
        if grip > 0 and is_gripping(self._task, seen):
            self._item_error = np.zeros(3)
            if seen.gap < self._task.item_width + 0.003 or self._in_hand is None:
                self._in_hand = seen.item - seen.hand  # but not as it slides out
            self._left_at = None
            self._has_gripped = True
            belief = seen
        elif grip > 0 and self._in_hand is not None:
            belief = replace(
                seen, item=self._carried(seen, self._in_hand), gap=self._task.item_width
            )
            self._left_at = None
        else:
            item = seen.item + self._item_error if self._left_at is None else self._left_at
            belief = replace(seen, item=item)
            closed_on_it = grip > 0 and is_gripping(self._task, belief)
            self._in_hand = item - seen.hand if closed_on_it else None
        if is_delivered(self._task, belief):
            self._left_at = belief.item
        return belief

    def _carried(self, seen: State, in_hand: Vector) -> Vector:
        """Where the item would be, were it in the hand."""
        item = seen.hand + in_hand
        if self._task.scene == "mats":
            return item
        on_rails = item.clip(HANDLE_OPEN, HANDLE_CLOSED)
        return on_rails + self._item_error * (1, 0, 1)

    def _is_mistaken(self, belief: State, truth: State) -> bool:
        close_by = self._has_gripped or length(belief.item - belief.hand) < 0.03
        if close_by and length(belief.item - truth.item) > 0.02:
            return True
        arriving = length(belief.item - belief.goal) < self._notice_distance
        return self._has_gripped and arriving and length(belief.goal - truth.goal) > 0

    def _correct(self, truth: State) -> None:
        self.events.append("noticed")
        self._item_error, self._goal = np.zeros(3), truth.goal
        self._in_hand = self._left_at = None
        self._steps_mistaken = 0

    def _distract(self, belief: State) -> State:
        if self._decoy is None or self._decoy_steps == 0:
            return belief
        if "distracted" not in self.events:
            if length(belief.item - belief.hand) > self._decoy_range:
                return belief
            self.events.append("distracted")
        self._decoy_steps -= 1
        if length(self._decoy[:2] - belief.hand[:2]) < 0.015:
            self._decoy_steps = 0
        return replace(belief, item=self._decoy)
