"""The instruction, its wordings and the stages of a LeRobot episode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from densejudge.data_prep.episodes.episode import Stage, Wording, stages_of
from densejudge.data_prep.readers.lerobot.parquet import matrix

LANGUAGE_COLUMN = "language_persistent"
_TIME_SLACK_SECONDS = 1e-3  # times are stored in single precision


def indexed_stages(table: pa.Table, column: str, names: Mapping[int, str]) -> tuple[Stage, ...]:
    """The stages that a column such as `task_index` gives. An index with no name is no stage."""
    if column not in table.column_names:
        return ()
    return stages_of(map(names.get, matrix(table[column], np.float64)[:, 0].tolist()))


def language_stages(cell: Any, table: pa.Table, length: int, fps: float) -> tuple[Stage, ...]:
    """The stages in a language cell. A subtask lasts from its time until the next one's."""
    subtasks = [r for r in _rows(cell, "subtask") if isinstance(r.get("timestamp"), int | float)]
    subtasks.sort(key=lambda row: row["timestamp"])
    timed = "timestamp" in table.column_names
    seconds = matrix(table["timestamp"], np.float64)[:, 0] if timed else np.arange(length) / fps
    starts = [row["timestamp"] - _TIME_SLACK_SECONDS for row in subtasks]
    names = [None, *(str(row.get("content") or "") for row in subtasks)]
    return stages_of(names[at] for at in np.searchsorted(starts, seconds, side="right"))


def language_wordings(cell: Any, instruction: str) -> tuple[Wording, ...]:
    """The rephrasings of the task in a language cell."""
    texts = (str(row.get("content") or "").strip() for row in _rows(cell, "task_aug"))
    others = dict.fromkeys(text for text in texts if text not in ("", instruction))
    return tuple(Wording(instruction, text, "task_aug") for text in others)


def _rows(cell: Any, style: str) -> list[dict[str, Any]]:
    rows = cell if isinstance(cell, list) else []
    return [row for row in rows if isinstance(row, dict) and row.get("style") == style]


def instruction_of(tasks: tuple[Stage, ...]) -> str:
    """All the episode's tasks in order, since its end is the end of the last."""
    *earlier, last = dict.fromkeys(stage.name for stage in tasks)
    return "; ".join([*(name.rstrip(".。 ") for name in earlier), last])
