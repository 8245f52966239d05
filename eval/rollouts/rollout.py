"""One attempt by a policy, with what has been found out about it so far."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Labels, Part
from densejudge.errors import UserError
from densejudge.eval.rollouts.curves import Curve
from densejudge.eval.scorecard.section import judge_each

if TYPE_CHECKING:  # an audit of ready curves does not wait for torch
    from densejudge.models.judge import Grade

log = logging.getLogger(__name__)


class Fatal(Exception):
    """A user's error that is no rollout's fault, and so ends the audit."""


@dataclass(frozen=True)
class Filmstrip:
    frames: list[int]
    aspect: float  # one frame's width over its height
    image: str  # the frames side by side, as WebP in base 64


@dataclass(frozen=True, eq=False, kw_only=True)
class Rollout:
    id: str
    dataset: str  # the path it was read from
    policy: str
    task: str
    instruction: str
    labels: Labels
    episode: Episode | None  # None: the input has a curve or labels, and no video
    ready_curve: FloatArray | None
    seen: Part | None = None  # by a judge, in its training
    curve: Curve | None = None
    grade: "Grade | None" = None
    filmstrip: Filmstrip | None = None

    @property
    def scene(self) -> tuple[str, str] | None:
        """What it shares with other policies' attempts from the same start."""
        return None if self.labels.seed is None else (self.task, self.labels.seed)

    @property
    def seconds(self) -> FloatArray | None:
        """The time of the start and of each point of the curve."""
        if self.episode is None or self.curve is None or self.curve.frames is None:
            return None
        return np.array([0, *self.curve.frames]) / self.episode.fps


@dataclass(frozen=True)
class Rollouts:
    """Those still in the audit, and an account of the rest."""

    name: str
    kept: list[Rollout]
    left_out: dict[Rollout, str] = field(default_factory=dict)  # with the cause
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.kept:
            raise UserError(
                f"{self.name}: none of the {len(self.left_out)} episode(s) can be audited. One "
                f"cause: {[*self.left_out.values()][-1]}"
            )

    def each(self, step: Callable[[Rollout], Rollout], title: str) -> "Rollouts":
        """After this step. A rollout that it refuses is left out, with the cause."""
        try:
            # Every process has the episode already, so it is not sent with the result.
            done, causes = judge_each(self.kept, lambda r: replace(step(r), episode=None), title)
        except Fatal as error:
            raise UserError(str(error)) from None
        for id, cause in causes.items():
            log.warning(f"Skipped episode {id}: {cause}")
        refused = {rollout: causes[rollout.id] for rollout in self.kept if rollout.id in causes}
        kept = [replace(after, episode=before.episode) for before, after in done]
        return replace(self, kept=kept, left_out=self.left_out | refused)

    def noting(self, *notes: str) -> "Rollouts":
        return replace(self, notes=[*self.notes, *notes])
