"""A JSON Lines manifest in PRM-as-a-Judge's layout. Its paths are relative to the manifest."""

from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.names import column_doubt
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import BOOLEANS, OUTCOMES, Row, read_rows, refuse_misspelt
from densejudge.errors import UserError
from densejudge.limits import check_episode_length
from densejudge.text import read_json

MANIFEST_FILE = "manifest.jsonl"
FORMAT = "manifest"

_CAMERAS = {
    "video": "main",
    "wrist_video": "wrist",
    "left_wrist_video": "left_wrist",
    "right_wrist_video": "right_wrist",
}
FILE_KEYS = (*_CAMERAS, "goal_image", "progress_path")
_OUTCOME_KEYS = ("label", "success")
_KEYS = {
    *_CAMERAS,
    *_OUTCOME_KEYS,
    *("case_id", "task", "instruction", "task_name", "goal_image"),
    *("model", "policy", "seed", "step", "assisted", "benchmark", "progress", "progress_path"),
}


def read_manifest(path: Path) -> Found:
    rows = read_rows(path)
    recordings: dict[str, Recording] = {}
    for number, row in enumerate(rows):
        id = row.text("case_id") or str(number)
        if id in recordings:
            raise row.refuse("case_id", "an earlier row has it too. Give each row its own")
        recordings[id] = _recording(id, row, path.parent)
    present = {key for row in rows for key in row.cells}
    unused = sorted(present - _KEYS)
    # With its outcomes passed over, a manifest of rollouts could train as demonstrations.
    refuse_misspelt(path, unused, _OUTCOME_KEYS if present.isdisjoint(_OUTCOME_KEYS) else ())
    notes = [f"These keys are not used: {', '.join(unused)}."] if unused else []
    doubt = column_doubt(unused, path.name)
    if not doubt and not present.isdisjoint(_OUTCOME_KEYS):
        doubt = f"{path.name} leaves the outcome blank"
    videos = {id: _video_name(row) for id, row in zip(recordings, rows, strict=True)}
    return Found(FORMAT, list(recordings.values()), notes, doubt=doubt, file_names=videos)


def _video_name(row: Row) -> str:
    """The main video's path without its suffix. Of an absolute path, only its folder and name."""
    path = PurePosixPath((row.words("video") or "").replace("\\", "/"))
    folder = path.parent.name if path.is_absolute() else path.parent
    return f"{folder}/{path.stem}"


def _recording(id: str, row: Row, folder: Path) -> Recording:
    def file(key: str) -> Path | None:
        name = (row.words(key) or "").replace("\\", "/")
        if name.startswith("~/"):
            return Path(name).expanduser()
        return folder / name if name else None

    labels = {
        "success": _outcome(row),
        "policy": row.phrase("policy") or row.phrase("model"),
        "seed": row.name("seed"),
        "step": row.count("step"),
        "assisted": row.choice("assisted", BOOLEANS, "true or false"),
    }
    recording = Recording(
        id=id,
        cameras={
            camera: partial(Video.open, video)
            for key, camera in _CAMERAS.items()
            if (video := file(key)) is not None
        },
        instruction=row.instruction("instruction") or row.instruction("task") or "",
        task=row.phrase("task_name") or row.phrase("task"),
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


def _outcome(row: Row) -> bool | None:
    label, success = (row.choice(key, OUTCOMES, "success or failure") for key in _OUTCOME_KEYS)
    if None not in (label, success) and label != success:
        raise row.refuse("label", "success says otherwise. Make the two agree")
    return success if label is None else label


def _curve(row: Row, path: Path | None) -> FloatArray | None:
    values = row.cells.get("progress") if path is None else read_json(path)
    if isinstance(values, dict):
        values = values.get("progress", [])
    if path is None and not isinstance(values, list) and row.words("progress") is None:
        return None
    if (
        not isinstance(values, list)
        or not values
        or not all(type(value) in (int, float) for value in values)
    ):
        raise UserError(f"{path or row.where}: write the progress curve as a list of numbers.")
    check_episode_length(len(values), path or row.where)
    return np.array(values, dtype=float)
