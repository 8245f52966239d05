"""Make a recording of each episode that a LeRobot dataset lists."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import FloatArray, Stage
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, decode_image
from densejudge.data_prep.readers.lerobot.meta import (
    INFO_FILE,
    SUCCESS_KEYS,
    Entry,
    Info,
    path_inside,
    read_entries,
    read_info,
    read_tasks,
    video_files,
)
from densejudge.data_prep.readers.lerobot.parquet import (
    matrix,
    read_image_cells,
)
from densejudge.data_prep.readers.lerobot.rows import DataFiles, data_files
from densejudge.data_prep.readers.lerobot.tasks import (
    LANGUAGE_COLUMN,
    indexed_stages,
    instruction_of,
    language_stages,
    language_wordings,
)
from densejudge.data_prep.readers.lerobot.videos import SeparateVideos, SharedVideos
from densejudge.data_prep.readers.naming.names import column_doubt, is_takeover_flag
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.limits import check_episode_length

_NOT_POSITIONS = ("action", "vel", "effort", "torque", "environment")


def dataset_root(path: Path) -> Path | None:
    """The path itself, if it is a LeRobot dataset."""
    return path if (path / INFO_FILE).is_file() else None


def read_lerobot(root: Path, joints: str | None = None) -> Found:
    info = read_info(root)
    unread: list[str] = []
    entries = read_entries(root, info, unread)
    absent = _absent_cameras(root, info, entries)
    notes = [f"Camera {key} is declared, but has no videos, so it is left out." for key in absent]
    if info.total_episodes not in (None, len(entries)):
        notes.append(
            f"{INFO_FILE} counts {info.total_episodes} episodes, but {len(entries)} are listed."
        )
    cameras = [key for key in info.cameras("video", "image") if key not in absent]
    found = Found(f"LeRobot {info.codebase_version}", notes=notes)
    dataset = _Dataset(root, info, entries, cameras, _joint_column(root, info, joints), found)
    found.recordings = [dataset.recording(entry) for entry in entries]
    found.recordings += dataset.account_for_unlisted(unread)
    if dataset.success_column and not any(r.labels.get("success") for r in found.recordings):
        found.notes.append(
            f"{dataset.success_column} is never true, which is read as failure. If the column was "
            "never filled in and these are demonstrations, give --outcomes success."
        )
    found.doubt = column_doubt(
        (key for key in info.features if key != "next.success"), "the dataset"
    )
    return found


class _Dataset:
    def __init__(
        self,
        root: Path,
        info: Info,
        entries: list[Entry],
        cameras: list[str],
        joints: str | None,
        found: Found,
    ) -> None:
        """`found` gains notes as the episodes are read, and later as their videos are opened."""
        self.root, self.info, self.cameras, self.joints = root, info, cameras, joints
        self.entries, self.found = entries, found
        self.success_column = next((key for key in SUCCESS_KEYS if key in info.features), None)
        self.tasks, self.subtasks = self._read_tasks("task"), self._read_tasks("subtask")
        columns = {"episode_index", "frame_index", "task_index", "progress", self.joints}
        columns |= {"subtask_index", "timestamp", self.success_column}
        columns |= {*filter(is_takeover_flag, info.features)}
        self.shared = info.codebase_version == "v3.0"
        self.data = DataFiles(root, columns, shared=self.shared)
        self._files_read: set[Path] = set()
        self._videos = {
            key: SharedVideos(
                key, entries, info.fps, video_files(root, info, key), lambda: self._unlisted
            )
            if self.shared
            else SeparateVideos(key, entries, info.fps)
            for key in info.cameras("video")
        }

    def recording(self, entry: Entry) -> Recording:
        recording = Recording(id=str(entry.index), fps=self.info.fps)
        try:
            check_episode_length(entry.length, entry.data)
            if (path := self.data.file_of(entry)) != entry.data:
                self.found.note_episode(
                    entry.index, "are read from another data file than meta/episodes says"
                )
                entry = replace(entry, data=path)
            self._files_read.add(path)
            rows, table = self.data.rows(entry)
            recording.instruction, stages = self._instruction_and_stages(entry, table)
        except UserError as error:
            recording.fault = str(error)
            return recording
        if LANGUAGE_COLUMN in self.info.features:
            cell = self.data.first_cell(entry, LANGUAGE_COLUMN)
            recording.wordings = language_wordings(cell, recording.instruction)
        if stages:
            recording.labels["stages"] = stages
        if "progress" in table.column_names:
            progress = matrix(table["progress"])[:, 0]
            recording.progress = partial(_checked_progress, progress, entry.data)
        if self.joints is not None and self.joints in table.column_names:
            recording.joints = matrix(table[self.joints])
            recording.joint_column = self.joints
            recording.joint_names = tuple(_names(self.info.features[self.joints].names))
            if not recording.joints.any():
                self.found.note_episode(entry.index, f"have only zeros in {self.joints}")
        self._set_outcome(recording, entry, table)
        takeovers = [matrix(table[name]) for name in table.column_names if is_takeover_flag(name)]
        if any(np.isfinite(flags).any() for flags in takeovers):
            recording.labels["assisted"] = any((flags > 0).any() for flags in takeovers)
        if self.info.robot_type:
            recording.labels["robot"] = str(self.info.robot_type)
        recording.cameras = {key: partial(self._stream, entry, key, rows) for key in self.cameras}
        return recording

    def account_for_unlisted(self, unread: list[str]) -> list[Recording]:
        """Note the data that meta/ does not list. If part of it is `unread`, those are faults."""
        listed = self._files_read | {entry.data for entry in self.entries}
        if files := sorted({*data_files(self.root)} - listed):
            self.found.notes.append(
                f"{len(files)} data file(s), such as {files[0].name}, belong to no episode that "
                "meta/ lists, and are not read."
            )
        self.found.notes += [f"A part of the list of episodes is lost. {cause}" for cause in unread]
        if unread:
            return [Recording(id=str(index), fault=unread[0]) for index in self._unlisted]
        for index in self._unlisted if self.shared else ():
            self.found.note_episode(
                index, "have rows of data but are not in meta/episodes, and are not read"
            )
        return []

    @cached_property
    def _unlisted(self) -> dict[int, int]:
        """The number of rows of each episode that is only in the data files."""
        listed, counts = {entry.index for entry in self.entries}, self.data.row_counts
        return {e: sum(counts[e].values()) for e in sorted(counts) if e not in listed}

    def _read_tasks(self, kind: str) -> dict[int, str]:
        try:
            return read_tasks(self.root, kind)
        except UserError as error:
            if kind == "task" and not all(entry.tasks for entry in self.entries):
                raise
            self.found.notes.append(f"{kind}_index is not used. {error}")
            return {}

    def _instruction_and_stages(
        self, entry: Entry, table: pa.Table
    ) -> tuple[str, tuple[Stage, ...]]:
        tasks = indexed_stages(table, "task_index", self.tasks)
        subtasks = indexed_stages(table, "subtask_index", self.subtasks)
        if LANGUAGE_COLUMN in self.info.features:
            cell = self.data.first_cell(entry, LANGUAGE_COLUMN)
            subtasks = language_stages(cell, table, entry.length, self.info.fps) or subtasks
        names = {task.name for task in tasks}
        if tasks and entry.tasks and not names <= set(entry.tasks):
            self.found.note_episode(
                entry.index, "list another task than their task_index, which is followed"
            )
        if self.tasks and "task_index" in table.column_names:
            named = sum(task.stop - task.start for task in tasks)
            if named < entry.length:
                self.found.note_episode(
                    entry.index, "have a task_index that the table of tasks lacks"
                )
        instruction = instruction_of(tasks) if tasks else next(iter(entry.tasks), "")
        return instruction, subtasks or (tasks if len(names) > 1 else ())

    def _set_outcome(self, recording: Recording, entry: Entry, table: pa.Table) -> None:
        column = self.success_column
        if column in table.column_names and np.isfinite(flags := matrix(table[column])).any():
            recording.labels |= {"success": bool((flags == 1).any()), "success_reason": column}
        elif entry.success is not None:
            recording.labels |= {"success": entry.success, "success_reason": "the list of episodes"}

    def _stream(self, entry: Entry, key: str, rows: NDArray[np.intp]) -> Stream:
        if self.info.features[key].dtype == "image":
            return LazyStream(len(rows), partial(_read_images, self.root, entry.data, key, rows))
        if key not in entry.videos:
            raise UserError(f"{self.root / 'meta'}: it lists no video for {key}. Restore it.")
        placement = self._videos[key].place(entry)
        if placement.video is None:
            raise UserError(str(placement.fault))
        if placement.note:
            self.found.note_episode(entry.index, f"{placement.note} (camera {key})")
        return placement.video


def _absent_cameras(root: Path, info: Info, entries: Sequence[Entry]) -> list[str]:
    absent = [
        key
        for key in info.cameras("video")
        if not any(key in entry.videos and entry.videos[key][0].exists() for entry in entries)
        and not (info.codebase_version == "v3.0" and video_files(root, info, key))
    ]
    if entries and absent == info.cameras("video", "image"):
        cause = f"every video of {', '.join(absent)} is missing" if absent else "it has no camera"
        raise UserError(
            f"{root}: {cause}, and a judge needs pictures. Copy or download the dataset with its "
            "videos/ folder."
        )
    return absent


def _joint_column(root: Path, info: Info, asked: str | None) -> str | None:
    """The column of joint positions. It is `action` only if asked: that may hold velocities."""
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
