"""Compute one rollout's figures from its curve, grade and labels."""

from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.figures.opd import Version, opd
from densejudge.eval.rollouts.curves import (
    Span,
    stalls_and_regressions,
    successful_points,
    window_minimum,
    without_small_turns,
)
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.settings import DEFAULT_RATE, DEFAULT_SMOOTHING, AuditSettings

_NOTABLE_FALL = 0.25  # the diagnosis mentions a fall of this much after a success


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
        peak_score = "chance of success" if self.curves == "judge" else "progress"
        return [
            f"OPD {self.opd_version}",
            f"curves from {'' if self.curves == 'true progress' else 'the '}{self.curves}",
            f"{self.rate:g} points a second" if self.rate else "points as given",
            f"turns under {self.smoothing:g} flattened" if self.smoothing else "no smoothing",
            f"done when {peak_score} ≥ {self.threshold:.4g}"
            + f" for {self.sustain} points" * (self.sustain > 1),
            *(["done counts as progress 1"] if self.success_completes else []),
            "whole curves" if self.whole_curve else "curves end when first done",
        ]


@dataclass(frozen=True, eq=False)
class RolloutMetrics:
    rollout: Rollout
    figures: dict[str, float]  # only those that are known
    smoothed: FloatArray | None = None  # the curve from point 0, to the recording's end
    end: int = 0  # the last point that the figures cover
    spans: tuple[Span, ...] = ()
    diagnosis: str = ""

    def verdict(self, name: str) -> bool | None:
        return bool(self.figures[name]) if name in self.figures else None


def peak_success_score(rollout: Rollout, sustain: int) -> float | None:
    """The highest threshold at which the rollout is judged a success."""
    if rollout.curve is not None:
        return float(window_minimum(rollout.curve.success_scores, sustain).max())
    return rollout.grade.p_success if rollout.grade else None


def compute_metrics(rollout: Rollout, metric_settings: MetricSettings) -> RolloutMetrics:
    labels, grade, curve = rollout.labels, rollout.grade, rollout.curve
    peak_score = peak_success_score(rollout, metric_settings.sustain)
    judged = grade.success if grade else None
    if peak_score is not None and metric_settings.threshold is not None:
        judged = peak_score >= metric_settings.threshold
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
    if curve is None or metric_settings.threshold is None:
        return RolloutMetrics(rollout, figures)

    done = successful_points(
        curve.success_scores, metric_settings.threshold, metric_settings.sustain
    )
    done &= labels.success is not False  # a labelled failure is never done, whatever the judge says
    progress = without_small_turns(curve.progress, metric_settings.smoothing)
    if metric_settings.success_completes:  # otherwise a success that peaks at 0.98 would miss M100
        progress[done] = 1
    first = int(done.argmax()) + 1 if done.any() else None
    end = len(progress) if first is None or metric_settings.whole_curve else first
    figures |= opd(progress[:end], metric_settings.opd_version, success)
    if first is not None and success:
        figures["points_to_success"] = first
        if rollout.seconds is not None:
            figures["seconds_to_success"] = float(rollout.seconds[first])
    smoothed, spans = np.array([0, *progress]), stalls_and_regressions(progress[:end])
    diagnosis = _diagnosis(smoothed, spans, first, rollout.seconds)
    return RolloutMetrics(rollout, figures, smoothed, end, tuple(spans), diagnosis)


def _diagnosis(
    smoothed: FloatArray, spans: list[Span], done: int | None, seconds: FloatArray | None
) -> str:
    """A sentence on the curve's deepest fall, its longest stall and how it ends."""

    def at(point: int) -> str:
        return f"point {point}" if seconds is None else f"{seconds[point]:.1f} s"

    def describe(span: Span) -> str:
        kind, start, end = span
        if kind == "regression":
            return f"fell from {smoothed[start]:.0%} to {smoothed[end]:.0%} after {at(start)}"
        until = "on" if end == len(smoothed) - 1 else f"to {at(end)}"
        return f"stalled at {smoothed[end]:.0%} from {at(start)} {until}"

    falls = sorted(
        (s for s in spans if s.kind == "regression"),
        key=lambda s: smoothed[s.start] - smoothed[s.end],
    )
    stalls = sorted((s for s in spans if s.kind == "stall"), key=lambda s: s.end - s.start)
    worst = sorted(falls[-1:] + stalls[-1:], key=lambda span: span.start)
    events = [(span.start, describe(span)) for span in worst]
    if done is not None:
        undone = ", then undone" if smoothed[done] - smoothed[-1] >= _NOTABLE_FALL else ""
        events.append((done, f"done at {at(done)}{undone}"))
    elif not any(span.end == len(smoothed) - 1 for span in worst):
        events.append((len(smoothed), f"ended at {smoothed[-1]:.0%}"))
    return "; ".join(text for _, text in sorted(events, key=lambda e: e[0])).capitalize()
