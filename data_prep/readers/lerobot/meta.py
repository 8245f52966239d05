"""What the `meta/` folder of a LeRobot dataset says: its columns, and where each episode is.

Episodes are listed from their own files, never from the totals in `info.json`, which go stale.
"""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError

from densejudge.data_prep.readers.lerobot.parquet import read_columns
from densejudge.data_prep.tables.rows import OUTCOMES, read_rows
from densejudge.errors import UserError
from densejudge.text import read_json, read_text

INFO_FILE = "meta/info.json"
# Where an outcome may be: in a column of the frames, or in the list of episodes.
SUCCESS_KEYS = ("next.success", "is_success", "next.is_success", "success", "episode_success")
_RESTORE = "Correct it, or restore the file from the dataset's source."
_DEPTH_FLAGS = ("is_depth_map", "video.is_depth_map")

M = TypeVar("M", bound=BaseModel)


class Feature(BaseModel):
    dtype: str
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: Any = None  # the earlier name of `info`

    @property
    def is_depth(self) -> bool:
        infos = [info for info in (self.info, self.video_info) if isinstance(info, dict)]
        return any(info.get(key) for info in infos for key in _DEPTH_FLAGS)


class Info(BaseModel):
    codebase_version: str
    fps: Annotated[FiniteFloat, Field(gt=0)]
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: PositiveInt = 1000
    total_episodes: Any = None
    robot_type: Any = None

    def cameras(self, *dtypes: str) -> list[str]:
        """The cameras that are stored in one of these ways, without the depth cameras."""
        return [
            key
            for key, feature in self.features.items()
            if feature.dtype in dtypes and "depth" not in key.lower() and not feature.is_depth
        ]


class _Listed(BaseModel):
    episode_index: int
    length: int
    tasks: Any = None


class _Place(BaseModel):
    chunk_index: int
    file_index: int


class Span(BaseModel):
    """An episode's part of a video that it shares, in seconds."""

    from_timestamp: FiniteFloat
    to_timestamp: FiniteFloat


class _Task(BaseModel):
    task_index: int
    task: str


@dataclass(frozen=True)
class Entry:
    index: int
    length: int
    tasks: tuple[str, ...]  # in no order, and maybe stale
    data: Path
    videos: dict[str, tuple[Path, Span | None]]
    success: bool | None = None


def read_info(root: Path) -> Info:
    path = root / INFO_FILE
    values = read_json(path)
    version = values.get("codebase_version") if isinstance(values, dict) else None
    if version not in ("v2.0", "v2.1", "v3.0"):
        raise UserError(
            f"{path}: its codebase_version is {version}, which is not read. Convert the dataset "
            "to LeRobot v2.0, v2.1 or v3.0."
        )
    if values.get("storage_format") == "lance" or _has_only_lance_tables(root):
        raise UserError(
            f"{root}: this LeRobot dataset is stored in Lance tables, which are not read. Give a "
            "copy in LeRobot's default storage, with data/*.parquet and videos/*.mp4."
        )
    return _checked(Info, values, path)


def _has_only_lance_tables(root: Path) -> bool:
    return any(root.glob("*.lance")) and not any(root.glob("data/**/*.parquet"))


def read_entries(root: Path, info: Info, unread: list[str] | None = None) -> list[Entry]:
    """The listed episodes. Why a part of the list could not be read is added to `unread`."""
    read = _entries_v3 if info.codebase_version == "v3.0" else _entries_v2
    entries = list(read(root, info, [] if unread is None else unread))
    if twice := [index for index, n in Counter(e.index for e in entries).items() if n > 1]:
        raise UserError(f"{root / 'meta'}: episode {twice[0]} is listed twice. Keep the right one.")
    return entries


def read_tasks(root: Path, kind: str = "task") -> dict[int, str]:
    """The text of each `task_index`, or of each `subtask_index` if `kind` is `subtask`."""
    rows: list[tuple[Mapping[str, Any], object]] = []
    if (path := root / f"meta/{kind}s.parquet").exists():
        # pandas stores an unnamed index, which may be the text, under a name of its own.
        table = read_columns(path, lambda _: True).to_pylist()
        rows = [({kind: row.get("__index_level_0__")} | row, path) for row in table]
    elif (path := root / f"meta/{kind}s.jsonl").exists():
        rows = [(row.cells, row.where) for row in read_rows(path)]
    tasks = [_checked(_Task, row, where, kind.removesuffix("task")) for row, where in rows]
    return {task.task_index: task.task for task in tasks}


def video_pattern(root: Path, info: Info, key: str) -> str:
    """A glob pattern for every file of a v3.0 camera, listed or not."""
    template = re.sub(
        r"{((chunk|file)_index|episode_(chunk|file))[^}]*}",
        "[0-9]*",
        glob.escape(info.video_path or ""),
    )
    path = _file(root, template, video_key=glob.escape(key))
    return path.relative_to(root).as_posix() if path != root else "*.mp4"


def video_files(root: Path, info: Info, key: str) -> list[Path]:
    return sorted(root.glob(video_pattern(root, info, key)))


