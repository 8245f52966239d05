"""What every judge offers, whichever way it was trained."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from densejudge.data_prep.episodes.cameras import describe_cameras
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError
from densejudge.limits import check_instruction
from densejudge.models.history import Memory, MemoryLimits
from densejudge.models.notes import Note
from densejudge.models.verdict import Grade

if TYPE_CHECKING:  # a served judge's client has no torch
    from densejudge.deploy.watching import Watcher
    from densejudge.models.checkpoint import JudgeCard
    from densejudge.models.explanation import Explanation
    from densejudge.models.readout import JudgeModel

log = logging.getLogger(__name__)

DEFAULT_PATIENCE_SECONDS = 5.0
UNNAMED_TASK = "unnamed task"  # stands in for the instruction, for a judge that reads none

T = TypeVar("T")
Instruction = str | Sequence[str] | None  # several wordings are averaged; None is the episode's
Frames = Sequence[int] | None  # None is all of them


@dataclass(frozen=True)
class Readings:
    """One value for each frame asked for. What the judge does not give is NaN."""

    progress: FloatArray
    spread: FloatArray  # the standard deviation of progress: the judge's uncertainty
    p_success: FloatArray  # if the episode ended at that frame

    def at(self, places: Sequence[int]) -> "Readings":
        return Readings(*(values[list(places)] for values in vars(self).values()))

    def by_frame(self) -> list["Readings"]:
        return [self.at([place]) for place in range(len(self.progress))]

    @classmethod
    def joined(cls, parts: Iterable["Readings"]) -> "Readings":
        """The frames of all the parts, in order."""
        columns = [np.empty((3, 0)), *(np.array([*vars(part).values()]) for part in parts)]
        return cls(*np.concatenate(columns, axis=1))

    @classmethod
    def mean(cls, parts: Iterable["Readings"]) -> "Readings":
        """Each frame's mean over the parts, such as the readings under several wordings."""
        return cls(*np.mean([list(vars(part).values()) for part in parts], axis=0))


