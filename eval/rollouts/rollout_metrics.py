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
from densejudge.eval.rollouts.events import Event, Finish, how_it_failed, main_events
from densejudge.eval.rollouts.reading import CurveSource
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.settings import DEFAULT_RATE, DEFAULT_SMOOTHING, AuditSettings
from densejudge.eval.rollouts.verdicts import VerdictSource
from densejudge.models.success import done_from

_FINISHED_BY_A_JUDGE = 0.9  # a learned judge seldom says 1
_OPD_1_5_OF_THE_OUTCOME = ("M100", "SQS", "FNS")
_TAKEN_OVER = "a person took over"


@dataclass(frozen=True)
class MetricSettings:
    """The settings that figures depend on, with defaults resolved. To compare, they must match."""

    curves: CurveSource | None
    opd_version: Version
    rate: float | None  # None: each curve's own points
    smoothing: float
    sustain: int
    whole_curve: bool
    verdicts: VerdictSource | None  # None: no judge was asked
    success_completes: bool

    @classmethod
    def from_settings(
        cls, settings: AuditSettings, curves: CurveSource | None, verdicts: VerdictSource | None
    ) -> "MetricSettings":
        default_smoothing = DEFAULT_SMOOTHING if curves == "judge" else 0.0
        return cls(
            curves=curves,
            opd_version=settings.opd_version,
            rate=settings.rate or (None if curves == "input" else DEFAULT_RATE),
            smoothing=default_smoothing if settings.smoothing is None else settings.smoothing,
            sustain=settings.sustain,
            whole_curve=settings.whole_curve,
            verdicts=verdicts,
            success_completes=settings.success_completes,
        )

    @property
    def threshold(self) -> float | None:
        return self.verdicts.threshold if self.verdicts else None

    @property
    def curves_decide(self) -> bool:
        """Whether the verdicts are from the judge of the curves, and not from a grader."""
        return self.verdicts is not None and self.verdicts.judge == "curves"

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
        phrases = [
            f"OPD {self.opd_version}",
            f"curves from {'' if self.curves == 'true progress' else 'the '}{self.curves}",
            f"{self.rate:g} points a second" if self.rate else "points as given",
            f"turns under {self.smoothing:g} flattened" if self.smoothing else "no smoothing",
        ]
        if self.curves_decide and self.threshold is not None:
            score = "chance of success" if self.curves == "judge" else "progress"
            phrases.append(f"a success ends with {score} ≥ {self.threshold:.4g}")
        if self.success_completes:
            phrases.append("done counts as progress 1")
        idling = f"idling at {self.finished_from:g} or more is not counted"
        return [*phrases, "whole curves" if self.whole_curve else idling]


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
    def p_success(self) -> float | None:
        """The judge's chance of success, which it gives even if it withholds the verdict."""
        return self.figures.get("p_success")

    @property
    def threshold(self) -> float | None:
        return self.rollout.verdict.success_threshold if self.rollout.verdict else None

    @property
    def not_judged(self) -> str | None:
        """Why the judge withheld its verdict, or could not give one, and the next step."""
        grade = self.rollout.verdict
        if grade is None or grade.success is not None:
            return None
        if grade.withheld:
            return f"{grade.withheld.sentence}."
        return "The judge's answer could not be read. Label the episode." if grade.error else None

    @property
    def why_failed(self) -> str | None:
        """A failure's cause: by its label, else by the grader, else from its curve."""
        labels, grade = self.rollout.labels, self.rollout.grade
        if self.verdict("success") is not False:
            return None
        if labels.cause or labels.assisted:
            return labels.cause or _TAKEN_OVER
        if grade and grade.cause:
            return grade.cause
        return None if self.smoothed is None else how_it_failed(self.smoothed, self.spans)

    @property
    def diagnosis(self) -> str:
        parts = [event.text for event in self.events]
        if self.rollout.labels.assisted:
            parts.append(_TAKEN_OVER)
        if self.lost_in is not None:
            parts.append(f"lost in {self.lost_in}")
        text = "; ".join(parts)
        return text[:1].upper() + text[1:]


def compute_metrics(rollout: Rollout, settings: MetricSettings) -> RolloutMetrics:
    figures = _figures_of_the_whole(rollout)
    if rollout.curve is None:
        return RolloutMetrics(rollout, figures)

    success = bool(figures["success"]) if "success" in figures else None
    done = _judged_done_from(rollout, settings)
    progress = without_small_turns(rollout.curve.progress, settings.smoothing)
    if settings.success_completes and success and done is not None:
        progress[done:] = 1
    measured = progress
    if not settings.whole_curve and progress[-1] >= settings.finished_from:
        measured = without_idle_tail(progress, settings.smoothing)
    figures |= opd(measured, settings.opd_version, success)
    if success is None and settings.opd_version == "1.5":  # `opd` guessed the outcome from MP
        figures = {k: v for k, v in figures.items() if k not in _OPD_1_5_OF_THE_OUTCOME}

    finish = _finish(rollout, progress, done, settings.smoothing) if success else None
    seconds = rollout.seconds
    if finish is not None:
        figures["points_to_success"] = finish.point
        if seconds is not None:
            figures["seconds_to_success"] = float(seconds[finish.point])
    smoothed, spans = np.array([0, *progress]), stalls_and_regressions(measured)
    events = main_events(smoothed, spans, finish, seconds)
    return RolloutMetrics(rollout, figures, smoothed, len(measured), tuple(spans), tuple(events))


def _figures_of_the_whole(rollout: Rollout) -> dict[str, float]:
    """The figures that come from labels and grades, and need no curve."""
    labels, grade, verdict = rollout.labels, rollout.grade, rollout.verdict
    judged = verdict.success if verdict else None
    success = judged if labels.success is None else labels.success
    known = {
        "success": False if labels.assisted else success,
        "judged_success": judged,
        "labelled_success": labels.success,
        "p_success": verdict.p_success if verdict else None,
        "score": grade.score if grade else None,
        "labelled_score": labels.score,
        "grader_success": grade.success if grade else None,
        "p_teleop": grade.p_teleop if grade else None,
        "steps": labels.steps,
        "reward": labels.reward,
        "seconds": labels.seconds,
    }
    return {name: float(value) for name, value in known.items() if value is not None}


def _judged_done_from(rollout: Rollout, settings: MetricSettings) -> int | None:
    """The index from which the curve stays done, if its judge passes the episode."""
    verdict, curve = rollout.verdict, rollout.curve
    if not (settings.curves_decide and curve and verdict and verdict.success):
        return None
    if verdict.success_threshold is None:
        return None
    return done_from(curve.p_success, verdict.success_threshold, settings.sustain)


def _finish(rollout: Rollout, progress: FloatArray, done: int | None, smoothing: float) -> Finish:
    """When a success finished: by its label, else by the judge, else when its curve levels off."""
    frames = rollout.curve.frames if rollout.curve else None
    if rollout.labels.done_frame is not None and frames is not None:
        point = int(np.searchsorted(frames, rollout.labels.done_frame)) + 1
        return Finish(min(point, len(frames)), "label")
    if done is not None:
        return Finish(done + 1, "judge")
    # A curve that stays low has not seen the success at all, and says nothing of its time.
    until_level = without_idle_tail(progress, smoothing) if progress[-1] >= 0.5 else progress
    return Finish(len(until_level), None)
