"""LeRobot datasets, v2.0, v2.1 and v3.0.

Episodes are listed from `meta/`, never from the totals in `info.json`, which go stale.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, decode_image
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.recording import MAX_FRAMES_APART, Found, Recording
from densejudge.data_prep.tables.rows import read_rows
from densejudge.errors import UserError
from densejudge.text import read_json

INFO_FILE = "meta/info.json"
_SUCCESS = "next.success"

_Span = tuple[float, float]  # from and to, in seconds


@dataclass(frozen=True)
class _Entry:
    """Where the metadata says that an episode is."""

    index: int
    length: int
    task: str | None
    data: Path
    videos: dict[str, tuple[Path, _Span | None]]  # file, and the part of it if it is shared


def read_lerobot(root: Path, joints: str | None = None) -> Found:
    info = read_json(root / INFO_FILE)
    version = str(info.get("codebase_version"))
    if version not in ("v2.0", "v2.1", "v3.0"):
        raise UserError(
            f"{root / INFO_FILE}: LeRobot {version} is not read. Convert it to v2.0, v2.1 or v3.0."
        )
    try:
        dataset = _Dataset(root, info, joints)
        entries = list(dataset.entries_v3() if version == "v3.0" else dataset.entries_v2())
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{root / 'meta'}: a value is missing or wrong ({error}). Restore the folder from the "
            "dataset's source."
        ) from None
    notes = dataset.drop_absent_cameras(entries)
    if info.get("total_episodes", len(entries)) != len(entries):
        notes.append(
            f"{INFO_FILE} counts {info['total_episodes']} episodes, but {len(entries)} are listed."
        )
    recordings = [dataset.recording(entry) for entry in entries]
    if _SUCCESS in info["features"] and not any(r.labels.get("success") for r in recordings):
        notes.append(f"{_SUCCESS} is never true, so it is taken as not filled in.")
        for recording in recordings:
            recording.labels.pop("success", None)
    return Found(f"LeRobot {version}", recordings, notes)


def read_frame_numbers(root: Path) -> pa.Table:
    """`index`, `episode_index` and `frame_index` of every frame, as the data files number them."""
    names = ["index", "episode_index", "frame_index"]
    parts = []
    for path in sorted(root.glob("data/**/[!.]*.parquet")):
        table = _read_parquet(path, names.__contains__)
        if absent := [name for name in names if name not in table.column_names]:
            raise UserError(f"{path}: it has no column {absent[0]}. Write it again with LeRobot.")
        parts.append(pa.table({name: _matrix(table[name], np.int64)[:, 0] for name in names}))
    if not parts:
        raise UserError(f"{root / 'data'}: it holds no parquet files. Copy or download them.")
    return pa.concat_tables(parts).sort_by("index")


class _Dataset:
    def __init__(self, root: Path, info: dict[str, Any], joints: str | None) -> None:
        self.root, self.info, self.fps = root, info, float(info["fps"])
        self.features: dict[str, dict[str, Any]] = info["features"]
        self.cameras = [
            key
            for key, feature in self.features.items()
            if feature["dtype"] in ("video", "image") and "depth" not in key.lower()
        ]
        self.filmed = [key for key in self.cameras if self.features[key]["dtype"] == "video"]
        self.joints = self._joint_column(joints)
        self.tasks = self._tasks()
        # In v3.0 neighbouring episodes share their files.
        self._open_video = lru_cache(maxsize=16)(Video.open)
        self._numbers = lru_cache(maxsize=2)(self._read_numbers)

    def entries_v2(self) -> Iterator[_Entry]:
        for row in read_rows(self.root / "meta/episodes.jsonl"):
            index = int(row.cells["episode_index"])
            at = {"episode_index": index, "episode_chunk": index // self.info["chunks_size"]}
            yield _Entry(
                index,
                int(row.cells["length"]),
                _first(row.cells.get("tasks")),
                self._path("data_path", **at),
                {key: (self._path("video_path", video_key=key, **at), None) for key in self.filmed},
            )

    def entries_v3(self) -> Iterator[_Entry]:
        def file(template: str, row: dict[str, Any], prefix: str, **names: str) -> Path:
            at = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
            return self._path(template, **at, **names)

        for path in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            for row in _read_parquet(path, lambda name: not name.startswith("stats/")).to_pylist():
                videos: dict[str, tuple[Path, _Span | None]] = {
                    key: (
                        file("video_path", row, f"videos/{key}", video_key=key),
                        (row[f"videos/{key}/from_timestamp"], row[f"videos/{key}/to_timestamp"]),
                    )
                    for key in self.filmed
                    if row.get(f"videos/{key}/file_index") is not None
                }
                data = file("data_path", row, "data")
                task = _first(row.get("tasks"))
                yield _Entry(row["episode_index"], row["length"], task, data, videos)

    def drop_absent_cameras(self, entries: Sequence[_Entry]) -> list[str]:
        absent = [
            key
            for key in self.filmed
            if not any(key in entry.videos and entry.videos[key][0].exists() for entry in entries)
        ]
        self.cameras = [key for key in self.cameras if key not in absent]
        if entries and not self.cameras:
            cause = (
                f"every video of {', '.join(absent)} is missing" if absent else "it has no camera"
            )
            raise UserError(
                f"{self.root}: {cause}, and a judge needs pictures. Copy or download the dataset "
                "with its videos/ folder."
            )
        return [
            f"Camera {key} is declared, but has no videos, so it is left out." for key in absent
        ]

    def recording(self, entry: _Entry) -> Recording:
        recording = Recording(id=str(entry.index), fps=self.fps)
        try:
            rows, table = self._rows(entry)
            if "progress" in table.column_names:
                progress = _matrix(table["progress"])[:, 0]
                recording.progress = partial(_checked_progress, progress, entry.data)
        except UserError as error:
            recording.fault = str(error)
            return recording
        if entry.task is None and "task_index" in table.column_names:
            recording.instruction = self.tasks.get(table["task_index"][0].as_py(), "")
        else:
            recording.instruction = entry.task or ""
        if self.joints is not None and self.joints in table.column_names:
            recording.joints = _matrix(table[self.joints])
            recording.joint_column = self.joints
            recording.joint_names = _names(self.features[self.joints].get("names"))
        if _SUCCESS in table.column_names and table[_SUCCESS].null_count < len(table):
            recording.labels["success"] = bool((_matrix(table[_SUCCESS]) == 1).any())
        if self.info.get("robot_type"):
            recording.labels["robot"] = self.info["robot_type"]
        recording.cameras = {key: partial(self._stream, entry, key, rows) for key in self.cameras}
        return recording

    def _rows(self, entry: _Entry) -> tuple[NDArray[np.intp], pa.Table]:
        """The episode's rows in its data file, in frame order, and their numeric columns."""
        table = self._numbers(entry.data)
        rows = np.arange(len(table))
        if "episode_index" in table.column_names:
            rows = rows[_matrix(table["episode_index"], np.int64)[:, 0] == entry.index]
        if len(rows) != entry.length or not entry.length:
            raise UserError(
                f"{entry.data}: it has {len(rows)} rows of this episode, and the metadata says "
                f"{entry.length}. Restore the file or correct the metadata."
            )
        if "frame_index" in table.column_names:
            rows = rows[np.argsort(_matrix(table["frame_index"].take(rows), np.int64)[:, 0])]
        return rows, table.take(rows)

    def _read_numbers(self, path: Path) -> pa.Table:
        wanted = {"episode_index", "frame_index", "task_index", "progress", _SUCCESS, self.joints}
        return _read_parquet(path, wanted.__contains__).combine_chunks()

    def _stream(self, entry: _Entry, key: str, rows: NDArray[np.intp]) -> Stream:
        if key not in self.filmed:
            return LazyStream(len(rows), partial(_read_images, self.root, entry.data, key, rows))
        if key not in entry.videos:
            raise UserError(f"{self.root / 'meta'}: it lists no video for {key}. Restore it.")
        path, span = entry.videos[key]
        video = self._open_video(path)
        frames = len(video) if span is None else round((span[1] - span[0]) * self.fps)
        if not 0 <= frames - entry.length <= MAX_FRAMES_APART:
            raise UserError(
                f"{path}: it has {frames} frames for this episode's {entry.length} rows, so the "
                "two are not in step. Encode it again at the dataset's rate."
            )
        return video.cut(span[0] if span else 0.0, entry.length)

    def _path(self, template: str, **names: object) -> Path:
        return self.root / self.info[template].format(**names)

    def _joint_column(self, asked: str | None) -> str | None:
        """Never `action` unless asked, since it may hold velocities."""
        numeric = [key for key, f in self.features.items() if f["dtype"].startswith("float")]
        if asked is not None and asked not in numeric:
            raise UserError(
                f"{self.root}: --joints names {asked!r}, but the numeric columns are "
                f"{', '.join(numeric)}. Name one of those."
            )
        measured = [
            key
            for key in numeric
            if not any(word in key for word in ("action", "vel", "effort", "torque", "environment"))
        ]
        likely = [key for word in ("joint", "qpos", "state") for key in measured if word in key]
        usual = "observation.state" if "observation.state" in numeric else None
        return asked or usual or _first(likely)

    def _tasks(self) -> dict[int, str]:
        if (path := self.root / "meta/tasks.jsonl").exists():
            return {row.cells["task_index"]: row.cells["task"] for row in read_rows(path)}
        if (path := self.root / "meta/tasks.parquet").exists():
            columns = _read_parquet(path, lambda _: True).to_pydict()
            # pandas stores an unnamed index, which may be the text, under a name of its own.
            texts = columns.get("task") or columns["__index_level_0__"]
            return dict(zip(columns["task_index"], texts, strict=True))
        return {}


