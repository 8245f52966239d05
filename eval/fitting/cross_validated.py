"""A judge that answers on each of its examples by a fit that left that example out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.models.explanation import Explanation
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.judge import Frames, Instruction, Judge, Readings
from densejudge.models.notes import Note
from densejudge.models.track_record import TrackRecord
from densejudge.models.verdict import Grade


def split_into_folds(tasks: Sequence[Sequence[Episode]], count: int) -> list[list[Episode]]:
    """Each task's successes and failures are dealt out evenly. Near copies share a fold."""
    episodes = [e for task in tasks for e in sorted(task, key=lambda e: not e.labels.success)]
    places: dict[int, int] = {}
    folds = defaultdict(list)
    for episode, group in zip(episodes, group_numbers(episodes), strict=True):
        folds[places.setdefault(group, len(places)) % count].append(episode)
    return list(folds.values())


class CrossValidated(Judge):
    """`whole` is fitted on all the examples, and judges every other episode."""

    kind = FewShotJudge.kind

    def __init__(self, whole: FewShotJudge, left_out_of: Mapping[Episode, FewShotJudge]) -> None:
        self.whole, self.card = whole, whole.card
        self._fold_judges = {_identity(episode): judge for episode, judge in left_out_of.items()}
        self._all = [whole, *dict.fromkeys(left_out_of.values())]

    def use_track_record(self, record: TrackRecord) -> None:
        for judge in self._all:
            judge.track_record = record

    def use_threshold(self, threshold: float | None) -> None:
        for judge in self._all:
            judge.given_threshold = threshold

    @property
    def success_threshold(self) -> float:
        return self.whole.success_threshold

    @property
    def reads_instruction(self) -> bool:
        return self.whole.reads_instruction

    def calibration_notes(self) -> list[Note]:
        return self.whole.calibration_notes()

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return self.whole.cameras_for(episode)

    def progress(
        self, episode: Episode, frames: Frames = None, instruction: Instruction = None
    ) -> FloatArray:
        return self._judge_of(episode).progress(episode, frames, instruction)

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        return self._judge_of(episode).grade(episode, instruction)

    def explain(self, episode: Episode) -> Explanation | None:
        return self._judge_of(episode).explain(episode)

    def read_many(
        self,
        episodes: Sequence[Episode],
        frames: Sequence[Frames] | None = None,
        instruction: Instruction = None,
    ) -> list[Readings]:
        asked = zip(episodes, frames or [None] * len(episodes), strict=True)
        return [self._judge_of(episode).read(episode, at, instruction) for episode, at in asked]

    @contextmanager
    def reusing_answers(self) -> Iterator[None]:
        with ExitStack() as stack:
            for judge in self._all:
                stack.enter_context(judge.reusing_answers())
            yield

    def _judge_of(self, episode: Episode) -> FewShotJudge:
        return self._fold_judges.get(_identity(episode), self.whole)


def _identity(episode: Episode) -> tuple[str, str]:
    """It stays the same when an episode is cut short or given another instruction."""
    return episode.origin.path, episode.id
