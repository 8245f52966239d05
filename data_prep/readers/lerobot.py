"""LeRobot datasets, v2.0, v2.1 and v3.0."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, decode_image
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.lerobot_meta import (
    INFO_FILE,
    Entry,
    Info,
    path_inside,
    read_entries,
    read_info,
    read_tasks,
)
from densejudge.data_prep.readers.parquet import (
    matrix,
    read_columns,
    read_image_cells,
    whole_numbers,
)
from densejudge.data_prep.readers.recording import MAX_FRAMES_APART, Found, Recording
from densejudge.errors import UserError
from densejudge.limits import check_episode_length

_SUCCESS = "next.success"
_NOT_POSITIONS = ("action", "vel", "effort", "torque", "environment")


def read_lerobot(root: Path, joints: str | None = None) -> Found:
    info = read_info(root)
    entries = read_entries(root, info)
    absent = _absent_cameras(root, info, entries)
    notes = [f"Camera {key} is declared, but has no videos, so it is left out." for key in absent]
    if info.total_episodes not in (None, len(entries)):
        notes.append(
            f"{INFO_FILE} counts {info.total_episodes} episodes, but {len(entries)} are listed."
        )
    if unlisted := sorted({*_data_files(root)} - {entry.data for entry in entries}):
        notes.append(
            f"{len(unlisted)} data file(s), such as {unlisted[0].name}, belong to no episode that "
            "meta/ lists, and are not read."
        )
    cameras = [key for key in info.cameras("video", "image") if key not in absent]
    dataset = _Dataset(root, info, cameras, _joint_column(root, info, joints))
    recordings = [dataset.recording(entry) for entry in entries]
    if _SUCCESS in info.features and not any(r.labels.get("success") for r in recordings):
        notes.append(
            f"{_SUCCESS} is never true, which is read as failure. If the column was never filled "
            "in and these are demonstrations, give --outcomes success."
        )
    return Found(f"LeRobot {info.codebase_version}", recordings, notes)


def read_frame_numbers(root: Path) -> pa.Table:
    """`index`, `episode_index` and `frame_index` of every frame, as the data files number them."""
    names = ["index", "episode_index", "frame_index"]
    parts = []
    for path in _data_files(root):
        table = read_columns(path, names.__contains__)
        if absent := [name for name in names if name not in table.column_names]:
            raise UserError(f"{path}: it has no column {absent[0]}. Write it again with LeRobot.")
        parts.append(pa.table({name: whole_numbers(table, name, path) for name in names}))
    if not parts:
        raise UserError(f"{root / 'data'}: it holds no parquet files. Copy or download them.")
    return pa.concat_tables(parts).sort_by("index")


class _Dataset:
    def __init__(self, root: Path, info: Info, cameras: list[str], joints: str | None) -> None:
        self.root, self.info, self.cameras, self.joints = root, info, cameras, joints
        self.tasks = read_tasks(root)
        # In v3.0 neighbouring episodes share their files.
        self._open_video = lru_cache(maxsize=16)(Video.open)
        self._numbers = lru_cache(maxsize=2)(self._read_numbers)

    def recording(self, entry: Entry) -> Recording:
        recording = Recording(id=str(entry.index), fps=self.info.fps)
        try:
            check_episode_length(entry.length, entry.data)
            rows, table = self._rows(entry)
        except UserError as error:
            recording.fault = str(error)
            return recording
        recording.instruction = entry.task or ""
        if entry.task is None and "task_index" in table.column_names:
            recording.instruction = self.tasks.get(matrix(table["task_index"])[0, 0], "")
        if "progress" in table.column_names:
            progress = matrix(table["progress"])[:, 0]
            recording.progress = partial(_checked_progress, progress, entry.data)
        if self.joints is not None and self.joints in table.column_names:
            recording.joints = matrix(table[self.joints])
            recording.joint_column = self.joints
            recording.joint_names = tuple(_names(self.info.features[self.joints].names))
        if _SUCCESS in table.column_names and np.isfinite(flags := matrix(table[_SUCCESS])).any():
            recording.labels["success"] = bool((flags == 1).any())
            recording.labels["success_reason"] = _SUCCESS
        if self.info.robot_type:
            recording.labels["robot"] = str(self.info.robot_type)
        recording.cameras = {key: partial(self._stream, entry, key, rows) for key in self.cameras}
        return recording

    def _rows(self, entry: Entry) -> tuple[NDArray[np.intp], pa.Table]:
        """The episode's rows in its data file, in frame order, and their numeric columns."""
        table, episodes = self._numbers(entry.data)
        rows = np.arange(len(table))
        if episodes is not None:
            rows = rows[episodes == entry.index]
        if len(rows) != entry.length or not entry.length:
            raise UserError(
                f"{entry.data}: it has {len(rows)} rows of this episode, and the metadata says "
                f"{entry.length}. Restore the file or correct the metadata."
            )
        if "frame_index" in table.column_names:
            rows = rows[np.argsort(whole_numbers(table.take(rows), "frame_index", entry.data))]
        return rows, table.take(rows)

    def _read_numbers(self, path: Path) -> tuple[pa.Table, NDArray[np.int64] | None]:
        """A data file without its images, and the episode of each row if it says."""
        wanted = {"episode_index", "frame_index", "task_index", "progress", _SUCCESS, self.joints}
        table = read_columns(path, wanted.__contains__).combine_chunks()
        numbered = "episode_index" in table.column_names
        return table, whole_numbers(table, "episode_index", path) if numbered else None

    def _stream(self, entry: Entry, key: str, rows: NDArray[np.intp]) -> Stream:
        if self.info.features[key].dtype == "image":
            return LazyStream(len(rows), partial(_read_images, self.root, entry.data, key, rows))
        if key not in entry.videos:
            raise UserError(f"{self.root / 'meta'}: it lists no video for {key}. Restore it.")
        path, span = entry.videos[key]
        video = self._open_video(path, packed=span is not None)
        if span is not None:
            slack = 0.5 / self.info.fps  # the listed times are sums of rounded durations
            video = video.between(span.from_timestamp - slack, span.to_timestamp - slack)
        if not 0 <= len(video) - entry.length <= MAX_FRAMES_APART:
            raise UserError(
                f"{path}: it has {len(video)} frames for this episode's {entry.length} rows, so "
                "the two are not in step. Encode it again at the dataset's rate."
            )
        return video.first(entry.length)


