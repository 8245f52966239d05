"""A textured table with a block that slides over it, and the ways in which its video goes wrong."""

import numpy as np
from PIL import Image

LENGTH, HEIGHT, WIDTH = 30, 96, 128


def table(seed=0, width=WIDTH):
    patches = np.random.default_rng(seed).integers(40, 200, (HEIGHT // 6, width // 6, 3), np.uint8)
    return np.array(Image.fromarray(patches).resize((width, HEIGHT), Image.Resampling.BICUBIC))


def sliding(seed=0, length=LENGTH, distance=90):
    frames = np.repeat(table(seed)[None], length, axis=0)
    for frame, left in zip(frames, np.linspace(4, 4 + distance, length).astype(int), strict=True):
        frame[40:70, left : left + 28] = (250, 10, 10)
    return frames


def still(seed=0):
    noise = np.random.default_rng(seed).integers(-3, 4, (LENGTH, HEIGHT, WIDTH, 3))
    return (sliding(seed, distance=0) + noise).clip(0, 255).astype(np.uint8)


def from_the_arm(seed=0):
    """The view of a camera that waits, travels over a long table, and stops."""
    lefts = np.interp(np.arange(LENGTH), [4, LENGTH - 5], [0, 2 * WIDTH]).astype(int)
    return np.stack([table(seed, 3 * WIDTH)[:, left : left + WIDTH] for left in lefts])


def changed_from(frames, first, change):
    return np.concatenate([frames[:first], [change(frame) for frame in frames[first:]]])


def _shadow(frame):
    return np.broadcast_to(np.linspace(10, 70, WIDTH).astype(np.uint8)[:, None], frame.shape)


def _noise(frame):
    return np.random.default_rng(int(frame.sum())).integers(256, size=frame.shape, dtype=np.uint8)


# Each way to lose the view, with the fault that it is.
LOST_VIEWS = {
    "black": (np.zeros_like, "blank"),
    "one colour": (lambda frame: np.full_like(frame, (170, 170, 50)), "blank"),
    "noise": (_noise, "blank"),
    "a hand": (_shadow, "covered"),
    "a slip": (lambda frame: np.roll(frame, WIDTH // 10, axis=1), "displaced"),
    "a turn": (lambda frame: np.array(Image.fromarray(frame).rotate(25)), "displaced"),
}