def _read_parquet(path: Path, wanted: Callable[[str], bool]) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read(list(filter(wanted, file.schema_arrow.names)))
    except (OSError, pa.ArrowException) as error:
        cause = f"broken ({error})" if path.exists() else "missing"
        raise UserError(f"{path}: the file is {cause}. Copy or download it again.") from None


def _read_images(
    root: Path, path: Path, key: str, rows: NDArray[np.intp], indices: Sequence[int]
) -> list[Pixels]:
    """Frames stored in the data file. Only the row groups that hold them are read."""
    wanted = [int(rows[index]) for index in indices]
    cells: dict[int, dict[str, Any] | None] = {}
    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        if key not in file.schema_arrow.names:
            raise UserError(f"{path}: it has no images for {key}. Leave it out with --cameras.")
        end = 0
        for group in range(file.num_row_groups):
            start, end = end, end + file.metadata.row_group(group).num_rows
            needed = {row for row in wanted if start <= row < end}
            batches = file.iter_batches(64, [group], [key])
            while not needed <= cells.keys():
                images = next(batches)[key]
                cells |= {
                    r: images[r - start].as_py() for r in needed if 0 <= r - start < len(images)
                }
                start += len(images)
    stored = [cells[row] or {} for row in wanted]
    return [
        decode_image(cell.get("bytes") or root / (cell.get("path") or ""), f"{path}, row {row}")
        for row, cell in zip(wanted, stored, strict=True)
    ]


def _matrix(column: pa.ChunkedArray, dtype: type = np.float32) -> NDArray[Any]:
    """[rows, values] from a column of numbers or of lists of them."""
    values = column.to_numpy()
    try:
        return np.array(list(values) if values.dtype == object else values, dtype).reshape(
            len(values), -1
        )
    except (ValueError, TypeError):
        return np.full((len(values), 1), np.nan)  # ragged or blank rows: reported as NaN


def _checked_progress(progress: FloatArray, path: Path, _length: int) -> FloatArray:
    if len(outside := np.flatnonzero(~((progress >= 0) & (progress <= 1)))):
        raise UserError(
            f"{path}: progress is {progress[outside[0]]:g} at frame {outside[0]}, but it runs from "
            "0 to 1. Rescale or remove the column."
        )
    return progress


def _names(names: list[str] | dict[str, list[str]] | None) -> tuple[str, ...]:
    groups = names.values() if isinstance(names, dict) else [names or []]
    return tuple(str(name) for group in groups for name in np.ravel(group))


def _first(items: Sequence[str] | str | None) -> str | None:
    if isinstance(items, str):
        return items
    return next((item for item in items or () if isinstance(item, str)), None)
