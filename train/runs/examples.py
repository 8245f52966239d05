"""What all judges' training examples share. Each is a pure function of (seed, epoch, index)."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.tables.wordings import OtherTasks, Wordings
from densejudge.errors import UserError
from densejudge.train.runs.mixture import Mixture

log = logging.getLogger(__name__)

MAX_KEPT_PIXELS = 1 << 29  # of decoded frames, kept in memory for the next epoch
_MAX_FAULTS_IN_A_ROW = 20


@dataclass
class Example:
    episode: str
    unreadable: dict[str, str] = field(default_factory=dict)  # episodes passed over, with causes


E = TypeVar("E", bound=Example)


class Examples(torch.utils.data.Dataset[E], ABC):
    """An epoch has as many examples as episodes: one of each, unless sources have weights."""

    def __init__(self, episodes: Sequence[Episode], wordings: Wordings, seed: int) -> None:
        self.episodes, self.wordings, self.seed = episodes, wordings, seed
        self._mixture = Mixture(episodes, seed)
        for share in self._mixture.describe():
            log.info(share)
        self._others = OtherTasks(episodes, wordings)
        # In shared memory, so that persistent dataloader workers see it change.
        self._epoch = torch.zeros((), dtype=torch.long).share_memory_()

    @abstractmethod
    def draw(self, index: int, random: Generator) -> E: ...

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: int) -> E:
        return self._in_epoch(int(self._epoch), index)

    def shuffled_example(self, number: int) -> E:
        """For loops of our own: the examples of one shuffled epoch after another."""
        return self._in_epoch(*self._shuffled(number))

    def shuffled_episode(self, number: int) -> Episode:
        """The episode of that example, without decoding anything."""
        return self.episodes[self._mixture.episode_at(*self._shuffled(number))]

    def _shuffled(self, number: int) -> tuple[int, int]:
        epoch, place = divmod(number, len(self))
        return epoch, int(np.random.default_rng([self.seed, epoch]).permutation(len(self))[place])

    def _in_epoch(self, epoch: int, index: int) -> E:
        """A video may turn out to be broken halfway; then the next episode stands in."""
        random = np.random.default_rng([self.seed, epoch, index])
        unreadable: dict[str, str] = {}
        first = self._mixture.episode_at(epoch, index)
        for offset in range(_MAX_FAULTS_IN_A_ROW):
            at = (first + offset) % len(self)
            try:
                example = self.draw(at, random)
            except UserError as error:
                unreadable[self.episodes[at].id] = str(error)
            else:
                example.unreadable |= unreadable
                return example
        raise UserError(f"too many videos are broken, such as {unreadable.popitem()[1]}")

    def shuffled_wordings(self, instruction: str, random: Generator) -> list[str]:
        """The instruction and its wordings in a random order, led half the time by the original."""
        others = [wording.text for wording in self.wordings.of(instruction, "train")]
        others = [others[at] for at in random.permutation(len(others))]
        place = 0 if random.random() < 0.5 else 1
        return [*others[:place], instruction, *others[place:]]

    def wrong_instruction(self, episode: Episode, random: Generator) -> tuple[str, str] | None:
        """Another task's instruction, and a wording of it."""
        if not (others := self._others.of(episode.instruction)):
            return None
        instruction = others[int(random.integers(len(others)))]
        return instruction, self.shuffled_wordings(instruction, random)[0]

    def near_miss(self, episode: Episode, chance: float, random: Generator) -> str | None:
        """A near miss of a success's instruction, with this chance. With none, nothing is drawn."""
        listed = self.wordings.near_misses(episode.instruction, "train")
        if not (listed and chance and episode.labels.success) or random.random() >= chance:
            return None
        return listed[int(random.integers(len(listed)))].text


def drop_cameras(
    cameras: Sequence[str], dropout: float, random: Generator
) -> list[tuple[str, str]]:
    """The main camera and a random few of the others, as (trained name, episode's name)."""
    main, *others = cameras
    return [(name, name) for name in [main, *(n for n in others if random.random() >= dropout)]]
