"""The results of an audit, computed from rollouts that are already judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from densejudge.data_prep.episodes.stage_levels import StageLevels
from densejudge.errors import UserError
from densejudge.eval.figures.opd import COMPLETE, STAGNANT_STEP
from densejudge.eval.rollouts.calibration import Agreement, agreement, fit_threshold
from densejudge.eval.rollouts.embodied_clue import with_capability
from densejudge.eval.rollouts.leaderboard import Leaderboard, leaderboard, task_mix_notes
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.rollout_metrics import MetricSettings, RolloutMetrics, compute_metrics
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.stages import lost_stage_sentences, with_lost_stages
from densejudge.eval.rollouts.trust import JudgeTrust, familiarity_sentence

if TYPE_CHECKING:
    from densejudge.models.checkpoint import Calibration

_UNVALIDATED = "so its threshold is unvalidated. --recalibrate fits one to success labels."
_JUDGE_NAMES = {"judge": "The PRM", "input": "The input's judge", "true progress": "True progress"}


@dataclass(frozen=True)
class AuditResults:
    data: str
    metric_settings: MetricSettings
    episodes: list[RolloutMetrics]
    left_out: dict[Rollout, str]
    everything_read: list[Rollout]
    leaderboard: Leaderboard
    agreements: dict[str, Agreement]  # by the judge that gave the verdicts
    notes: list[str]
    judges: Sequence[JudgeTrust] = ()

    @property
    def familiarity(self) -> str:
        return familiarity_sentence([e.rollout for e in self.episodes]) if self.judges else ""

    @property
    def lost_stages(self) -> list[str]:
        return lost_stage_sentences(self.episodes)

    @property
    def needs_labels(self) -> bool:
        judged = any("judged_success" in episode.figures for episode in self.episodes)
        labelled = any("labelled_success" in episode.figures for episode in self.episodes)
        return judged and not labelled and self.metric_settings.curves != "true progress"


def compute_results(
    rollouts: Rollouts,
    curves: CurveSource | None,
    calibration: "Calibration | None",
    settings: AuditSettings,
    judges: Sequence[JudgeTrust] = (),
    stage_levels: Mapping[str, StageLevels] = {},
) -> AuditResults:
    """`calibration` is the PRM's, or the grader's if there is no PRM."""
    threshold, notes = _threshold(rollouts, curves, calibration, settings)
    metric_settings = MetricSettings.from_settings(settings, curves, threshold)
    episodes, capability_notes = with_capability(
        [compute_metrics(rollout, metric_settings) for rollout in rollouts.kept], settings.step_cap
    )
    episodes = with_lost_stages(episodes, stage_levels)
    verdicts = {_JUDGE_NAMES[curves]: "judged_success"} if curves else {}
    verdicts["The grader"] = "grader_success" if curves else "judged_success"
    board = leaderboard(episodes, list(rollouts.left_out), settings)
    return AuditResults(
        judges=judges,
        data=rollouts.name,
        metric_settings=metric_settings,
        episodes=episodes,
        left_out=rollouts.left_out,
        everything_read=[*rollouts.kept, *rollouts.left_out, *rollouts.seen_by_judge],
        leaderboard=board,
        agreements={who: a for who, name in verdicts.items() if (a := agreement(episodes, name))},
        notes=[
            *rollouts.notes,
            *notes,
            *board.notes,
            *task_mix_notes(episodes),
            *_sampling_rate_notes(rollouts, metric_settings),
            *_slow_curve_notes(episodes),
            *capability_notes,
        ],
    )


def _threshold(
    rollouts: Rollouts,
    curves: CurveSource | None,
    calibration: "Calibration | None",
    settings: AuditSettings,
) -> tuple[float | None, list[str]]:
    """The success threshold, and notes on it. None leaves a grader's own verdicts as they are."""
    if curves in ("input", "true progress"):
        own, warning = COMPLETE, "A learned judge seldom reaches 0.99" * (curves == "input")
    elif calibration is not None:
        own = calibration.success_threshold
        warning = (
            "" if calibration.validated else "The judge was calibrated on too few real failures"
        )
    elif settings.recalibrate or settings.success_threshold is not None:
        raise UserError(
            f"{rollouts.name}: there is no verdict to set a threshold on. Give --judge."
        )
    else:
        return None, []
    given = settings.success_threshold
    if settings.recalibrate:
        fitted, note = fit_threshold(rollouts.kept, own if given is None else given)
        return fitted, [note]
    if given is not None:
        return given, []
    return own if curves else None, [f"{warning}, {_UNVALIDATED}"] if warning else []


def _slow_curve_notes(episodes: Sequence[RolloutMetrics]) -> list[str]:
    """A note, if STR takes the steady progress of some long curves for standing still."""
    slow = sum(
        episode.figures.get("STR", 0) > 0.5 and not any(s.kind == "stall" for s in episode.spans)
        for episode in episodes
    )
    if not slow:
        return []
    return [
        f"{slow} curve(s) have a high STR but no stall. STR counts every step under "
        f"{STAGNANT_STEP:g}, which slow and steady progress has too. A lower --rate gives larger "
        "steps."
    ]


def _sampling_rate_notes(rollouts: Rollouts, metric_settings: MetricSettings) -> list[str]:
    """A note, if some curves have fewer points a second than stated, or than other curves."""
    rates = [
        (len(seconds) - 1) / seconds[-1]
        for rollout in rollouts.kept
        if (seconds := rollout.seconds) is not None and seconds[-1]
    ]
    if not rates or min(rates) > 0.75 * (metric_settings.rate or max(rates)):
        return []
    return [
        f"The curves have {min(rates):.2g} to {max(rates):.2g} points a second. PPL and STR are "
        "comparable only at one rate: give a --rate that all can meet."
    ]
