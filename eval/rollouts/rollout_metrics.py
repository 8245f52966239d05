"""Compute one rollout's figures from its curve, grade and labels."""

from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.figures.opd import COMPLETE, Version, opd
from densejudge.eval.rollouts.curves import (
    Span,
    stalls_and_regressions,
    without_idle_tail,
    without_small_turns,
)
from densejudge.eval.rollouts.events import Event, main_events
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.settings import DEFAULT_RATE, DEFAULT_SMOOTHING, AuditSettings
from densejudge.models.success import done_from, is_success

_FINISHED_BY_A_JUDGE = 0.9  # a learned judge seldom says 1


@dataclass(frozen=True)
class MetricSettings:
    """The settings that figures depend on, with defaults resolved. To compare, they must match."""

    curves: CurveSource | None
    opd_version: Version
    rate: float | None  # None: each curve's own points
    smoothing: float
    sustain: int
    whole_curve: bool
    threshold: float | None  # None: a grader's own verdict stands
    success_completes: bool

    @classmethod
    def from_settings(
        cls, settings: AuditSettings, curves: CurveSource | None, threshold: float | None
    ) -> "MetricSettings":
        smoothing = settings.smoothing
        return cls(
            curves=curves,
            opd_version=settings.opd_version,
            rate=settings.rate or (None if curves == "input" else DEFAULT_RATE),
            smoothing=DEFAULT_SMOOTHING * (curves == "judge") if smoothing is None else smoothing,
            sustain=settings.sustain,
            whole_curve=settings.whole_curve,
            threshold=threshold,
            success_completes=settings.success_completes,
        )

    @property
    def finished_from(self) -> float:
        """A curve that ends this high has finished, so its idle tail is not stagnation."""
        return _FINISHED_BY_A_JUDGE if self.curves == "judge" else COMPLETE

    def columns(self) -> dict[str, object]:
        """These settings as columns, which every row of every table repeats."""
        if self.curves is None:
            return {"success_threshold": self.threshold}
        return {
            "curves_from": self.curves,
            "opd_version": self.opd_version,
            "rate": self.rate or "as given",
            "smoothing": self.smoothing,
            "success_threshold": self.threshold,
            "sustain": self.sustain,
            "success_completes": self.success_completes,
            "whole_curve": self.whole_curve,
        }

    def descriptions(self) -> list[str]:
        """These settings in words, for the terminal and the report."""
        if self.curves is None:
            return ["no progress curves"]
        score = "chance of success" if self.curves == "judge" else "progress"
        return [
            f"OPD {self.opd_version}",
            f"curves from {'' if self.curves == 'true progress' else 'the '}{self.curves}",
            f"{self.rate:g} points a second" if self.rate else "points as given",
            f"turns under {self.smoothing:g} flattened" if self.smoothing else "no smoothing",
            f"a success ends with {score} ≥ {self.threshold:.4g}",
            *(["done counts as progress 1"] if self.success_completes else []),
            "whole curves"
            if self.whole_curve
            else f"idling at {self.finished_from:g} or more is not counted",
        ]


@dataclass(frozen=True, eq=False)
class RolloutMetrics:
    rollout: Rollout
    figures: dict[str, float]  # only those that are known
    smoothed: FloatArray | None = None  # the curve from point 0, to the recording's end
    end: int = 0  # the last point that the figures cover
    spans: tuple[Span, ...] = ()
    events: tuple[Event, ...] = ()
    lost_in: str | None = None  # a failure's stage, if those have names

    def verdict(self, name: str) -> bool | None:
        return bool(self.figures[name]) if name in self.figures else None

    @property
    def diagnosis(self) -> str:
        lost = [] if self.lost_in is None else [f"lost in {self.lost_in}"]
        text = "; ".join([*(event.text for event in self.events), *lost])
        return text[:1].upper() + text[1:]


def final_success_score(rollout: Rollout) -> float | None:
    """What the threshold is applied to."""
    if rollout.curve is not None:
        return float(rollout.curve.success_scores[-1])
    return rollout.grade.p_success if rollout.grade else None


def compute_metrics(rollout: Rollout, settings: MetricSettings) -> RolloutMetrics:
    labels, grade, curve = rollout.labels, rollout.grade, rollout.curve
    judged = grade.success if grade else None
    if (score := final_success_score(rollout)) is not None and settings.threshold is not None:
        judged = is_success(score, settings.threshold)
    success = judged if labels.success is None else labels.success
    known = {
        "success": success,
        "judged_success": judged,
        "labelled_success": labels.success,
        "score": grade.score if grade else None,
        "labelled_score": labels.score,
        "grader_success": grade.success if grade else None,
        "p_teleop": grade.p_teleop if grade else None,
        "steps": labels.steps,
        "reward": labels.reward,
        "seconds": labels.seconds,
    }
    figures = {name: float(value) for name, value in known.items() if value is not None}
    if curve is None or settings.threshold is None:
        return RolloutMetrics(rollout, figures)

    done = done_from(curve.success_scores, settings.threshold, settings.sustain)
    progress = without_small_turns(curve.progress, settings.smoothing)
    if settings.success_completes and success and done is not None:
        progress[done:] = 1
    measured = progress
    if not settings.whole_curve and progress[-1] >= settings.finished_from:
        measured = without_idle_tail(progress, settings.smoothing)
    figures |= opd(measured, settings.opd_version, success)

    finish = _finishing_point(rollout, progress, done, settings.smoothing) if success else None
    if finish is not None:
        figures["points_to_success"] = finish
        if rollout.seconds is not None:
            figures["seconds_to_success"] = float(rollout.seconds[finish])
    smoothed, spans = np.array([0, *progress]), stalls_and_regressions(measured)
    events = main_events(smoothed, spans, finish, rollout.seconds)
    return RolloutMetrics(rollout, figures, smoothed, len(measured), tuple(spans), tuple(events))


def _finishing_point(
    rollout: Rollout, progress: FloatArray, done: int | None, smoothing: float
) -> int:
    """When a success finished: by its label, else by the judge, else when its curve levels off."""
    frames = rollout.curve.frames if rollout.curve else None
    if rollout.labels.done_frame is not None and frames is not None:
        return min(int(np.searchsorted(frames, rollout.labels.done_frame)) + 1, len(frames))
    if done is not None:
        return done + 1
    # A curve that stays low has not seen the success at all, and says nothing of its time.
    return len(without_idle_tail(progress, smoothing) if progress[-1] >= 0.5 else progress)
