"""Judge a rollout's frames as they come. `watch` and `ProgressReward` are built on this."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.live_pictures import LivePictures
from densejudge.data_prep.episodes.streams import LazyStream, Pixels
from densejudge.limits import check_episode_length
from densejudge.models.history import Memory
from densejudge.models.success import is_success

if TYPE_CHECKING:
    from densejudge.models.judge import Instruction, Judge, Readings

Images = Mapping[str, Pixels]  # by camera


class LiveRollout:
    """Each frame costs one pass. For a potential, a rollout of any length takes no more memory."""

    def __init__(self, judge: "Judge", instruction: "Instruction", fps: float) -> None:
        self._judge, self._instruction, self._fps = judge, instruction, fps
        self._pictures = LivePictures(fps)
        self._opening: dict[int, Images] = {}  # the frames that could still become the start
        self._start = 0  # the frame that the judge takes as the start
        self._history: list[Images] = []  # the frames that the judge sees before a new one
        self._memory: Memory | None = None
        self._last_sound: tuple[Episode, Readings] | None = None
        self._is_broken = False
        self.frames_read = 0

    def read(self, now: Episode) -> "Readings":
        """The reading of `now`, an episode of one frame. If judging fails, the frame is not kept.

        A frame that shows nothing gets the reading of the last one that did.
        """
        images = {camera: now.frames([0], camera)[0] for camera in now.cameras}
        pictures = self._pictures.after(images, self._judge.cameras_for(now)[0][1])
        is_needed = pictures.is_opening or pictures.start != self._start
        opening = self._opening | {self.frames_read: images} if is_needed else {}
        if pictures.fault and self._last_sound:
            readings = self._last_sound[1]
        else:
            history, memory = self._history, self._memory
            if pictures.start != self._start:  # the frames before the new start were stray
                history = [opening[frame] for frame in range(pictures.start, self.frames_read)]
                memory = None
            readings = self._judge_after(history, memory, now, images, pictures.start)
            self._start = pictures.start
        self._pictures, self._opening, self._is_broken = pictures, opening, bool(pictures.fault)
        self.frames_read += 1
        return readings

    def is_done(self) -> bool:
        """Whether the judge would call the rollout a success, if it ended at the last frame."""
        if self._last_sound is None or self._is_broken or not self._pictures.has_moved:
            return False
        so_far, readings = self._last_sound
        if not is_success(readings.p_success, self._judge.success_threshold):
            return False
        [grade] = self._judge.success_many([so_far], self._instruction)
        # With a memory, this grade lacks the frames between, and tells only what is withheld.
        return grade.withheld is None if self._judge.memory_limits else bool(grade.success)

    def _judge_after(
        self, history: list[Images], memory: Memory | None, now: Episode, images: Images, start: int
    ) -> "Readings":
        frames = [*(history[:1] if self._judge.is_potential else history), images]
        check_episode_length(len(frames), "the rollout")
        streams = {name: LazyStream(len(frames), partial(_read, frames, name)) for name in images}
        so_far = replace(now, streams=streams, is_excerpt=True)
        if (limits := self._judge.memory_limits) is None:
            [readings] = self._judge.read_many([so_far], [[-1]], self._instruction)
        else:
            kept = {len(so_far) - 1: limits.remembers(self.frames_read - start, self._fps)}
            if memory is None:  # a memory begins with the start
                kept = {0: True} | kept
            readings, memory = self._judge.read_after(
                memory, so_far, [*kept], [*kept.values()], self._instruction
            )
            readings = readings.at([-1])
        self._history, self._memory, self._last_sound = frames, memory, (so_far, readings)
        return readings


def _read(frames: Sequence[Images], camera: str, at: Sequence[int]) -> list[Pixels]:
    return [frames[index][camera] for index in at]