def path_inside(root: Path, name: str, where: object) -> Path:
    """A file that the dataset names. A stranger may have written it, so it stays in the folder.

    Links are not resolved: in the Hub's cache every file is a link to another folder.
    """
    path = Path(os.path.normpath(name))
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise UserError(
            f"{where}: it names {name!r}, which is not a path inside the dataset's folder. Move "
            "or link the file there, and name it from that folder."
        )
    return root / path


def _entries_v2(root: Path, info: Info, unread: list[str]) -> Iterator[Entry]:
    for cells, where in _finished_lines(root / "meta/episodes.jsonl", unread):
        listed = _checked(_Listed, cells, where)
        index = listed.episode_index
        chunk = index // info.chunks_size
        at = {"episode_index": index, "episode_chunk": chunk, "chunk_index": chunk}
        videos: dict[str, tuple[Path, Span | None]] = {
            key: (_file(root, info.video_path, video_key=key, **at), None)
            for key in info.cameras("video")
        }
        data = _file(root, info.data_path, **at)
        yield Entry(index, listed.length, _tasks(listed), data, videos, _outcome(cells))


def _finished_lines(path: Path, unread: list[str]) -> list[tuple[Mapping[str, Any], object]]:
    """The rows of a JSON Lines file, without a last line that an interruption cut short."""
    try:
        return [(row.cells, row.where) for row in read_rows(path)]
    except UserError as error:
        try:
            rows = [json.loads(line) for line in read_text(path).strip().split("\n")[:-1]]
        except ValueError:
            raise error from None
        if not rows or not all(isinstance(row, dict) for row in rows):
            raise
        unread.append(f"{path}: its last line is cut off. Copy or download it again.")
        return [(row, f"{path}, line {number}") for number, row in enumerate(rows, 1)]


def _entries_v3(root: Path, info: Info, unread: list[str]) -> Iterator[Entry]:
    rows = []
    for path in sorted(root.glob("meta/episodes/*/[!.]*.parquet")):
        try:
            table = read_columns(path, lambda name: not name.startswith("stats/"))
        except UserError as error:
            unread.append(str(error))
        else:
            rows += [(_checked(_Listed, row, path), row, path) for row in table.to_pylist()]
    if not rows:
        raise UserError(
            unread[0]
            if unread
            else f"{root / 'meta/episodes'}: it is missing or lists no episode, as when a "
            "recording stops before LeRobot's finalize(). Copy it from the dataset's source, or "
            "record again."
        )
    file = cache(partial(_file, root))
    frames_before: Counter[Path] = Counter()
    for listed, row, path in sorted(rows, key=lambda item: item[0].episode_index):
        videos: dict[str, tuple[Path, Span | None]] = {}
        for key in info.cameras("video"):
            prefix = f"videos/{key}/"
            if row.get(f"{prefix}file_index", 0) is None:
                continue
            # Without their columns, the episodes are taken to follow one another in the first
            # file. The reader checks that against the files, as it does any listed place.
            video = file(info.video_path, video_key=key, **_place(row, path, prefix))
            start = frames_before[video]
            frames_before[video] += listed.length
            times = {"from_timestamp": start, "to_timestamp": frames_before[video]}
            counted = {prefix + name: frames / info.fps for name, frames in times.items()}
            videos[key] = video, _checked(Span, counted | row, path, prefix)
        data = file(info.data_path, **_place(row, path, "data/"))
        yield Entry(
            listed.episode_index, listed.length, _tasks(listed), data, videos, _outcome(row)
        )


def _place(row: dict[str, Any], path: Path, prefix: str) -> dict[str, int]:
    """The fields of a path's template. Some other writers than LeRobot use the second names."""
    first = {f"{prefix}chunk_index": 0, f"{prefix}file_index": 0}
    place = _checked(_Place, first | row, path, prefix)
    return dict(place) | {"episode_chunk": place.chunk_index, "episode_file": place.file_index}


def _outcome(row: Mapping[str, Any]) -> bool | None:
    outcomes = (OUTCOMES.get(str(row.get(key)).lower()) for key in SUCCESS_KEYS)
    return next((outcome for outcome in outcomes if outcome is not None), None)


def _file(root: Path, template: str | None, **fields: object) -> Path:
    if template is None:
        raise UserError(f"{root / INFO_FILE}: it declares videos, but no video_path. {_RESTORE}")
    try:
        return path_inside(root, template.format(**fields), root / INFO_FILE)
    except (LookupError, ValueError, AttributeError, TypeError):
        raise UserError(
            f"{root / INFO_FILE}: the path {template!r} cannot be filled in from "
            f"{', '.join(fields)}. {_RESTORE}"
        ) from None


def _tasks(listed: _Listed) -> tuple[str, ...]:
    tasks = listed.tasks if isinstance(listed.tasks, list) else [listed.tasks]
    return tuple(task for task in tasks if isinstance(task, str) and task)


def _checked(model: type[M], values: Mapping[str, Any], where: object, prefix: str = "") -> M:
    given = {name: values[prefix + name] for name in model.model_fields if prefix + name in values}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key = prefix + ".".join(map(str, first["loc"]))
        fault = "missing" if first["type"] == "missing" else f"{first['input']!r}. {first['msg']}"
        raise UserError(f"{where}: {key} is {fault}. {_RESTORE}") from None
