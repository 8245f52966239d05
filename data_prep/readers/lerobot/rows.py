"""Find each episode's rows in the data files of a LeRobot dataset."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from densejudge.data_prep.readers.lerobot.meta import Entry
from densejudge.data_prep.readers.lerobot.parquet import read_cells, read_columns, whole_numbers
from densejudge.errors import UserError

Rows = NDArray[np.intp]

_NUMBERING = ("index", "episode_index", "frame_index")


def data_files(root: Path) -> list[Path]:
    return sorted(root.glob("data/**/[!.]*.parquet"))


def read_frame_numbers(root: Path, required: Sequence[str] = _NUMBERING) -> pa.Table:
    """`index`, `episode_index` and `frame_index` of every frame, as the data files number them.

    A column that is not `required` is left out if a file lacks it.
    """
    parts = []
    for path in data_files(root):
        table = read_columns(path, _NUMBERING.__contains__)
        if absent := [name for name in required if name not in table.column_names]:
            raise UserError(f"{path}: it has no column {absent[0]}. Write it again with LeRobot.")
        parts.append({name: whole_numbers(table, name, path) for name in table.column_names})
    if not parts:
        raise UserError(f"{root / 'data'}: it holds no parquet files. Copy or download them.")
    names = [name for name in _NUMBERING if all(name in part for part in parts)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
    return pa.table(columns).sort_by(names[0])


class DataFiles:
    def __init__(self, root: Path, columns: Collection[str | None], *, shared: bool) -> None:
        """`columns` are those to read. In `shared` files, as in v3.0, an index may be stale."""
        self.root, self.columns, self.shared = root, columns, shared
        self._read = lru_cache(maxsize=2)(self._read_file)
        self._first_cells = lru_cache(maxsize=2)(self._read_first_cells)

    def file_of(self, entry: Entry) -> Path:
        """The listed file, unless the episode's rows are not there and are in one other."""
        if not self.shared:
            return entry.data
        with suppress(UserError):
            episodes = self._read(entry.data)[1]
            if episodes is None or entry.index in episodes:
                return entry.data
        holders = list(self.row_counts.get(entry.index, ()))
        return holders[0] if len(holders) == 1 else entry.data

    def rows(self, entry: Entry) -> tuple[Rows, pa.Table]:
        """The episode's rows in its data file, in frame order, and their numeric columns."""
        table, episodes = self._read(entry.data)
        rows = (
            np.arange(len(table)) if episodes is None else episodes.get(entry.index, np.arange(0))
        )
        if len(rows) != entry.length or not entry.length:
            raise UserError(
                f"{entry.data}: it has {len(rows)} rows of this episode, and the metadata says "
                f"{entry.length}. Restore the file or correct the metadata."
            )
        values = table.take(rows)
        if "frame_index" not in table.column_names:
            return rows, values
        order = np.argsort(whole_numbers(values, "frame_index", entry.data))
        return rows[order], values.take(order)

    def first_cell(self, entry: Entry, column: str) -> Any:
        """The value of a column that repeats it in each of the episode's rows."""
        cells = self._first_cells(entry.data, column)
        return cells.get(entry.index, cells.get(None))

    @cached_property
    def row_counts(self) -> dict[int, dict[Path, int]]:
        """How many rows each episode has in each file that can be read."""
        found: dict[int, dict[Path, int]] = defaultdict(dict)
        for path in data_files(self.root):
            with suppress(UserError):
                table = read_columns(path, "episode_index".__eq__)
                for episode, rows in (_rows_by_episode(table, path) or {}).items():
                    found[episode][path] = len(rows)
        return dict(found)

    def _read_file(self, path: Path) -> tuple[pa.Table, dict[int, Rows] | None]:
        table = read_columns(path, self.columns.__contains__).combine_chunks()
        return table, _rows_by_episode(table, path)

    def _read_first_cells(self, path: Path, column: str) -> dict[int | None, Any]:
        episodes = self._read(path)[1]
        firsts: dict[int | None, int] = {e: int(rows[0]) for e, rows in (episodes or {}).items()}
        firsts = firsts or {None: 0}
        cells = read_cells(path, column, list(firsts.values()))
        return {} if cells is None else dict(zip(firsts, cells, strict=True))


def _rows_by_episode(table: pa.Table, path: Path) -> dict[int, Rows] | None:
    """None if the file does not number its episodes."""
    if "episode_index" not in table.column_names:
        return None
    episodes = whole_numbers(table, "episode_index", path)
    order = np.argsort(episodes, kind="stable")
    numbers, starts = np.unique(episodes[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts[1:]), strict=False))
