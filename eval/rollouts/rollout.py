"""One episode of a policy, with the curve, grade and thumbnails that the audit adds to it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Labels, Origin, Part
from densejudge.data_prep.episodes.summary import outcomes_line
from densejudge.errors import UserError
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.eval.scoring.sampling import Curve
from densejudge.models.notes import UNFAMILIAR, Note
from densejudge.models.verdict import Grade

log = logging.getLogger(__name__)


class JudgeLoadError(Exception):
    """A judge failed to load. It is not a `UserError`, which would only skip the rollout."""


@dataclass(frozen=True)
class Filmstrip:
    frames: list[int]
    aspect: float  # one frame's width over its height
    columns: int
    image: str  # the frames in a grid, as WebP in base 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Rollout:
    id: str
    dataset: str  # the path it was read from
    policy: str  # as in "act @ 2000", if the policy has several training steps
    policy_without_step: str = ""
    task: str
    instruction: str
    labels: Labels
    episode: Episode | None  # None: the input has a curve or labels, and no video
    input_curve: FloatArray | None  # progress that came with the data, from some other judge
    seen_in: Part | None = None  # the split that had it when a judge was trained
    curve: Curve | None = None  # without the start, whose progress OPD takes to be 0
    curve_grade: Grade | None = None  # from the judge of the curve
    grade: Grade | None = None  # from the grader
    verdict: Grade | None = None  # the one of those two that decides, at the audit's threshold
    filmstrip: Filmstrip | None = None
    good_end: str | None = None  # its end beside the nearest good one, as WebP in base 64

    @property
    def scene(self) -> tuple[str, str] | None:
        """The task and seed, which are the same for all rollouts from one starting state."""
        return None if self.labels.seed is None else (self.task, self.labels.seed)

    @property
    def seconds(self) -> FloatArray | None:
        """The time of the start and of each point of the curve."""
        if self.episode is None or self.curve is None or self.curve.frames is None:
            return None
        return self.episode.seconds([0, *self.curve.frames])

    @property
    def unfamiliar(self) -> tuple[Note, ...] | None:
        """The ways in which it is unlike a judge's training data. None if no judge can tell."""
        grades = [g for g in (self.curve_grade, self.grade) if g and g.familiar is not None]
        notes = [note for grade in grades for note in grade.notes if note.kind in UNFAMILIAR]
        return tuple(dict.fromkeys(notes)) if grades else None

    @property
    def can_check_the_judge(self) -> bool:
        """Whether its label would be a fair test of a verdict.

        After a takeover, a label may be of the task's outcome or of the policy's.
        """
        return self.seen_in is None and not self.labels.assisted


@dataclass(frozen=True)
class Rollouts:
    """The rollouts still in the audit, those left out, and notes for the report."""

    name: str
    kept: list[Rollout]
    left_out: dict[Rollout, str] = field(default_factory=dict)  # with the cause
    notes: list[str] = field(default_factory=list)
    seen_by_judge: list[Rollout] = field(default_factory=list)  # in its training or validation

    def __post_init__(self) -> None:
        if not self.kept:
            raise UserError(
                f"{self.name}: none of the {len(self.left_out)} episode(s) can be audited. One "
                f"cause: {[*self.left_out.values()][-1]}"
            )

    def map(self, step: Callable[[Rollout], Rollout], title: str) -> "Rollouts":
        """`map_batches`, for a step that takes one rollout at a time."""
        return self.map_batches(lambda batch: [step(batch[0])], title, batch_size=1)

    def map_batches(
        self, step: Callable[[list[Rollout]], list[Rollout]], title: str, batch_size: int
    ) -> "Rollouts":
        """The rollouts that `step` returns. One that it refuses is left out, with the cause."""

        def without_episodes(batch: list[Rollout]) -> list[Rollout]:
            # Every process has the episodes already, so they are not sent with the results.
            return [replace(rollout, episode=None) for rollout in step(batch)]

        try:
            done, causes = judge_in_batches(self.kept, without_episodes, title, batch_size)
        except JudgeLoadError as error:
            raise UserError(str(error)) from None
        for id, cause in causes.items():
            log.warning(f"Skipped episode {id}: {cause}")
        refused = {rollout: causes[rollout.id] for rollout in self.kept if rollout.id in causes}
        kept = [replace(after, episode=before.episode) for before, after in done]
        return replace(self, kept=kept, left_out=self.left_out | refused)

    def describe_outcomes(self) -> str:
        """The outcomes before any judging. An audit takes no episode for a demonstration."""
        return outcomes_line((rollout.labels, Origin()) for rollout in self.kept)

    def with_notes(self, *notes: str) -> "Rollouts":
        return replace(self, notes=[*self.notes, *notes])
