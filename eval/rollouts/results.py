"""The results of an audit, computed from rollouts that are already judged."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.data_prep.episodes.stage_levels import StageLevels
from densejudge.eval.rollouts.agreement import Agreement, agreement
from densejudge.eval.rollouts.embodied_clue import with_capability
from densejudge.eval.rollouts.failures import FailureSummary, failure_summaries, with_lost_stages
from densejudge.eval.rollouts.findings import Finding, findings
from densejudge.eval.rollouts.leaderboard import Leaderboard, leaderboard
from densejudge.eval.rollouts.learning import Learning
from densejudge.eval.rollouts.notes import episode_notes
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.rollout_metrics import MetricSettings, RolloutMetrics, compute_metrics
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.trust import JudgeTrust, checked_figures, familiarity_sentence
from densejudge.eval.rollouts.verdicts import with_verdicts

_JUDGE_NAMES = {"judge": "The PRM", "input": "The input's judge", "true progress": "True progress"}


@dataclass(frozen=True)
class AuditResults:
    data: str
    metric_settings: MetricSettings
    episodes: list[RolloutMetrics]
    left_out: dict[Rollout, str]
    seen_by_judge: list[Rollout]  # not audited, since a judge was trained or validated on them
    leaderboard: Leaderboard
    agreements: dict[str, Agreement]  # by the judge that gave the verdicts
    notes: list[str]
    judges: Sequence[JudgeTrust] = ()
    learning: Learning | None = None

    @property
    def everything_read(self) -> list[Rollout]:
        return [*(e.rollout for e in self.episodes), *self.left_out, *self.seen_by_judge]

    @property
    def findings(self) -> list[Finding]:
        return findings(self.leaderboard, self.failures.values(), self.not_judged)

    @property
    def failures(self) -> dict[str, FailureSummary]:
        policies = [row.policy for row in self.leaderboard.rankings[0].rows]
        return failure_summaries(self.episodes, policies)

    @property
    def not_judged(self) -> dict[str, int]:
        """How many episodes have no verdict and no label, for each reason that the judge gave."""
        unknown = [episode for episode in self.episodes if "success" not in episode.figures]
        return dict(Counter(e.not_judged for e in unknown if e.not_judged).most_common())

    @property
    def familiarity(self) -> str:
        return familiarity_sentence([e.rollout for e in self.episodes]) if self.judges else ""

    @property
    def needs_labels(self) -> bool:
        """Whether a judge was asked, and no label checks it."""
        if self.metric_settings.verdicts is None or self.metric_settings.curves == "true progress":
            return False
        rollouts = [episode.rollout for episode in self.episodes]
        return not any(r.labels.success is not None and r.can_check_the_judge for r in rollouts)


def compute_results(
    rollouts: Rollouts,
    curves: CurveSource | None,
    settings: AuditSettings,
    judges: Sequence[JudgeTrust] = (),
    stage_levels: Mapping[str, StageLevels] = {},
    learning: Learning | None = None,
) -> AuditResults:
    is_learned = learning is not None and learning.gives_verdicts
    judges = judges if learning is None else learning.trust(judges)
    rollouts, verdicts = with_verdicts(rollouts, settings, is_learned=is_learned)
    metric_settings = MetricSettings.from_settings(settings, curves, verdicts)
    episodes, capability_notes = with_capability(
        [compute_metrics(rollout, metric_settings) for rollout in rollouts.kept], settings.step_cap
    )
    episodes = with_lost_stages(episodes, stage_levels)
    checked = checked_figures(rollouts.kept, judges, curves, verdicts)
    board = leaderboard(episodes, list(rollouts.left_out), settings, verdicts, checked)
    return AuditResults(
        judges=judges,
        learning=learning,
        data=rollouts.name,
        metric_settings=metric_settings,
        episodes=episodes,
        left_out=rollouts.left_out,
        seen_by_judge=rollouts.seen_by_judge,
        leaderboard=board,
        agreements=_agreements(rollouts.kept, metric_settings),
        notes=[
            *rollouts.notes,
            *board.notes,
            *episode_notes(episodes, metric_settings),
            *capability_notes,
        ],
    )


def _agreements(rollouts: Sequence[Rollout], settings: MetricSettings) -> dict[str, Agreement]:
    if settings.curves and settings.curves_decide:
        is_learned = settings.verdicts and settings.verdicts.threshold_from == "learning"
        name = "The learned judge" if is_learned else _JUDGE_NAMES[settings.curves]
        found = {
            name: agreement(rollouts, "verdict"),
            "The grader": agreement(rollouts, "grade"),
        }
    else:
        found = {"The grader": agreement(rollouts, "verdict")}
    return {judge: result for judge, result in found.items() if result}