def _data_files(root: Path) -> list[Path]:
    return sorted(root.glob("data/**/[!.]*.parquet"))


def _absent_cameras(root: Path, info: Info, entries: Sequence[Entry]) -> list[str]:
    absent = [
        key
        for key in info.cameras("video")
        if not any(key in entry.videos and entry.videos[key][0].exists() for entry in entries)
    ]
    if entries and absent == info.cameras("video", "image"):
        cause = f"every video of {', '.join(absent)} is missing" if absent else "it has no camera"
        raise UserError(
            f"{root}: {cause}, and a judge needs pictures. Copy or download the dataset with its "
            "videos/ folder."
        )
    return absent


def _joint_column(root: Path, info: Info, asked: str | None) -> str | None:
    """Never `action` unless asked, since it may hold velocities."""
    numeric = [key for key, feature in info.features.items() if feature.dtype.startswith("float")]
    if asked is not None and asked not in numeric:
        raise UserError(
            f"{root}: --joints names {asked!r}, but the numeric columns are "
            f"{', '.join(numeric)}. Name one of those."
        )
    measured = [key for key in numeric if not any(word in key for word in _NOT_POSITIONS)]
    likely = (key for word in ("joint", "qpos", "state") for key in measured if word in key)
    usual = "observation.state" if "observation.state" in numeric else None
    return asked or usual or next(likely, None)


def _read_images(
    root: Path, path: Path, key: str, rows: NDArray[np.intp], indices: Sequence[int]
) -> list[Pixels]:
    wanted = [int(rows[index]) for index in indices]
    images = []
    for row, cell in zip(wanted, read_image_cells(path, key, wanted), strict=True):
        where = f"{path}, row {row}"
        stored = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
        if not isinstance(stored, bytes | str):
            raise UserError(f"{where}: {key} holds no image. Leave it out with --cameras.")
        source = stored if isinstance(stored, bytes) else path_inside(root, stored, where)
        images.append(decode_image(source, where))
        if images[-1].shape != images[0].shape:
            raise UserError(f"{where}: the images of {key} differ in size. Scale them to one.")
    return images


def _checked_progress(progress: FloatArray, path: Path, _length: int) -> FloatArray:
    if len(outside := np.flatnonzero(~((progress >= 0) & (progress <= 1)))):
        raise UserError(
            f"{path}: progress is {progress[outside[0]]:g} at frame {outside[0]}, but it runs from "
            "0 to 1. Rescale or remove the column."
        )
    return progress


def _names(names: Any) -> Iterator[str]:
    """Channel names, which come as a list, as lists in a list, or as lists by group."""
    if isinstance(names, dict) and all(isinstance(place, int) for place in names.values()):
        yield from sorted(names, key=names.__getitem__)  # or each with its place
    elif isinstance(names, dict | list):
        for group in names.values() if isinstance(names, dict) else names:
            yield from _names(group)
    elif names is not None:
        yield str(names)
