"""Numbers and images from the parquet files of a LeRobot dataset."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from densejudge.errors import UserError
from densejudge.text import refuse_lfs_pointer

_CELLS_AT_ONCE = 64


def read_columns(path: Path, wanted: Callable[[str], bool]) -> pa.Table:
    with _opened(path) as file:
        return file.read(list(filter(wanted, file.schema_arrow.names)))


def read_metadata(path: Path) -> dict[str, str]:
    with _opened(path) as file:
        stored = (file.schema_arrow.metadata or {}).items()
    return {key.decode(errors="replace"): text.decode(errors="replace") for key, text in stored}


def read_image_cells(path: Path, column: str, rows: Sequence[int]) -> list[Any]:
    if (cells := read_cells(path, column, rows)) is None:
        raise UserError(f"{path}: it has no images for {column}. Leave it out with --cameras.")
    return cells


def read_cells(path: Path, column: str, rows: Sequence[int]) -> list[Any] | None:
    """A whole column may not fit in memory, so only these rows' groups are read.

    None if the file has no such column.
    """
    cells: dict[int, Any] = {}
    with _opened(path) as file:
        if column not in file.schema_arrow.names:
            return None
        end = 0
        for group in range(file.num_row_groups):
            start, end = end, end + file.metadata.row_group(group).num_rows
            needed = {row for row in rows if start <= row < end}
            batches = file.iter_batches(_CELLS_AT_ONCE, [group], [column])
            while needed:
                batch = next(batches)[column]
                inside = {row for row in needed if row < start + len(batch)}
                cells |= {row: batch[row - start].as_py() for row in inside}
                needed -= inside
                start += len(batch)
    return [cells[row] for row in rows]


def matrix(column: pa.ChunkedArray, dtype: type = np.float32) -> NDArray[Any]:
    """[rows, values] from a column of numbers or of lists of them. What is not a number is NaN."""
    values = column.to_numpy()
    try:
        numbers: NDArray[Any] = np.array(list(values) if values.dtype == object else values, dtype)
    except (ValueError, TypeError):
        numbers = np.empty(0)
    return numbers.reshape(len(values), -1) if numbers.size else np.full((len(values), 1), np.nan)


def whole_numbers(table: pa.Table, column: str, path: Path) -> NDArray[np.int64]:
    numbers = matrix(table[column], np.float64)[:, 0]
    if not (np.abs(numbers) < 2**53).all():  # NaN fails this comparison too
        raise UserError(f"{path}: {column} is not a count in every row. Restore the file.")
    return numbers.astype(np.int64)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (OSError, ValueError, pa.ArrowException) as error:
        refuse_lfs_pointer(path)
        missing = isinstance(error, FileNotFoundError)
        cause = "missing" if missing else f"broken ({' '.join(str(error).split())})"
        raise UserError(f"{path}: the file is {cause}. Copy or download it again.") from None