class Judge(ABC):
    """Gives progress for each frame and a grade for each episode. Open one with `load_judge`.

    A subclass of your own needs only `progress` and `grade`. It then works in `watch`, an audit and
    the server. `watch` shows it the first frame and the newest; if it needs those between, give it
    `is_potential = False`. The trained judges work from batches: see `BatchedJudge`.
    """

    kind: ClassVar[str] = "custom"
    native: ClassVar[Literal["progress", "grade"]] = "progress"  # the other is adapted from it
    sees_frames: ClassVar[bool] = True  # or else it has stored answers, and cannot be probed

    # Only a judge that was opened from a checkpoint has these three.
    folder: Path | None = None
    model: "JudgeModel"
    card: "JudgeCard"

    @property
    def success_threshold(self) -> float:
        """An episode is a success if `p_success` at its last frame reaches this."""
        return 0.5

    @property
    def patience(self) -> float:
        """The seconds without progress after which `watch` calls a rollout stuck."""
        return DEFAULT_PATIENCE_SECONDS

    @property
    def reads_instruction(self) -> bool:
        return True

    @property
    def is_potential(self) -> bool:
        """Whether a frame is judged from itself, the first, and any memory of those between."""
        return self.native == "progress"

    @property
    def memory_limits(self) -> MemoryLimits | None:
        """None for a judge with no memory."""
        return None

    def read_after(
        self,
        memory: Memory | None,
        episode: Episode,
        frames: Sequence[int],
        kept: Sequence[bool],
        instruction: Instruction,
    ) -> tuple[Readings, Memory | None]:
        """Read these frames in order after `memory`, and add to it those that are `kept`."""
        raise UserError("this judge has no memory. Ask for its progress instead.")

    @abstractmethod
    def progress(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> FloatArray:
        """Progress in [0, 1] at each frame asked for, or at all of them."""

    @abstractmethod
    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        """The verdict on the episode, under its own instruction unless another is given."""

    def progress_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[FloatArray]:
        """`progress` for each episode, in order. `frames` has a list for each."""
        return [self.progress(*pair, instruction) for pair in zip_frames(episodes, frames)]

    def grade_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        """`grade` for each episode, in order."""
        return [self.grade(episode, instruction) for episode, _ in zip_frames(episodes, None)]

    def read(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> Readings:
        """Progress, its uncertainty and the chance of success, at each frame asked for."""
        return self.read_many([episode], [frames], instruction)[0]

    def read_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[Readings]:
        """`read` for each episode, in order. A grader's progress is its chance of success."""
        curves = self.progress_many(episodes, frames, instruction)
        return [Readings(curve, np.full(len(curve), np.nan), curve) for curve in curves]

    def watch(
        self,
        instruction: str | Sequence[str],
        goal: ArrayLike | None = None,
        fps: float = 30,
        *,
        patience: float | None = None,
    ) -> "Watcher":
        """Follow a rollout, frame by frame. `fps` is how often its `step` is called.

        It is stuck once it has gained no progress for `patience` seconds. By default a trained
        judge takes that time from the pauses in its own successes.
        """
        from densejudge.deploy.watching import Watcher  # that folder is built on this one

        return Watcher(
            self, instruction, goal, fps, self.patience if patience is None else patience
        )

    def success_many(
        self, episodes: Sequence[Episode], instruction: Instruction = None
    ) -> list[Grade]:
        """Grades of which only success will be read. Some judges can give those faster."""
        return self.grade_many(episodes, instruction)

    def final_progress(self, episode: Episode, instructions: Sequence[str]) -> FloatArray:
        """The last frame's progress under each instruction."""
        return np.array([self.progress(episode, [-1], text)[0] for text in instructions])

    def final_progress_many(
        self, episodes: Sequence[Episode], instructions: Sequence[Sequence[str]]
    ) -> list[FloatArray]:
        """`final_progress` for each episode, which has its own list of instructions."""
        return [self.final_progress(*pair) for pair in zip(episodes, instructions, strict=True)]

    def reusing_answers(self) -> AbstractContextManager[object]:
        """A block in which the weights do not change, so that a repeated request is judged once."""
        return nullcontext()

    def announced(self, work: Callable[[], T]) -> T:
        """Do `work`, which uses this judge, and return its result.

        A judge behind an endpoint first says how much it will send. To count that, it does the
        work once more beforehand with made-up answers, so `work` must not store what it is given.
        """
        return work()

    def explain(self, episode: Episode) -> "Explanation | None":
        """The nearest good end and the patches that differ, if the judge has examples to show."""
        return None

    def parts(self) -> "dict[str, Judge]":
        """Its networks that can judge alone, by name. The scorecard shows each."""
        return {}

    def without_routing(self) -> "Judge | None":
        """If it routes instructions to a backbone, the judge in which that reads them itself."""
        return None

    def calibration_notes(self) -> list[Note]:
        """The caveats that hold for all of this judge's verdicts."""
        return []

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        """The cameras to look through, as (name in training, name in the episode)."""
        return [(camera, camera) for camera in episode.cameras]

    def show_cameras(self, episodes: Iterable[Episode]) -> None:
        for used in dict.fromkeys(tuple(name for _, name in self.cameras_for(e)) for e in episodes):
            log.info(f"Cameras: {describe_cameras(used)}.")


def zip_frames(
    episodes: Sequence[Episode], frames: Sequence[Frames] | None
) -> list[tuple[Episode, Frames]]:
    """Each episode with the frames that are asked of it."""
    if isinstance(episodes, Episode):
        raise UserError("episodes is a single episode. Give a list, or call progress or grade.")
    if isinstance(episodes, str | Path | np.ndarray):
        raise _not_an_episode(episodes)
    episodes = list(episodes)
    for episode in episodes:
        if not isinstance(episode, Episode):
            raise _not_an_episode(episode)
    if frames is None:
        return [(episode, None) for episode in episodes]
    if len(frames) != len(episodes) or any(map(np.isscalar, frames)):
        raise UserError(
            f"frames needs a list of frame numbers for each of the {len(episodes)} episodes, such "
            "as [[0, -1], [5]]. None in place of a list is all of that episode's frames."
        )
    return list(zip(episodes, frames, strict=True))


def _not_an_episode(given: object) -> UserError:
    if isinstance(given, str | Path):
        remedy = f"Open it first: episode = read_episodes({str(given)!r})[0]"
    elif isinstance(given, Sequence) and len(given) and isinstance(given[0], Episode):
        remedy = "For several episodes, call progress_many or grade_many"
    else:
        remedy = "Make one from frames with Episode.from_arrays(frames, instruction)"
    return UserError(f"a judge takes an Episode, and was given a {type(given).__name__}. {remedy}.")


def wordings_for(episode: Episode, instruction: Instruction) -> list[str]:
    given = episode.instruction if instruction is None else instruction
    texts = [text.strip() for text in ([given] if isinstance(given, str) else given)]
    if not texts or not all(texts):
        raise UserError(
            f"{episode.origin.path}: episode {episode.id} has no instruction. Give one in the "
            "label table's instruction column, or as instruction= in Python."
        )
    for text in texts:
        check_instruction(text, f"episode {episode.id}")
    return texts
