"""Summary statistics of a simulated dataset, measured from its files."""

from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray
from rich.console import Group
from rich.table import Table
from sklearn.metrics import roc_auc_score

from densejudge.data_prep.episodes.summary import format_counts

# A fall this far below the best progress so far counts as a regression.
REGRESSION = 0.1


def summary_table(folder: Path | str) -> Group:
    """A table by actor and by task, then the figures that only the whole set has."""
    table = pyarrow.csv.read_csv(Path(folder) / "labels.csv")
    labels = {name: table[name].to_numpy() for name in table.column_names}
    curves = _progress_curves(Path(folder))
    lengths = np.array([len(curve) for curve in curves])
    success = labels["success"]
    regressed = np.array([np.max(np.maximum.accumulate(c) - c) > REGRESSION for c in curves])
    shares = {
        "Succeed": success,
        "Regress": regressed,
        "Recover": regressed & success,
    }
    is_graded = "score" in labels  # the lookalike suite has no scores, and nothing to hit
    shares |= {"Collide": labels["collision"]} if is_graded else {}
    groups = {name: labels[key] == name for key in ("policy", "task") for name in labels[key]}
    groups["all"] = np.full(len(curves), True)

    score_heading = ["Score"] if is_graded else []
    rows = Table("", "Episodes", *shares, *score_heading, box=None)
    rows.columns[0].no_wrap = True
    for name, members in groups.items():
        percentages = (f"{flags[members].mean():.0%}" for flags in shares.values())
        score = [f"{labels['score'][members].mean():.1f}"] if is_graded else []
        rows.add_row(name, str(members.sum()), *percentages, *score)

    changes = np.abs(np.concatenate([np.diff(curve) for curve in curves]))
    quarters, _ = np.histogram(labels["reward"][~success], bins=4, range=(0, 1))
    return Group(
        rows,
        f"Frames: {lengths.sum():,}, from {lengths.min()} to {lengths.max()} an episode",
        f"AUC of length for success: {_auc(success, lengths)}",
        f"AUC of length for teleop: {_auc(labels['source'] == 'teleop', lengths)}",
        f"Failures by quarter of final progress: {', '.join(map(str, quarters))}",
        f"Failures by cause: {format_counts(labels['cause'][~success])}",
        f"Steps in which progress moves by over {REGRESSION}: {np.mean(changes > REGRESSION):.2%}",
    )


def _progress_curves(folder: Path) -> list[NDArray[np.float32]]:
    frames = pq.read_table(folder / "data", columns=["index", "frame_index", "progress"])
    frames = frames.sort_by("index")
    starts = np.flatnonzero(frames["frame_index"].to_numpy() == 0)
    return np.split(frames["progress"].to_numpy(), starts[1:])


def _auc(positive: NDArray[np.bool_], lengths: NDArray[np.int64]) -> str:
    if positive.all() or not positive.any():
        return "undefined, as the episodes are all of one kind"
    return f"{roc_auc_score(positive, lengths):.2f}"
