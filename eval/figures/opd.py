"""Outcome, process and diagnosis figures of a progress curve (PRM-as-a-Judge, arXiv 2603.21669)."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.errors import UserError

Version = Literal["1.0", "1.5"]

MILESTONES = {"M25": 0.25, "M50": 0.5, "M75": 0.75, "M100": 1.0}
STAGNANT_STEP = 0.005
COMPLETE = 0.99  # version 1.5 takes a curve that gets this far for a success


def opd(
    curve: ArrayLike, version: Version = "1.0", success: bool | None = None
) -> dict[str, float]:
    """The OPD figures of one episode, as fractions.

    Args:
        curve: Progress from 0 to 1 after each step. Progress before the first is taken as 0.
        version: `"1.0"` is the paper's: MP, M25, M50, M75, M100, PPL, CRA and STR. `"1.5"` is its
            later toolkit's, which adds DRR if the curve ever falls, and SQS for a success or FNS
            for a failure.
        success: The outcome, which only version 1.5 reads. By default, whether MP is 0.99 or more.

    PPL and STR depend on the sampling rate and the judge's noise, so compare curves at one rate.
    """
    if version not in get_args(Version):
        raise UserError(f'the OPD version is {version!r}. Give "1.0" or "1.5", as text.')
    progress = checked_curve(curve)
    steps = np.abs(np.diff(progress, prepend=0))
    drawdown = np.maximum.accumulate(progress) - progress
    peak, travelled = float(progress.max()), float(steps.sum())
    figures = {
        "MP": peak,
        **{name: float(peak >= level) for name, level in MILESTONES.items()},
        "PPL": _capped_ratio(progress[-1] ** 2, travelled),
        "CRA": float(drawdown.mean()),
        "STR": float(np.mean(steps < STAGNANT_STEP)),
    }
    if version == "1.0":
        return figures

    succeeded = peak >= COMPLETE if success is None else bool(success)
    figures["M100"] = float(succeeded)
    figures["PPL"] = _capped_ratio(peak**2, travelled)
    figures["CRA"] = _capped_ratio(figures["CRA"], peak)
    if drawdown.any():
        trough = int(drawdown.argmax())
        figures["DRR"] = _capped_ratio(progress[trough:].max() - progress[trough], drawdown[trough])
    if succeeded:
        figures["SQS"] = (
            0.5 * figures["PPL"] + 0.3 * (1 - figures["CRA"]) + 0.2 * (1 - figures["STR"])
        )
    else:
        figures["FNS"] = 0.5 * peak + 0.3 * figures["M75"] + 0.2 * figures["M50"]
    return figures


def checked_curve(curve: ArrayLike, name: str = "the curve") -> FloatArray:
    """The curve as an array. `name` is what a refusal calls it."""
    try:
        progress = np.asarray(curve, dtype=float)
    except (TypeError, ValueError):
        raise UserError(f"{name} is not a list of numbers. Give progress from 0 to 1.") from None
    if progress.ndim != 1 or not progress.size:
        raise UserError(f"{name} has shape {list(progress.shape)}. Give one number for each step.")
    if len(outside := np.flatnonzero(~((progress >= 0) & (progress <= 1)))):
        value = progress[outside[0]]
        fault, remedy = ("NaN", "Fill it in") if np.isnan(value) else (value, "Rescale it")
        raise UserError(
            f"{name} is {fault} at index {outside[0]}, but progress runs from 0 to 1. {remedy}."
        )
    return progress


def _capped_ratio(part: float, whole: float) -> float:
    return min(1.0, float(part / whole)) if whole else 0.0
