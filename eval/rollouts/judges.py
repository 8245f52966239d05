"""The judges of an audit: at most one for curves and one for grades, and perhaps none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.reading import CurveSource, with_input_curves
from densejudge.eval.rollouts.rollout import UNNAMED_TASK, Rollout, Rollouts
from densejudge.eval.rollouts.settings import DEFAULT_RATE, AuditSettings
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.models.history import MemoryLimits

if TYPE_CHECKING:
    from densejudge.eval.rollouts.cached_judge import CachedJudge
    from densejudge.models.checkpoint import Calibration

BATCH_SIZE = 16  # episodes; an interruption loses the work on one batch at most
_NO_INSTRUCTION = (
    "it has no instruction. Give the task as --instruction, or in a label table's instruction "
    "column."
)


@dataclass(frozen=True)
class AuditJudges:
    prm: "CachedJudge | None" = None
    grader: "CachedJudge | None" = None

    @classmethod
    def from_checkpoints(cls, checkpoints: Sequence[str]) -> "AuditJudges":
        if not (checkpoints := [name for name in checkpoints if name.lower() != "none"]):
            return cls()
        # Imported here, so that an audit of ready curves does not wait for torch.
        from densejudge.eval.rollouts.cached_judge import CachedJudge

        judges = list(map(CachedJudge, checkpoints))
        prms = [judge for judge in judges if judge.is_prm]
        graders = [judge for judge in judges if not judge.is_prm]
        for kind, alike in (("PRMs", prms), ("graders", graders)):
            if len(alike) > 1:
                raise UserError(
                    f"--judge: {alike[0].name} and {alike[1].name} are both {kind}. Give one PRM, "
                    "one grader, or one of each."
                )
        # An untuned backbone grades, and gives the curves too if no PRM does.
        prms += [judge for judge in graders if judge.is_untuned]
        return cls(next(iter(prms), None), next(iter(graders), None))

    @property
    def present(self) -> "list[CachedJudge]":
        return [judge for judge in dict.fromkeys((self.prm, self.grader)) if judge]

    @property
    def trust(self) -> list[JudgeTrust]:
        """Each judge's verdict on those of its outputs that the audit uses."""
        return [
            judge.trust(["progress", "success"] if judge.is_prm else ["success", "score", "source"])
            for judge in self.present
        ]

    @property
    def names_by_digest(self) -> dict[str, str]:
        return {judge.checkpoint_digest: judge.name for judge in self.present}

    @property
    def calibration(self) -> "Calibration | None":
        return self.present[0].card.calibration if self.present else None

    def judge(
        self, rollouts: Rollouts, settings: AuditSettings, cache: ResultCache
    ) -> tuple[Rollouts, CurveSource | None]:
        """The rollouts with their curves and grades, and where the curves come from."""

        def judge_batch(batch: list[Rollout]) -> list[Rollout]:
            episodes = [rollout.episode for rollout in batch if rollout.episode is not None]
            if len(episodes) < len(batch):
                raise UserError("it has no video for a judge to watch. Add one, or drop --judge.")
            if not all(episode.instruction.strip() for episode in episodes):
                if any(judge.reads_instruction for judge in self.present):
                    raise UserError(_NO_INSTRUCTION)
                episodes = [replace(episode, instruction=UNNAMED_TASK) for episode in episodes]
            if self.prm:
                curves = self.prm.curves(episodes, settings.rate or DEFAULT_RATE, cache)
                batch = [replace(r, curve=curve) for r, curve in zip(batch, curves, strict=True)]
            if self.grader:
                required = any(rollout.curve is None for rollout in batch)
                grades = self.grader.grades(episodes, cache, required=required)
                batch = [replace(r, grade=grade) for r, grade in zip(batch, grades, strict=True)]
            for judge in (judge for judge in self.present if judge.card.familiarity):
                batch = [
                    replace(r, unfamiliar=tuple(dict.fromkeys([*(r.unfamiliar or ()), *notes])))
                    for r, notes in zip(batch, judge.unfamiliar(episodes, cache), strict=True)
                ]
            return batch

        if not self.present:
            if settings.held_out:
                raise UserError("--held_out needs the --judge that the episodes are held out from.")
            return with_input_curves(rollouts, settings.rate, use_true_progress=True)
        rollouts = self._mark_training_episodes(rollouts, leave_out=settings.held_out)
        curves: CurveSource | None = "judge"
        if self.prm is None:
            rollouts, curves = with_input_curves(rollouts, settings.rate, use_true_progress=False)
        from densejudge.models.hardware import JUDGING_REMEDY, explain_out_of_memory

        with explain_out_of_memory(JUDGING_REMEDY):
            judged = rollouts.map_batches(judge_batch, "Judging", BATCH_SIZE)
        return judged.with_notes(*_grade_notes(judged), *self._history_notes(judged)), curves

    def _history_notes(self, rollouts: Rollouts) -> list[str]:
        if self.prm is None or (memory := self.prm.card.memory) is None:
            return []
        limits, episodes = (
            MemoryLimits(memory.rate, memory.longest),
            [r.episode for r in rollouts.kept],
        )
        if not (long := sum(bool(e and limits.notes(len(e), e.fps)) for e in episodes)):
            return []
        return [
            f"{long} episode(s) last longer than the {memory.longest / memory.rate:.0f} s that the "
            "judge's memory was trained on, so it may lose count in them."
        ]

    def _mark_training_episodes(self, rollouts: Rollouts, *, leave_out: bool) -> Rollouts:
        """Mark the rollouts that a judge was trained or chosen on, or `leave_out` those."""
        seen = {
            key: part for judge in self.present for key, part in judge.split_by_fingerprint.items()
        }
        marked = [
            replace(rollout, seen_in=seen.get(rollout.episode.fingerprint))
            if rollout.episode
            else rollout
            for rollout in rollouts.kept
        ]
        unseen = [rollout for rollout in marked if not rollout.seen_in]
        if len(unseen) == len(marked):
            return rollouts
        known = (
            f"judge was trained or validated on {len(marked) - len(unseen)} of the {len(marked)}"
        )
        if not leave_out:
            note = f"A {known} episodes, and will judge those too well. --held_out leaves them out."
            return replace(rollouts, kept=marked).with_notes(note)
        if not unseen:
            raise UserError(
                f"{rollouts.name}: a {known} episodes. Give others, or drop --held_out."
            )
        return replace(
            rollouts, kept=unseen, seen_by_judge=[r for r in marked if r.seen_in]
        ).with_notes(f"A {known} episodes, which are not audited.")


def default_judges(rollouts: Rollouts) -> tuple[AuditJudges, Rollouts]:
    """The general judge, for videos that come with no curves. The rollouts get a note on it."""
    if not rollouts.kept or any(
        r.episode is None or r.input_curve is not None or r.labels.progress is not None
        for r in rollouts.kept
    ):
        return AuditJudges(), rollouts
    from densejudge.models.comparison.encoder import why_unavailable
    from densejudge.models.loading import GENERAL
    from densejudge.models.settings import PrmSettings

    judges = AuditJudges.from_checkpoints([GENERAL])
    if cause := why_unavailable(PrmSettings.checked(judges.present[0].card.settings)):
        return AuditJudges(), rollouts.with_notes(f"The general judge could not be used. {cause}")
    return judges, rollouts.with_notes(
        "With no --judge, the curves are the general judge's, which reads no instruction. One "
        "that is trained on your robot does better. --judge none audits the labels alone."
    )


def _grade_notes(rollouts: Rollouts) -> list[str]:
    """Notes that count the grades with each kind of caveat, and those with no verdict."""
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
