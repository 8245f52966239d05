"""A JSON Lines manifest in PRM-as-a-Judge's layout. Its paths are relative to the manifest."""

from functools import partial
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import OUTCOMES, Row, read_rows
from densejudge.errors import UserError
from densejudge.text import read_json

MANIFEST_FILE = "manifest.jsonl"

_CAMERAS = {
    "video": "main",
    "wrist_video": "wrist",
    "left_wrist_video": "left_wrist",
    "right_wrist_video": "right_wrist",
}
_KEYS = {
    *_CAMERAS,
    *("case_id", "task", "instruction", "task_name", "goal_image", "label", "success"),
    *("model", "policy", "seed", "benchmark", "progress", "progress_path"),
}


def read_manifest(path: Path) -> Found:
    rows = read_rows(path)
    recordings: dict[str, Recording] = {}
    for number, row in enumerate(rows):
        id = row.text("case_id") or str(number)
        if id in recordings:
            raise row.refuse("case_id", "an earlier row has it too. Give each row its own")
        recordings[id] = _recording(id, row, path.parent)
    unused = sorted({key for row in rows for key in row.cells} - _KEYS)
    notes = [f"These keys are not used: {', '.join(unused)}."] if unused else []
    return Found("manifest", list(recordings.values()), notes)


def _recording(id: str, row: Row, folder: Path) -> Recording:
    def file(key: str) -> Path | None:
        name = row.text(key)
        return None if name is None else folder / Path(name.replace("\\", "/")).expanduser()

    outcome = "label" if row.text("label") else "success"
    labels = {
        "success": row.choice(outcome, OUTCOMES, "success or failure"),
        "policy": row.text("policy") or row.text("model"),
        "seed": row.text("seed"),
    }
    recording = Recording(
        id=id,
        cameras={
            camera: partial(Video.open, video)
            for key, camera in _CAMERAS.items()
            if (video := file(key)) is not None
        },
        instruction=row.text("instruction") or row.text("task") or "",
        task=row.text("task_name") or row.text("task"),
        labels={name: value for name, value in labels.items() if value is not None},
        goal=file("goal_image"),
    )
    try:
        recording.curve = _curve(row, file("progress_path"))
    except UserError as error:
        recording.fault = str(error)
    if not recording.cameras and recording.curve is None and recording.fault is None:
        recording.fault = f"{row.where}: it names no video. Add the key `video`."
    return recording


def _curve(row: Row, path: Path | None) -> FloatArray | None:
    values = row.cells.get("progress") if path is None else read_json(path)
    if isinstance(values, dict):
        values = values.get("progress", [])
    if values is None:
        return None
    if (
        not isinstance(values, list)
        or not values
        or not all(type(value) in (int, float) for value in values)
    ):
        raise UserError(f"{path or row.where}: write the progress curve as a list of numbers.")
    return np.array(values, dtype=float)
