"""Play an episode faster, slower, with pauses and partly backward, so that time tells nothing."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

MAX_STEPS = 160  # an ordinary history is played at least fast enough to fit this

_SPEEDS = (0.4, 2.2)
_PAUSES, _MEAN_PAUSE, _IDLE_RATE = 2, 6, 0.06
_REWIND_RATE, _LONGEST_REWIND = 0.25, 0.12
_JUMP_RATE = 0.06


def retimed(length: int, random: Generator) -> NDArray[np.intp]:
    """The steps of a history of this length in the order to play them, from its first to its last.

    A few histories are only the start and one frame, as a pair benchmark gives them. In a few
    others the robot idles for long.
    """
    if random.random() < _JUMP_RATE:
        return np.array([0, random.integers(length)])
    speed = max(np.exp(random.uniform(*np.log(_SPEEDS))), length / MAX_STEPS)
    count = int(length / speed) + 2
    steps = speed * np.exp(random.normal(0, 0.15, count))
    if random.random() < _REWIND_RATE:
        # Rewinds are short, since a whole press or wipe looks the same backward as forward.
        at, back = random.integers(count), random.integers(1 + int(_LONGEST_REWIND * count))
        undone = steps[max(0, at - back) : at]
        steps = np.concatenate([steps[:at], -undone[::-1], undone, steps[at:]])
    places = np.append(0, np.cumsum(steps)).round().clip(0, length - 1).astype(np.intp)
    places[-1] = length - 1

    repeats = np.ones(len(places), int)
    for at in random.integers(len(places), size=random.poisson(_PAUSES)):
        repeats[at] += int(random.exponential(_MEAN_PAUSE))
    if random.random() < 2 * _IDLE_RATE:
        at = random.integers(len(places)) * random.integers(2)  # half the time before it starts
        repeats[at] += random.integers(MAX_STEPS // 2)
    return places.repeat(repeats)
