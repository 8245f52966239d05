"""What a reader returns: a `Found`, with a `Recording` for each episode. No video is open yet."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.cameras import main_first
from densejudge.data_prep.episodes.episode import FloatArray, Wording
from densejudge.data_prep.episodes.streams import Stream
from densejudge.data_prep.tables.matching import curve_fingerprint
from densejudge.data_prep.tables.rows import Row
from densejudge.errors import UserError

# Cameras that were stopped one after another differ by a few frames. By more, they are not in step.
MAX_FRAMES_APART = 3
_MAX_EPISODES_NAMED = 10


@dataclass(kw_only=True)
class Recording:
    id: str
    other_ids: tuple[str, ...] = ()  # a label table may use these too, such as one camera's file
    cameras: dict[str, Callable[[], Stream]] = field(default_factory=dict)  # each opens a stream
    flipped: bool = False  # the reader turns the frames upright
    swapped_cameras: frozenset[str] = frozenset()  # in these the reader swaps red and blue
    instruction: str = ""
    task: str | None = None
    fps: float | None = None  # None: the main video's
    fps_is_assumed: bool = False
    seconds: FloatArray | None = None  # when each frame was filmed, if that is recorded
    joints: FloatArray | None = None
    joint_names: tuple[str, ...] = ()
    joint_column: str | None = None
    joint_log: str | None = None  # where the joints are, if nothing ties their rows to the frames
    labels: dict[str, Any] = field(default_factory=dict)  # fields of `Labels`
    progress: Callable[[int], FloatArray] | None = None  # given the number of frames
    curve: FloatArray | None = None
    goal: Path | None = None
    wordings: tuple[Wording, ...] = ()
    fault: str | None = None  # why it cannot be used, if the reader already knows

    @property
    def is_unfilmed(self) -> bool:
        """Whether it is sound, but only a curve or a row of labels."""
        return not self.cameras and self.fault is None

    def fingerprint(self, opened: Mapping[str, Stream] = {}) -> str | None:
        """From the default main camera as it is stored, so that no flag can change it.

        It is None if that camera cannot be read. `opened` has the streams that are open already.
        """
        if not self.cameras:
            return curve_fingerprint(self.curve)
        name = main_first(self.cameras)[0]
        with suppress(UserError):
            return (opened[name] if name in opened else self.cameras[name]()).fingerprint()
        return None

    def label(self, values: dict[str, Any]) -> None:
        """Take a row of the label table, which overrules what the files themselves say."""
        if "score" in values:
            self.labels.pop("ratings", None)  # they are of the score that is replaced
        self.labels |= values
        self.instruction = self.labels.pop("instruction", self.instruction)
        self.task = self.labels.pop("task", self.task)

    def set_rate(self, recorded: float | None, usual: float) -> None:
        """Take the recorded frame rate, or else assume the one that is usual for the format."""
        self.fps, self.fps_is_assumed = recorded or usual, recorded is None


@dataclass
class Found:
    """All that a reader finds at one path."""

    format: str
    recordings: list[Recording] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    holds_rollouts: bool = False
    doubt: str = ""  # what in its files suggests that some episodes failed, such as a column
    label_rows: dict[str, Row] = field(default_factory=dict)  # by id, a manifest's own labels
    file_names: dict[str, str] = field(default_factory=dict)  # by id, where the id is not the path
    # What the reader did or suspects about the frames. Each is shown unless the user gave the flag.
    flip_note: str = ""
    swap_note: str = ""
    _episodes_by_remark: dict[str, dict[str, None]] = field(default_factory=dict)

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def note_episode(self, id: object, remark: str) -> None:
        """Add an episode to the note "3 episode(s) REMARK", which names them."""
        self._episodes_by_remark.setdefault(remark, {})[str(id)] = None

    def every_note(self) -> list[str]:
        notes = list(self.notes)
        for remark, episodes in self._episodes_by_remark.items():
            named = ", ".join(list(episodes)[:_MAX_EPISODES_NAMED])
            more = " and more" if len(episodes) > _MAX_EPISODES_NAMED else ""
            notes.append(f"{len(episodes):,} episode(s) {remark}: {named}{more}.")
        return notes
