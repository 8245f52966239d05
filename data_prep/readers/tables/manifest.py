"""A JSON Lines manifest in PRM-as-a-Judge's layout. Its paths are relative to the manifest."""

from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.files.listing import files_in
from densejudge.data_prep.readers.naming.conventions import camera_order
from densejudge.data_prep.readers.naming.names import column_doubt
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.readers.tables.joint_logs import read_joints
from densejudge.data_prep.readers.tables.manifest_labels import LABEL_KEYS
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
_OUTCOME_KEYS = ("label", "success")
_KEYS = {
    *_CAMERAS,
    *_OUTCOME_KEYS,
    *LABEL_KEYS,
    *("joints", "joint_names"),
    *("case_id", "task", "instruction", "task_name", "goal_image"),
    *("model", "policy", "seed", "step", "assisted", "benchmark", "progress", "progress_path"),
}


def manifest_in(folder: Path) -> Path | None:
    """The folder's manifest, in whichever letter case it was saved."""
    return next((f for f in reversed(files_in(folder)) if f.name.lower() == MANIFEST_FILE), None)


def read_manifest(path: Path) -> Found:
    rows = read_rows(path)
    recordings: dict[str, Recording] = {}
    id_key = _id_key(rows)
    for number, row in enumerate(rows):
        id = row.text(id_key) or str(number)
        if id in recordings:
            raise row.refuse(id_key, "an earlier row has it too. Give each row its own")
        recordings[id] = _recording(id, row, path.parent)
    if id_key == "id" and not any(map(str.isdigit, recordings)):
        for number, recording in enumerate(recordings.values()):
            recording.other_ids = (str(number),)  # a table may name it by its row
    present = {key for row in rows for key in row.cells}
    unused = sorted(present - _KEYS - {id_key})
    # With its outcomes passed over, a manifest of rollouts could train as demonstrations.
    refuse_misspelt(path, unused, _OUTCOME_KEYS if present.isdisjoint(_OUTCOME_KEYS) else ())
    notes = [f"These keys are not used: {', '.join(unused)}."] if unused else []
    doubt = column_doubt(unused, path.name)
    if not doubt and not present.isdisjoint(_OUTCOME_KEYS):
        doubt = f"{path.name} leaves the outcome blank"
    by_id = dict(zip(recordings, rows, strict=True))
    videos = {id: _video_name(row) for id, row in by_id.items()}
    return Found(
        FORMAT, list(recordings.values()), notes, doubt=doubt, file_names=videos, label_rows=by_id
    )


def named_files(row: Row) -> list[str]:
    """Every path in the row, as it is written."""
    others = [row.words("goal_image"), row.words("progress_path"), _joint_file(row)]
    return [*_videos(row).values(), *filter(None, others)]


def _joint_file(row: Row) -> str | None:
    return None if isinstance(row.cells.get("joints"), list | dict) else row.words("joints")


def _id_key(rows: list[Row]) -> str:
    """`case_id`, or else `id` as RewardBox writes it, if that tells the rows apart."""
    ids = [row.cells.get("id") for row in rows]
    are_ids = all(isinstance(id, int | str) for id in ids) and len(set(ids)) == len(ids)
    return "id" if are_ids and not any("case_id" in row.cells for row in rows) else "case_id"


def _videos(row: Row) -> dict[str, str]:
    """Each camera's video, the main one first. `video` is one path, or a path for each camera."""
    videos = {}
    if isinstance(views := row.cells.get("video"), dict):
        by_camera = Row(row.where, views)
        videos = {camera: by_camera.words(camera) for camera in camera_order(views)}
    for key, camera in _CAMERAS.items():
        if not (key == "video" and isinstance(views, dict)):
            videos[camera] = row.words(key) or videos.get(camera)
    return {camera: name for camera, name in videos.items() if name}


def _video_name(row: Row) -> str:
    """The main video's path without its suffix. Of an absolute path, only its folder and name."""
    path = PurePosixPath(next(iter(_videos(row).values()), "").replace("\\", "/"))
    folder = path.parent.name if path.is_absolute() else path.parent
    return f"{folder}/{path.stem}"


def _recording(id: str, row: Row, folder: Path) -> Recording:
    def file(written: str) -> Path:
        name = written.replace("\\", "/")
        return Path(name).expanduser() if name.startswith("~/") else folder / name

    goal, curve = row.words("goal_image"), row.words("progress_path")
    labels = {
        "success": _outcome(row),
        "policy": row.phrase("policy") or row.phrase("model"),
        "seed": row.name("seed"),
        "step": row.count("step"),
        "assisted": row.choice("assisted", BOOLEANS, "true or false"),
    }
    recording = Recording(
        id=id,
        cameras={camera: partial(Video.open, file(name)) for camera, name in _videos(row).items()},
        instruction=row.instruction("instruction") or row.instruction("task") or "",
        task=row.phrase("task_name") or row.phrase("task"),
        labels={name: value for name, value in labels.items() if value is not None},
        goal=file(goal) if goal else None,
    )
    try:
        recording.curve = _curve(row, file(curve) if curve else None)
        if (log := _joint_file(row)) or isinstance(row.cells.get("joints"), list | dict):
            recording.joint_log = str(file(log)) if log else row.where
            recording.joints, recording.joint_names = read_joints(row, file(log) if log else None)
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
