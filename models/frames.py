"""Frames at the size that a backbone takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from cachetools import LRUCache
from PIL import Image

from densejudge.data_prep.episodes.cameras import SCENE, prompt_role
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels, read_in_order

T = TypeVar("T")
R = TypeVar("R")


def resize(image: Pixels, side: int) -> Pixels:
    """A square, squeezed and not cropped, so that nothing at the edge of the scene is lost."""
    return np.array(Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC))


def caption(camera: str) -> str:
    """The words before an extra camera's images."""
    return f"\n{prompt_role(camera).replace(SCENE, 'other view')}:"


def prefetched(decode: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, but a thread works on the next item while the caller has this one."""
    with ThreadPoolExecutor(1) as thread:
        ready = None
        for item in items:
            ready, last = thread.submit(decode, item), ready
            if last is not None:
                yield last.result()
        if ready is not None:
            yield ready.result()


class FrameLoader:
    """Decodes and resizes frames, and keeps the last `keep` for training to ask for again."""

    def __init__(self, side: int, keep: int = 0) -> None:
        self.side = side
        self._kept: LRUCache[tuple[Episode, str, int], Pixels] = LRUCache(keep)

    def load(self, episode: Episode, camera: str, frames: Sequence[int]) -> list[Pixels]:
        found = {f: self._kept[key] for f in frames if (key := (episode, camera, f)) in self._kept}
        if missing := sorted(set(frames) - found.keys()):
            images = read_in_order(episode.streams[camera], missing)
            for frame, image in zip(missing, images, strict=True):
                found[frame] = resize(image, self.side)
                if self._kept.maxsize:
                    self._kept[episode, camera, frame] = found[frame]
        return [found[frame] for frame in frames]
