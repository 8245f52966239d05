"""Recordings to a LeRobot v3.0 folder, with its label table."""

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from densejudge.data_prep.simulation.tasks import (
    ACTION_NAMES,
    IMAGE_SIZE,
    JOINT_NAMES,
    ROBOT,
    Vector,
)
from densejudge.data_prep.simulation.video import encode_clip, join_clips

CAMERA = "observation.images.front"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
EPISODES_PER_FILE = 1000
COLUMN_NAMES = {"observation.state": JOINT_NAMES, "action": ACTION_NAMES}
# LeRobot reads the tasks with pandas, and expects their text to be the index.
TASK_AS_INDEX = {
    "index_columns": ["task"],
    "columns": [
        {"name": "task_index", "pandas_type": "int64", "numpy_type": "int64", "metadata": None},
        {"name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None},
    ],
}


@dataclass(frozen=True)
class Recording:
    instruction: str
    clip: bytes
    fps: int
    pixels: Vector  # a few of the clip's colours, for its statistics
    columns: dict[str, Vector]  # a row for each frame
    labels: dict[str, object]

    @classmethod
    def of(
        cls,
        instruction: str,
        frames: NDArray[np.uint8],
        fps: int,
        columns: dict[str, Vector],
        labels: dict[str, object],
    ) -> "Recording":
        pixels = frames[::40, 8::16, 8::16].reshape(-1, 3) / 255
        return cls(instruction, encode_clip(frames, fps), fps, pixels, columns, labels)

    def __len__(self) -> int:
        return len(self.columns["progress"])


def write_dataset(folder: Path, recordings: Sequence[Recording]) -> None:
    tasks = list(dict.fromkeys(recording.instruction for recording in recordings))
    frames, fps = _frame_table(recordings, tasks), recordings[0].fps
    episodes = _episode_table(recordings)
    for file_index, first in enumerate(range(0, len(recordings), EPISODES_PER_FILE)):
        batch = recordings[first : first + EPISODES_PER_FILE]
        place = {"video_key": CAMERA, "chunk_index": 0, "file_index": file_index}
        rows = frames.slice(episodes["dataset_from_index"][first].as_py(), sum(map(len, batch)))
        _write_parquet(rows, folder / DATA_PATH.format(**place))
        video = _with_parent(folder / VIDEO_PATH.format(**place))
        join_clips((each.clip for each in batch), video, fps)

    task_table = pa.table(
        {"task_index": range(len(tasks)), "task": tasks},
        metadata={"pandas": json.dumps(TASK_AS_INDEX)},
    )
    _write_parquet(task_table, folder / "meta/tasks.parquet")
    _write_parquet(episodes, folder / "meta/episodes/chunk-000/file-000.parquet")
    _write_json(_statistics(recordings), folder / "meta/stats.json")
    labels = [{"episode": index, **each.labels} for index, each in enumerate(recordings)]
    write_csv(labels, folder / "labels.csv")
    # Written last: a folder that was left unfinished does not pass for a dataset.
    _write_json(_info(frames, len(recordings), len(tasks), fps), folder / "meta/info.json")


def write_csv(rows: Sequence[dict[str, object]], path: Path) -> None:
    """Unlike `write_table`, this keeps empty columns and adds no byte-order mark."""
    with _with_parent(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _frame_table(recordings: Sequence[Recording], tasks: list[str]) -> pa.Table:
    lengths = [len(recording) for recording in recordings]
    frame_index = np.concatenate([np.arange(length) for length in lengths])
    measured = {name: _float_column(_stack(recordings, name)) for name in recordings[0].columns}
    return pa.table(
        {
            **measured,
            "timestamp": _float_column(frame_index / recordings[0].fps),
            "frame_index": frame_index,
            "episode_index": np.repeat(np.arange(len(recordings)), lengths),
            "index": np.arange(sum(lengths)),
            "task_index": np.repeat([tasks.index(r.instruction) for r in recordings], lengths),
        }
    )


def _episode_table(recordings: Sequence[Recording]) -> pa.Table:
    rows, first_row, file_start = [], 0, 0
    for index, recording in enumerate(recordings):
        file_index, place_in_file = divmod(index, EPISODES_PER_FILE)
        if place_in_file == 0:
            file_start = first_row
        end_row = first_row + len(recording)
        rows.append(
            {
                "episode_index": index,
                "tasks": [recording.instruction],
                "length": len(recording),
                "data/chunk_index": 0,
                "data/file_index": file_index,
                "dataset_from_index": first_row,
                "dataset_to_index": end_row,
                f"videos/{CAMERA}/chunk_index": 0,
                f"videos/{CAMERA}/file_index": file_index,
                f"videos/{CAMERA}/from_timestamp": (first_row - file_start) / recording.fps,
                f"videos/{CAMERA}/to_timestamp": (end_row - file_start) / recording.fps,
                "meta/episodes/chunk_index": 0,
                "meta/episodes/file_index": 0,
            }
        )
        first_row = end_row
    return pa.Table.from_pylist(rows)


def _info(frames: pa.Table, episodes: int, tasks: int, fps: int) -> dict[str, object]:
    video = {
        "dtype": "video",
        "shape": [IMAGE_SIZE, IMAGE_SIZE, 3],
        "names": ["height", "width", "channels"],
        "info": {
            "video.height": IMAGE_SIZE,
            "video.width": IMAGE_SIZE,
            "video.codec": "h264",
            "video.pix_fmt": "yuv420p",
            "video.fps": fps,
            "video.channels": 3,
            "has_audio": False,
        },
    }
    columns = {
        column.name: {
            "dtype": "int64" if column.type == pa.int64() else "float32",
            "shape": [getattr(column.type, "list_size", 1)],
            "names": COLUMN_NAMES.get(column.name),
        }
        for column in frames.schema
    }
    return {
        "codebase_version": "v3.0",
        "robot_type": ROBOT,
        "fps": fps,
        "total_episodes": episodes,
        "total_frames": frames.num_rows,
        "total_tasks": tasks,
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "splits": {"train": f"0:{episodes}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH,
        "features": {CAMERA: video, **columns},
    }


def _statistics(recordings: Sequence[Recording]) -> dict[str, object]:
    """What LeRobot normalises a policy's inputs and outputs with."""
    pixels = np.concatenate([recording.pixels for recording in recordings])
    samples = {CAMERA: pixels[:, :, None, None]}
    for name in recordings[0].columns:
        samples[name] = np.column_stack([_stack(recordings, name)])
    summaries = ("min", "max", "mean", "std")
    return {
        name: {key: getattr(values, key)(axis=0).tolist() for key in summaries}
        | {"count": [len(values)]}
        for name, values in samples.items()
    }


def _stack(recordings: Sequence[Recording], column: str) -> Vector:
    return np.concatenate([recording.columns[column] for recording in recordings])


def _float_column(values: Vector) -> pa.Array:
    flat = pa.array(values.astype(np.float32).ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _write_parquet(table: pa.Table, path: Path) -> None:
    pq.write_table(table, _with_parent(path), compression="zstd", use_dictionary=False)


def _write_json(content: dict[str, object], path: Path) -> None:
    _with_parent(path).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
