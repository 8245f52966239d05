"""A label table with no recordings beside it, as a benchmark's results are often passed on."""

from collections.abc import Mapping
from pathlib import Path

from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.labels import read_label_rows
from densejudge.errors import UserError

_SUMMARY_ROWS = frozenset({"total", "sum", "mean", "average", "overall", "合计", "总计", "平均"})


def is_label_table(file: Path, columns: Mapping[str, str]) -> bool:
    if file.suffix.lower() not in (".jsonl", ".ndjson"):
        return file.suffix.lower() not in VIDEO_SUFFIXES
    # A manifest is JSON Lines too.
    keys = {key for row in read_label_rows(file, columns) for key in row.cells}
    return "episode" in keys and keys.isdisjoint({"video", "progress", "progress_path"})


def read_table(path: Path, columns: Mapping[str, str]) -> Found:
    """A recording with no camera for each episode named. The table then labels them as usual."""
    ids = []
    for row in read_label_rows(path, columns):
        if (id := row.text("episode")) is None:
            raise row.refuse("episode", "each row needs one. Fill it in, or remove the row")
        if id.lower().rstrip(":") in _SUMMARY_ROWS or not any(map(str.isalnum, id)):
            raise row.refuse("episode", "that names no episode. Remove the row")
        ids.append(id)
    if not ids:
        raise UserError(f"{path}: it has no rows. Give a row for each episode.")
    return Found("label table", [Recording(id=id) for id in dict.fromkeys(ids)])
