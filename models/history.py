"""Which frames a judge with memory remembers, and how a rollout is read through it in order.

It remembers frames at a fixed rate of its own. So a frame's progress depends neither on later
frames, nor on which others are asked for.
"""

from collections.abc import Sequence
from math import floor
from typing import TYPE_CHECKING, NamedTuple

from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.notes import Note, NoteKind

if TYPE_CHECKING:
    from densejudge.models.judge import Instruction, Judge, Readings


class MemoryLimits(NamedTuple):
    rate: float  # frames remembered each second
    longest: int  # the most that any history had in training

    def remembers(self, frame: int, fps: float) -> bool:
        """The first frame, and then the first in each stretch of 1 / rate seconds."""
        stretch, before = (floor(at * self.rate / fps + 1e-6) for at in (frame, frame - 1))
        return stretch > before

    def remembered_before(self, stop: int, fps: float) -> list[int]:
        return [frame for frame in range(stop) if self.remembers(frame, fps)]

    def history(self, episode: Episode, stop: int) -> list[int]:
        """The frames before `stop` that are remembered. Pair records have only the start."""
        stop = stop if episode.labels.hops is None else min(stop, 1)
        return self.remembered_before(stop, episode.fps)

    def notes(self, frames: int, fps: float) -> list[Note]:
        """A caveat, if a rollout of this many frames is longer than any in training."""
        if frames * min(self.rate / fps, 1) <= self.longest + 1:
            return []
        detail = (
            f"it lasts {frames / fps:.0f} s, and the memory was trained on at most "
            f"{self.longest / self.rate:.0f} s"
        )
        return [Note(NoteKind.LONG_HISTORY, detail)]


# All that a judge remembers of a rollout: for each wording, a fixed count of numbers.
Memory = list[list[float]]


def read_in_order(
    judge: "Judge", episode: Episode, asked: Sequence[int], instruction: "Instruction", size: int
) -> tuple[dict[int, "Readings"], Memory | None]:
    """A reading of each asked frame, `size` frames at a time, and the memory before the last."""
    assert judge.memory_limits is not None
    remembered = set(judge.memory_limits.history(episode, max(asked, default=0)))
    frames, memory = sorted(remembered.union(asked)), None
    readings: dict[int, Readings] = {}
    for start in range(0, len(frames), size):
        part = frames[start : start + size]
        kept = [frame in remembered for frame in part]
        found, memory = judge.read_after(memory, episode, part, kept, instruction)
        readings |= {frame: found.at([place]) for place, frame in enumerate(part)}
    return readings, memory
