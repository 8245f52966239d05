"""What the `meta/` folder of a LeRobot dataset says: its columns, and where each episode is.

Episodes are listed from their own files, never from the totals in `info.json`, which go stale.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError

from densejudge.data_prep.readers.parquet import read_columns
from densejudge.data_prep.tables.rows import read_rows
from densejudge.errors import UserError
from densejudge.text import read_json

INFO_FILE = "meta/info.json"
_RESTORE = "Correct it, or restore the file from the dataset's source."

M = TypeVar("M", bound=BaseModel)


class Feature(BaseModel):
    dtype: str
    names: Any = None
    info: dict[str, Any] | None = None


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
        """Those stored in one of these ways, without the depth cameras."""
        return [
            key
            for key, feature in self.features.items()
            if feature.dtype in dtypes
            and "depth" not in key.lower()
            and not (feature.info or {}).get("video.is_depth_map")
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
    task: str | None
    data: Path
    videos: dict[str, tuple[Path, Span | None]]


def read_info(root: Path) -> Info:
    path = root / INFO_FILE
    values = read_json(path)
    version = values.get("codebase_version") if isinstance(values, dict) else None
    if version not in ("v2.0", "v2.1", "v3.0"):
        raise UserError(
            f"{path}: its codebase_version is {version}, which is not read. Convert the dataset "
            "to LeRobot v2.0, v2.1 or v3.0."
        )
    return _checked(Info, values, path)


def read_entries(root: Path, info: Info) -> list[Entry]:
    entries = list((_entries_v3 if info.codebase_version == "v3.0" else _entries_v2)(root, info))
    if twice := [index for index, n in Counter(e.index for e in entries).items() if n > 1]:
        raise UserError(f"{root / 'meta'}: episode {twice[0]} is listed twice. Keep the right one.")
    return entries


def read_tasks(root: Path) -> dict[int, str]:
    tasks = []
    if (path := root / "meta/tasks.jsonl").exists():
        tasks = [_checked(_Task, row.cells, row.where) for row in read_rows(path)]
    elif (path := root / "meta/tasks.parquet").exists():
        # pandas stores an unnamed index, which may be the text, under a name of its own.
        rows = read_columns(path, lambda _: True).to_pylist()
        tasks = [_checked(_Task, {"task": r.get("__index_level_0__")} | r, path) for r in rows]
    return {task.task_index: task.task for task in tasks}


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


def _entries_v2(root: Path, info: Info) -> Iterator[Entry]:
    for row in read_rows(root / "meta/episodes.jsonl"):
        listed = _checked(_Listed, row.cells, row.where)
        index = listed.episode_index
        at = {"episode_index": index, "episode_chunk": index // info.chunks_size}
        videos: dict[str, tuple[Path, Span | None]] = {
            key: (_file(root, info.video_path, video_key=key, **at), None)
            for key in info.cameras("video")
        }
        data = _file(root, info.data_path, **at)
        yield Entry(index, listed.length, _first_task(listed), data, videos)


def _entries_v3(root: Path, info: Info) -> Iterator[Entry]:
    for path in sorted(root.glob("meta/episodes/*/[!.]*.parquet")):
        for row in read_columns(path, lambda name: not name.startswith("stats/")).to_pylist():
            listed = _checked(_Listed, row, path)
            videos: dict[str, tuple[Path, Span | None]] = {}
            for key in info.cameras("video"):
                if row.get(f"videos/{key}/file_index") is not None:
                    at = dict(_checked(_Place, row, path, f"videos/{key}/"))
                    span = _checked(Span, row, path, f"videos/{key}/")
                    videos[key] = _file(root, info.video_path, video_key=key, **at), span
            data = _file(root, info.data_path, **dict(_checked(_Place, row, path, "data/")))
            yield Entry(listed.episode_index, listed.length, _first_task(listed), data, videos)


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


def _first_task(listed: _Listed) -> str | None:
    tasks = listed.tasks if isinstance(listed.tasks, list) else [listed.tasks]
    return next((task for task in tasks if isinstance(task, str) and task), None)


def _checked(model: type[M], values: Mapping[str, Any], where: object, prefix: str = "") -> M:
    given = {name: values[prefix + name] for name in model.model_fields if prefix + name in values}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        key = prefix + ".".join(map(str, first["loc"]))
        fault = "missing" if first["type"] == "missing" else f"{first['input']!r}. {first['msg']}"
        raise UserError(f"{where}: {key} is {fault}. {_RESTORE}") from None
