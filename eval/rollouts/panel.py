"""The judges of an audit: at most one for curves and one for grades, and perhaps none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from densejudge.errors import UserError
from densejudge.eval.rollouts.reading import CurveSource, with_own_curves
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import DEFAULT_RATE, AuditSettings
from densejudge.eval.rollouts.store import Store

if TYPE_CHECKING:
    from densejudge.eval.rollouts.stored_judge import StoredJudge
    from densejudge.models.checkpoint import Calibration


@dataclass(frozen=True)
class Panel:
    prm: "StoredJudge | None" = None
    grader: "StoredJudge | None" = None

    @classmethod
    def of(cls, checkpoints: Sequence[str]) -> "Panel":
        if not checkpoints:
            return cls()
        # Imported here, so that an audit of ready curves does not wait for torch.
        from densejudge.eval.rollouts.stored_judge import StoredJudge

        judges = list(map(StoredJudge, checkpoints))
        prms = [judge for judge in judges if judge.is_prm]
        graders = [judge for judge in judges if not judge.is_prm]
        for kind, alike in (("PRMs", prms), ("graders", graders)):
            if len(alike) > 1:
                raise UserError(
                    f"--judge: {alike[0].name} and {alike[1].name} are both {kind}. Give one PRM, "
                    "one grader, or one of each."
                )
        return cls(next(iter(prms), None), next(iter(graders), None))

    @property
    def members(self) -> "list[StoredJudge]":
        return [judge for judge in (self.prm, self.grader) if judge]

    @property
    def identities(self) -> dict[str, str]:
        return {judge.identity: judge.name for judge in self.members}

    @property
    def calibration(self) -> "Calibration | None":
        return self.members[0].card.calibration if self.members else None

    def judge(
        self, rollouts: Rollouts, settings: AuditSettings, store: Store
    ) -> tuple[Rollouts, CurveSource | None]:
        """The rollouts with their curves and grades, and where the curves come from."""

        def judge_one(rollout: Rollout) -> Rollout:
            episode, curve, grade = rollout.episode, rollout.curve, None
            if episode is None:
                raise UserError("it has no video for a judge to watch. Add one, or drop --judge.")
            if self.prm:
                curve = self.prm.curve(episode, settings.rate or DEFAULT_RATE, store)
            if self.grader:
                grade = self.grader.grade(episode, store, required=curve is None)
            return replace(rollout, curve=curve, grade=grade)

        if not self.members:
            if settings.held_out:
                raise UserError("--held_out needs the --judge that the episodes are held out from.")
            return with_own_curves(rollouts, settings.rate, truth=True)
        rollouts = self._recognise(rollouts, leave_out=settings.held_out)
        curves: CurveSource | None = "judge"
        if self.prm is None:
            rollouts, curves = with_own_curves(rollouts, settings.rate, truth=False)
        from densejudge.models.hardware import JUDGING_REMEDY, short_of_memory

        with short_of_memory(JUDGING_REMEDY):
            judged = rollouts.each(judge_one, "Judging")
        return judged.noting(*_on_grades(judged)), curves

    def _recognise(self, rollouts: Rollouts, *, leave_out: bool) -> Rollouts:
        """With the rollouts that a judge was trained or chosen on marked, or without them."""
        seen = {key: part for judge in self.members for key, part in judge.seen.items()}
        marked = [
            replace(rollout, seen=seen.get(rollout.episode.fingerprint))
            if rollout.episode
            else rollout
            for rollout in rollouts.kept
        ]
        unseen = [rollout for rollout in marked if not rollout.seen]
        if len(unseen) == len(marked):
            return rollouts
        known = f"judge was trained or chosen on {len(marked) - len(unseen)} of the {len(marked)}"
        if not leave_out:
            note = f"A {known} episodes, and will judge those too well. --held_out leaves them out."
            return replace(rollouts, kept=marked).noting(note)
        if not unseen:
            raise UserError(
                f"{rollouts.name}: a {known} episodes. Give others, or drop --held_out."
            )
        return replace(rollouts, kept=unseen).noting(f"A {known} episodes, which are not audited.")


def _on_grades(rollouts: Rollouts) -> list[str]:
    grades = [rollout.grade for rollout in rollouts.kept if rollout.grade]
    # A caveat's kind comes before its colon. Each episode shows its own in full.
    caveats = Counter(
        kind for grade in grades for kind in dict.fromkeys(n.partition(":")[0] for n in grade.notes)
    )
    notes = [
        f"The grader marks {n} of {len(grades)} grades: {kind}." for kind, n in caveats.items()
    ]
    if failed := sum(grade.error is not None for grade in grades):
        notes.append(
            f"The grader gave no verdict on {failed} of {len(grades)} episodes. They are not in "
            "the means of its figures."
        )
    return notes
