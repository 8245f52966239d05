"""The flags of an audit."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from densejudge.eval.figures.opd import Version
from densejudge.settings import Settings

DEFAULT_RATE = 2.0
DEFAULT_SMOOTHING = 0.03

RankingFigure = Literal["success", "judged_success", "MP", "PPL", "score", "capability"]


class AuditSettings(Settings):
    opd_version: Version = "1.0"
    """1.0, the paper's figures, or 1.5, its later toolkit's."""
    rate: PositiveFloat | None = None
    """Points on a curve for each second. By default 2, and a ready curve keeps its own points."""
    smoothing: float | None = Field(None, ge=0, le=0.5)
    """Turns in a curve smaller than this are flattened. By default 0.03 with --judge, else 0."""
    sustain: PositiveInt = 3
    """For the time of a success, a lapse of fewer points than this is the judge's noise."""
    whole_curve: bool = False
    """Measure each curve to the end of its recording, even if it has finished and idles."""
    success_threshold: float | None = Field(None, ge=0, le=1)
    """In place of the judge's own threshold, or of 0.99 on a curve that came with the input."""
    success_completes: bool = False
    """Count a judged success as progress 1 from when it is done. That flatters MP and PPL."""
    learn: bool | None = None
    """Learn a judge from the labels. By default, if some are blank, or from to_label.csv."""
    recalibrate: bool | None = None
    """Fit the given judge's threshold to the labels. By default, only to to_label.csv."""
    instruction: str | None = None
    """The task of every episode, in place of their own."""
    held_out: bool | None = None
    """Leave out what a judge was trained or validated on, as by default. false includes it."""
    rank_by: RankingFigure | None = None
    """success, judged_success, MP, PPL, score or capability. By default success, if it is known."""
    step_cap: PositiveInt | None = None
    """The limit on steps, for capability. By default 60, or the most steps of any episode."""
    native_weight: float = Field(0.6, ge=0, le=1)
    """The weight of plain Chinese against routed Chinese, for adaptation."""
    frame_size: int = Field(224, ge=0, le=320)
    """The longer side of the report's frames, in pixels. 0 leaves them out."""
    rabc: bool = False
    """Also write each LeRobot dataset's progress for reward-weighted cloning, under rabc/."""
    repo_id: str | None = None
    """For --rabc, the id under which LeRobot opens the dataset. By default, its path's end."""
