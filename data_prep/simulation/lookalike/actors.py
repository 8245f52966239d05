"""Scripted actors that lose count, stop a repetition short or undo some, at very varied paces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from densejudge.data_prep.simulation.lookalike.tasks import REPETITIONS, RepeatedTask
from densejudge.data_prep.simulation.tasks import FPS, Vector, length
from densejudge.data_prep.simulation.world import HAND_PER_STEP

_SPEEDS = (0.55, 1.45)  # an episode's; each repetition varies by a further quarter
_MEAN_PAUSE = 2.0  # seconds
_PAUSES_PER_REPETITION = 0.5


@dataclass(frozen=True)
class Actor:
    """An actor's name, and its chance of each mistake in one episode."""

    name: str
    stops_early: float  # after one or two repetitions
    falls_short: float  # one repetition goes only part of the way
    undoes: float
    notices: float  # that it fell short or undid some, and makes up for it


ACTORS = (
    Actor("scripted-careful", stops_early=0.15, falls_short=0.25, undoes=0.6, notices=0.9),
    Actor("scripted-hasty", stops_early=0.3, falls_short=0.4, undoes=0.6, notices=0.6),
    Actor("scripted-forgetful", stops_early=0.45, falls_short=0.25, undoes=0.7, notices=0.5),
)


def plan(task: RepeatedTask, actor: Actor, random: Generator) -> list[list[Vector]]:
    """The waypoints of each movement."""
    early = int(random.choice((1, 2, 2, 2))) if random.random() < actor.stops_early else REPETITIONS
    short_at = random.integers(early) if random.random() < actor.falls_short else -1
    undoes = task.can_undo and random.random() < actor.undoes
    undo_after = random.integers(min(2, early), early + 1) if undoes else -1

    movements = []
    done = believed = 0
    while believed < early:
        if believed == short_at:
            movements.append(task.repetition(random.uniform(0.35, 0.55)))
            short_at, believed = -1, believed + (random.random() >= actor.notices)
        else:
            movements.append(task.repetition(1))
            done, believed = done + 1, believed + 1
        if believed == undo_after and done:
            waypoints, done = task.undoing(done)
            movements.append(waypoints)
            undo_after = -1
            if random.random() < actor.notices:
                believed = done
    return movements


def targets(start: Vector, movements: list[list[Vector]], random: Generator) -> Iterator[Vector]:
    """Where the hand should be at each step."""
    here, speed = start, random.uniform(*_SPEEDS)
    yield from _pause(here, random)
    for waypoints in movements:
        path = np.array([here, *waypoints])
        distances = np.cumsum([0, *map(length, np.diff(path, axis=0))])
        step = HAND_PER_STEP * speed * random.uniform(0.75, 1.25)
        marks = np.append(np.arange(0, distances[-1], step), distances[-1])
        # A hand settles at each corner of a path with few waypoints.
        corners = distances[1:] if len(waypoints) < 5 else distances[:0]
        marks = np.sort([*marks, *corners, *corners])
        pause_at = random.integers(len(marks)) if random.random() < _PAUSES_PER_REPETITION else -1
        for at, mark in enumerate(marks):
            here = np.array([np.interp(mark, distances, axis) for axis in path.T])
            yield from _pause(here, random) if at == pause_at else [here]
    yield from [here] * FPS
    yield from _pause(here, random)


def _pause(here: Vector, random: Generator) -> list[Vector]:
    return [here] * (1 + int(FPS * min(random.exponential(_MEAN_PAUSE), 4 * _MEAN_PAUSE)))
