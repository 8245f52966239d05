"""The three tasks: each one's path for the hand, and its true progress from the scene's states.

A position is the hand's offset from the prop, in metres. Progress is in repetitions done.
"""

from abc import ABC, abstractmethod

import numpy as np

from densejudge.data_prep.simulation.scenes import (
    BUTTON_TOP,
    BUTTON_TRAVEL,
    RESET_BUTTON,
    WIPE_LENGTH,
)
from densejudge.data_prep.simulation.tasks import SceneName, Vector

REPETITIONS = 3
_BACK = 0.08  # of a stroke: a hand this near its start has returned


class RepeatedTask(ABC):
    name: str
    instruction: str
    scene: SceneName
    stage: str  # what one repetition is called
    start: Vector
    can_undo = True

    @abstractmethod
    def repetition(self, share: float) -> list[Vector]:
        """Waypoints that go this share of the way, and then end at the start."""

    def undoing(self, done: int) -> tuple[list[Vector], int]:
        """Waypoints that undo some of `done` repetitions, and how many are left."""
        return [], done

    @abstractmethod
    def repetitions_done(self, hand: Vector, buttons: Vector) -> Vector:
        """For each step, from the hand's position and how far each button is pushed in."""


class Press(RepeatedTask):
    name, instruction = "press-button", "Press the red button three times."
    scene, stage = "buttons", "press"
    start = np.array([0, 0, BUTTON_TOP + 0.08])
    _pressed = np.array([0, 0, BUTTON_TOP - BUTTON_TRAVEL])

    def repetition(self, share: float) -> list[Vector]:
        return [self.start + share * (self._pressed - self.start), self.start]

    def undoing(self, done: int) -> tuple[list[Vector], int]:
        """The black button sets the count back to nothing."""
        above = self.start + RESET_BUTTON
        return [above, self._pressed + RESET_BUTTON, above, self.start], 0

    def repetitions_done(self, hand: Vector, buttons: Vector) -> Vector:
        depth = (self.start[2] - hand[:, 2]) / (self.start[2] - BUTTON_TOP + BUTTON_TRAVEL / 2)
        over_button = np.linalg.norm(hand[:, :2], axis=1) < 0.04
        pressed, reset = (buttons > BUTTON_TRAVEL / 2).T
        return _count_strokes(depth * over_button, pressed, reset)


class Wipe(RepeatedTask):
    name, instruction = "wipe-table", "Wipe to the yellow line and back three times."
    scene, stage = "sponge", "wipe"
    start = np.array([0, -WIPE_LENGTH / 2, 0.035])
    can_undo = False

    def repetition(self, share: float) -> list[Vector]:
        return [self.start + np.array([0, share * WIPE_LENGTH, 0]), self.start]

    def repetitions_done(self, hand: Vector, buttons: Vector) -> Vector:
        along = (hand[:, 1] - self.start[1]) / (WIPE_LENGTH - 0.02)  # the sponge's edge
        return _count_strokes(along, along >= 1, np.zeros(len(along), bool))


class Stir(RepeatedTask):
    name, instruction = "stir-pot", "Stir the pot three times, clockwise."
    scene, stage = "pot", "turn"
    start = np.array([0, -0.042, 0.09])

    def repetition(self, share: float) -> list[Vector]:
        way = self._arc(share)
        return way if share == 1 else [*way, *way[-2::-1]]

    def undoing(self, done: int) -> tuple[list[Vector], int]:
        """Turning the other way takes back one turn for each."""
        turns = min(done, 2)
        return self._arc(1)[::-1] * turns, done - turns

    def repetitions_done(self, hand: Vector, buttons: Vector) -> Vector:
        angle = np.unwrap(np.arctan2(-hand[:, 0], -hand[:, 1]))
        return (angle - angle[0]) / (2 * np.pi)

    def _arc(self, share: float) -> list[Vector]:
        radius, height = -self.start[1], self.start[2]
        angles = np.linspace(0, 2 * np.pi * share, 25)
        return [np.array([-radius * np.sin(a), -radius * np.cos(a), height]) for a in angles]


def _count_strokes(extent: Vector, arrived: Vector, reset: Vector) -> Vector:
    """A stroke counts once it has arrived and come back. Its way out is worth half of it."""
    done, is_returning, counts = 0, False, []
    for out, there, cleared in zip(extent.clip(0, 1), arrived, reset, strict=True):
        is_returning |= bool(there)
        if is_returning and out < _BACK:
            done, is_returning = done + 1, False
        done *= not cleared
        counts.append(done + (1 - out / 2 if is_returning else out / 2))
    return np.array(counts)


TASKS = (Press(), Wipe(), Stir())
