"""All that an audit finds, worked out from judged rollouts. No judge is asked again here."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from densejudge.errors import UserError
from densejudge.eval.figures.opd import COMPLETE
from densejudge.eval.rollouts.calibration import Agreement, agreement, recalibrated
from densejudge.eval.rollouts.clue import with_capability
from densejudge.eval.rollouts.leaderboard import Leaderboard, leaderboard, unlike_mixes
from densejudge.eval.rollouts.measuring import Measured, Method, measure
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import AuditSettings

if TYPE_CHECKING:
    from densejudge.models.checkpoint import Calibration

_UNVALIDATED = "so its threshold is unvalidated. --recalibrate fits one to success labels."
_JUDGED_BY = {"judge": "The PRM", "input": "The input's judge", "true progress": "True progress"}


@dataclass(frozen=True)
class Findings:
    data: str
    method: Method
    episodes: list[Measured]
    left_out: dict[Rollout, str]
    leaderboard: Leaderboard
    agreements: dict[str, Agreement]  # by who gave the verdicts
    notes: list[str]

    @property
    def needs_labels(self) -> bool:
        judged = any("judged_success" in episode.figures for episode in self.episodes)
        labelled = any("labelled_success" in episode.figures for episode in self.episodes)
        return judged and not labelled and self.method.curves != "true progress"


def findings(
    rollouts: Rollouts,
    curves: CurveSource | None,
    calibration: "Calibration | None",
    settings: AuditSettings,
) -> Findings:
    """`calibration` is that of the PRM, or with none, of the grader."""
    threshold, notes = _threshold(rollouts, curves, calibration, settings)
    method = Method.of(settings, curves, threshold)
    episodes, on_capability = with_capability(
        [measure(rollout, method) for rollout in rollouts.kept], settings.step_cap
    )
    verdicts = {_JUDGED_BY[curves]: "judged_success"} if curves else {}
    verdicts["The grader"] = "grader_success" if curves else "judged_success"
    return Findings(
        data=rollouts.name,
        method=method,
        episodes=episodes,
        left_out=rollouts.left_out,
        leaderboard=leaderboard(episodes, list(rollouts.left_out), settings),
        agreements={who: a for who, name in verdicts.items() if (a := agreement(episodes, name))},
        notes=[
            *rollouts.notes,
            *notes,
            *unlike_mixes(episodes),
            *_unlike_rates(rollouts, method),
            *on_capability,
        ],
    )


def _threshold(
    rollouts: Rollouts,
    curves: CurveSource | None,
    calibration: "Calibration | None",
    settings: AuditSettings,
) -> tuple[float | None, list[str]]:
    if curves in ("input", "true progress"):
        own, doubt = COMPLETE, "A learned judge seldom reaches 0.99" * (curves == "input")
    elif calibration is not None:
        own = calibration.success_threshold
        doubt = "" if calibration.validated else "The judge was not calibrated on real failures"
    elif settings.recalibrate or settings.success_threshold is not None:
        raise UserError(
            f"{rollouts.name}: there is no verdict to set a threshold on. Give --judge."
        )
    else:
        return None, []
    given = settings.success_threshold
    if settings.recalibrate:
        fitted, account = recalibrated(
            rollouts.kept, settings.sustain, own if given is None else given
        )
        return fitted, [account]
    if given is not None:
        return given, []
    return own if curves else None, [f"{doubt}, {_UNVALIDATED}"] if doubt else []


def _unlike_rates(rollouts: Rollouts, method: Method) -> list[str]:
    """A note, if some curves have fewer points a second than stated, or than other curves."""
    rates = [
        (len(seconds) - 1) / seconds[-1]
        for rollout in rollouts.kept
        if (seconds := rollout.seconds) is not None and seconds[-1]
    ]
    if not rates or min(rates) > 0.75 * (method.rate or max(rates)):
        return []
    return [
        f"The curves have {min(rates):.2g} to {max(rates):.2g} points a second. PPL and STR are "
        "comparable only at one rate: give a --rate that all can meet."
    ]
