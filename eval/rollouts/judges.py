"""The judges of an audit: at most one for curves and one for grades, and perhaps none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.stage_levels import StageLevels
from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.cached_judge import CachedJudge
from densejudge.eval.rollouts.held_out import with_seen_marked, without_seen
from densejudge.eval.rollouts.reading import CurveSource, with_input_curves
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import DEFAULT_RATE, AuditSettings
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.models.judge import UNNAMED_TASK, Judge

BATCH_SIZE = 16  # episodes; an interruption loses the work on one batch at most
GENERAL_CURVES_NOTE = (
    "With no --judge, the curves are the general judge's, which reads no instruction. One that is "
    "trained on your robot does better. --judge none audits the labels alone."
)
_NO_INSTRUCTION = (
    "it has no instruction. Give the task as --instruction, or in a label table's instruction "
    "column."
)


@dataclass(frozen=True)
class AuditJudges:
    prm: CachedJudge | None = None
    grader: CachedJudge | None = None

    @classmethod
    def of(cls, given: Sequence[str | Judge]) -> "AuditJudges":
        """A judge that gives both curves and grades gives whichever no other judge does."""
        judges = [CachedJudge(judge) for judge in given if str(judge).lower() != "none"]
        prms = [judge for judge in judges if not judge.gives_grades]
        graders = [judge for judge in judges if not judge.gives_curves]
        either = [judge for judge in judges if judge.gives_curves and judge.gives_grades]
        (prms if graders else graders).extend(either)
        for kind, alike in (("PRMs", prms), ("graders", graders)):
            if len(alike) > 1:
                raise UserError(
                    f"--judge: {alike[0].name} and {alike[1].name} are both {kind}. Give one PRM, "
                    "one grader, or one of each."
                )
        return cls(next(iter(prms + either), None), next(iter(graders), None))

    @property
    def present(self) -> list[CachedJudge]:
        return [judge for judge in dict.fromkeys((self.prm, self.grader)) if judge]

    @property
    def trust(self) -> list[JudgeTrust]:
        """Each judge's verdict on those of its outputs that the audit uses."""
        return [
            replace(
                judge.trust(
                    ["progress", "success"] if judge is self.prm else ["success", "score", "source"]
                ),
                gives_curves=judge is self.prm,
                gives_grades=judge is self.grader,
            )
            for judge in self.present
        ]

    @property
    def names_by_digest(self) -> dict[str, str]:
        return {judge.checkpoint_digest: judge.name for judge in self.present}

    @property
    def stage_levels(self) -> dict[str, StageLevels]:
        return self.prm.stage_levels if self.prm else {}

    def judge(
        self, rollouts: Rollouts, settings: AuditSettings, cache: ResultCache
    ) -> tuple[Rollouts, CurveSource | None]:
        """The rollouts with their curves and grades, and where the curves come from."""
        if not self.present:
            if settings.held_out:
                raise UserError("--held_out needs the --judge that the episodes are held out from.")
            return with_input_curves(rollouts, settings.rate, use_true_progress=True)
        from densejudge.models.hardware import JUDGING_REMEDY, explain_out_of_memory

        seen = {
            key: part for judge in self.present for key, part in judge.split_by_fingerprint.items()
        }
        rollouts = with_seen_marked(rollouts, seen).with_notes(*self._unknown_training_notes())
        if not settings.rabc:  # that export needs the curves of the judge's own episodes too
            rollouts = without_seen(rollouts, settings)
        curves: CurveSource | None = "judge"
        if self.prm is None:
            rollouts, curves = with_input_curves(rollouts, settings.rate, use_true_progress=False)
        rate = settings.rate or DEFAULT_RATE
        step = partial(self._judge_batch, rate=rate, cache=cache)
        judge_all: Callable[[], Rollouts] = partial(
            rollouts.map_batches, step, "Judging", BATCH_SIZE
        )
        for judge in self.present:
            judge_all = partial(judge.announced, judge_all)
        with explain_out_of_memory(JUDGING_REMEDY):
            rollouts = judge_all()
        return without_seen(rollouts, settings) if settings.rabc else rollouts, curves

    def _judge_batch(self, batch: list[Rollout], rate: float, cache: ResultCache) -> list[Rollout]:
        episodes = list(map(self._episode_to_judge, batch))
        if self.prm:
            judged = self.prm.curves(episodes, rate, cache)
            batch = [
                replace(rollout, curve=curve, curve_grade=grade)
                for rollout, (curve, grade) in zip(batch, judged, strict=True)
            ]
        if self.grader:
            required = any(rollout.curve is None for rollout in batch)
            grades = self.grader.grades(episodes, cache, required=required)
            batch = [replace(r, grade=grade) for r, grade in zip(batch, grades, strict=True)]
        return batch

    def _episode_to_judge(self, rollout: Rollout) -> Episode:
        if rollout.episode is None:
            raise UserError("it has no video for a judge to watch. Add one, or drop --judge.")
        if rollout.episode.instruction.strip():
            return rollout.episode
        if any(judge.reads_instruction for judge in self.present):
            raise UserError(_NO_INSTRUCTION)
        return replace(rollout.episode, instruction=UNNAMED_TASK)

    def _unknown_training_notes(self) -> list[str]:
        return [
            f"{judge.name} does not say which episodes it was trained on, so none is left out."
            for judge in self.present
            if judge.folder is None
        ]


def default_judges(rollouts: Rollouts) -> tuple[AuditJudges, Rollouts]:
    """The general judge, for videos that come with no curves. The rollouts get a note on it."""
    if any(
        r.episode is None or r.input_curve is not None or r.labels.progress is not None
        for r in rollouts.kept
    ):
        return AuditJudges(), rollouts
    from densejudge.models.checkpoint import read_card
    from densejudge.models.comparison.encoder import why_unavailable
    from densejudge.models.few_shot.settings import FewShotSettings
    from densejudge.models.loading import GENERAL, checkpoint_folder

    if cause := why_unavailable(
        FewShotSettings.checked(read_card(checkpoint_folder(GENERAL)).settings)
    ):
        unavailable = f"The general judge could not be used. {cause}"
        # With every outcome labelled, the success rates are the same without it.
        if any(rollout.labels.success is None for rollout in rollouts.kept):
            raise UserError(
                f"{unavailable} Give --judge CHECKPOINT, or --judge none to audit the labels alone."
            )
        return AuditJudges(), rollouts.with_notes(f"{unavailable} So there are no curves.")
    return AuditJudges.of([GENERAL]), rollouts.with_notes(GENERAL_CURVES_NOTE)
