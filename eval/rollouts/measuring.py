"""One rollout's figures, and the method by which every rollout's are made."""

from dataclasses import dataclass

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.figures.opd import Version, opd
from densejudge.eval.rollouts.curves import (
    Span,
    successful_points,
    sustained,
    troubles,
    without_small_turns,
)
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.settings import DEFAULT_RATE, DEFAULT_SMOOTHING, AuditSettings

_UNDONE = 0.25  # a fall of this much after a success is worth a mention


@dataclass(frozen=True)
class Method:
    """The settings with their defaults resolved. Figures are comparable only under one method."""

    curves: CurveSource | None
    opd_version: Version
    rate: float | None  # None: each curve's own points
    smoothing: float
    sustain: int
    whole_curve: bool
    threshold: float | None  # None: a grader's own verdict stands
    success_completes: bool

    @classmethod
    def of(
        cls, settings: AuditSettings, curves: CurveSource | None, threshold: float | None
    ) -> "Method":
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
        """For every row of every table."""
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

    def phrases(self) -> list[str]:
        if self.curves is None:
            return ["no progress curves"]
        evidence = "chance of success" if self.curves == "judge" else "progress"
        return [
            f"OPD {self.opd_version}",
            f"curves from {'' if self.curves == 'true progress' else 'the '}{self.curves}",
            f"{self.rate:g} points a second" if self.rate else "points as given",
            f"turns under {self.smoothing:g} flattened" if self.smoothing else "no smoothing",
            f"done when {evidence} ≥ {self.threshold:.4g}"
            + f" for {self.sustain} points" * (self.sustain > 1),
            *(["done counts as progress 1"] if self.success_completes else []),
            "whole curves" if self.whole_curve else "curves end when first done",
        ]


@dataclass(frozen=True, eq=False)
class Measured:
    rollout: Rollout
    figures: dict[str, float]  # only those that are known
    path: FloatArray | None = None  # the smoothed curve from point 0, to the recording's end
    end: int = 0  # the last point that counts
    spans: tuple[Span, ...] = ()
    diagnosis: str = ""

    def verdict(self, name: str) -> bool | None:
        return bool(self.figures[name]) if name in self.figures else None


def evidence_of(rollout: Rollout, sustain: int) -> float | None:
    """The highest threshold at which the rollout is judged a success."""
    if rollout.curve is not None:
        return float(sustained(rollout.curve.evidence, sustain).max())
    return rollout.grade.p_success if rollout.grade else None


def measure(rollout: Rollout, method: Method) -> Measured:
    labels, grade, curve = rollout.labels, rollout.grade, rollout.curve
    evidence = evidence_of(rollout, method.sustain)
    judged = grade.success if grade else None
    if evidence is not None and method.threshold is not None:
        judged = evidence >= method.threshold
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
    if curve is None or method.threshold is None:
        return Measured(rollout, figures)

    done = successful_points(curve.evidence, method.threshold, method.sustain)
    done &= labels.success is not False  # a known failure is neither completed nor cut short
    progress = without_small_turns(curve.progress, method.smoothing)
    if method.success_completes:  # or a success, cut just short of 1, would not count for M100
        progress[done] = 1
    first = int(done.argmax()) + 1 if done.any() else None
    end = len(progress) if first is None or method.whole_curve else first
    figures |= opd(progress[:end], method.opd_version, success)
    if first is not None and success:
        figures["points_to_success"] = first
        if rollout.seconds is not None:
            figures["seconds_to_success"] = float(rollout.seconds[first])
    path, spans = np.array([0, *progress]), troubles(progress[:end])
    diagnosis = _diagnosis(path, spans, first, rollout.seconds)
    return Measured(rollout, figures, path, end, tuple(spans), diagnosis)


def _diagnosis(
    path: FloatArray, spans: list[Span], done: int | None, seconds: FloatArray | None
) -> str:
    """What the curve shows: its deepest fall, its longest stall and how it ends."""

    def at(point: int) -> str:
        return f"point {point}" if seconds is None else f"{seconds[point]:.1f} s"

    def told(span: Span) -> str:
        kind, start, end = span
        if kind == "regression":
            return f"fell from {path[start]:.0%} to {path[end]:.0%} after {at(start)}"
        until = "on" if end == len(path) - 1 else f"to {at(end)}"
        return f"stalled at {path[end]:.0%} from {at(start)} {until}"

    falls = sorted(
        (s for s in spans if s.kind == "regression"), key=lambda s: path[s.start] - path[s.end]
    )
    stalls = sorted((s for s in spans if s.kind == "stall"), key=lambda s: s.end - s.start)
    worst = sorted(falls[-1:] + stalls[-1:], key=lambda span: span.start)
    events = [(span.start, told(span)) for span in worst]
    if done is not None:
        undone = ", then undone" if path[done] - path[-1] >= _UNDONE else ""
        events.append((done, f"done at {at(done)}{undone}"))
    elif not any(span.end == len(path) - 1 for span in worst):
        events.append((len(path), f"ended at {path[-1]:.0%}"))
    return "; ".join(text for _, text in sorted(events, key=lambda e: e[0])).capitalize()
