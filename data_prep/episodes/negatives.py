"""Failures made from a success: a robot that never moves, a run cut short, and an unrelated task.

Demonstrations show a judge no failure. These give it some to learn from and to be tested on. The
tasks here are model-written, and those for testing share no object with those for training.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.targets import CLEARLY_UNFINISHED, progress_targets
from densejudge.data_prep.language.normalisation import content_words

_LONG_EPISODE = 40  # frames; in a shorter one, the robot may be well on its way after one
_TEST_TASKS = (
    *("bake a cake", "feed the cat", "write a poem about rain", "tune the piano"),
    *("put the bicycle in the garage", "shave the sheep", "launch the rocket", "mow the lawn"),
)
_TEMPLATES = (
    *("put the {} on the {}", "put the {} in the {}", "place the {} next to the {}"),
    *("pick up the {} and drop it into the {}", "move the {} to the {}", "take the {} off the {}"),
    *("push the {} under the {}", "hang a {} above a {}", "bring me the {}", "pick up the {}"),
    *("paint the {}", "repair a {}", "wash the {}", "open the {}", "sell a {} to a {}"),
    *("find my {}", "build a {}", "count every {}", "draw a {}", "weigh the {}", "{} and {}"),
)
_OBJECTS = """
anchor anvil ladder violin trumpet saddle canoe tent lantern helmet pillow mattress statue fountain
chimney tractor wheelbarrow parrot horse turtle cactus pumpkin lobster pretzel umbrella suitcase
newspaper calendar telescope compass magnet balloon kite drum flag rope fence mailbox bathtub sofa
curtain mirror candle wallet necklace boot scarf crown sword shovel barrel bench guitar globe
pebble feather skateboard hammock aquarium trophy
""".split()  # noqa: SIM905


def still(episode: Episode) -> Episode:
    """The episode as if the robot had never moved. A second frame brings the camera's own noise."""
    return episode.select([0, int(len(episode) >= _LONG_EPISODE)])


def cut_to_a_third(episode: Episode) -> Episode | None:
    """None if the labels say that the task is nearly done by then."""
    last, progress = (len(episode) - 1) // 3, progress_targets(episode)
    if progress is None or not progress[last] <= CLEARLY_UNFINISHED:
        return None
    return episode.select(range(last + 1))


def under_nonsense_task(episode: Episode) -> Episode:
    words = content_words(episode.instruction)
    tasks = [task for task in _TEST_TASKS if not words & content_words(task)] or _TEST_TASKS
    return replace(episode, instruction=tasks[len(episode) % len(tasks)])


def made_up_task(random: Generator, real_words: Collection[str]) -> str:
    """An instruction to train on, about objects that none of `real_words` names."""
    objects = [name for name in _OBJECTS if not content_words(name) & {*real_words}] or _OBJECTS
    return str(random.choice(_TEMPLATES)).format(*random.choice(np.array(objects), 2))


def restyled(instruction: str, random: Generator) -> str:
    """The same task as another person might type it: other case, articles and punctuation."""
    words = instruction.strip().rstrip(".").split()
    if random.random() < 0.3:
        words = [word for word in words if word.lower() not in ("the", "a")] or words
    text = str(random.choice(["", "", "", "please ", "now "])) + " ".join(words)
    text = text.lower() if random.random() < 0.5 else text.capitalize()
    return text + str(random.choice(["", "."]))
