"""Read the sheets of an Excel workbook as rows of text.

A file of a few kilobytes can describe millions of empty cells. So sheets are streamed, and no cell
is built before the size of the sheet has been checked.
"""

import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from densejudge.errors import UserError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 64 << 20
MAX_MERGED_CELLS = 5_000_000
# A table may span this many cells, and a few more for each that is filled.
MAX_EMPTY_CELLS, _EMPTY_FOR_EACH_FILLED = 200_000, 20
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)[^<>]{0,200}(?<!/)>""")
_CELL_WITH_VALUE = re.compile(rb"</(?:\w+:)?c>")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([^"']+)""")


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The cells of each visible sheet, by its name."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > MAX_UNPACKED_BYTES:
                raise UserError(
                    f"{path}: it unpacks to {size >> 20:,} MiB, and the limit is "
                    f"{MAX_UNPACKED_BYTES >> 20} MiB. Save the table as CSV UTF-8."
                )
            with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists
                return _visible_sheets(path, archive)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}. Check the path.") from None
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise UserError(
            f"{path}: this is not a workbook that can be read ({error}). Save it again without a "
            "password, or as CSV UTF-8."
        ) from None


def _visible_sheets(path: Path, archive: zipfile.ZipFile) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook
    from openpyxl.worksheet.cell_range import CellRange

    sheets = {}
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        for sheet in values.worksheets:
            if sheet.sheet_state != "visible":
                continue
            where = f"{path}, sheet {sheet.title}"
            # openpyxl lists merged ranges only in the mode that builds every cell of them.
            xml = archive.read(sheet._worksheet_path)
            merged = [CellRange(text.decode()) for text in _MERGED_RANGE.findall(xml)]
            if sum(area.size["rows"] * area.size["columns"] for area in merged) > MAX_MERGED_CELLS:
                raise UserError(
                    f"{where}: over {MAX_MERGED_CELLS:,} of its cells are merged. Unmerge them, "
                    "or save it as CSV UTF-8."
                )
            extent = _extent(xml, where)
            sheets[sheet.title] = _cells(sheet, formulas[sheet.title], extent, where)
            _fill_merged(sheets[sheet.title], merged)
    return sheets


def _extent(xml: bytes, where: str) -> dict[str, int]:
    """The last row and column that hold anything. Cells that are only formatted do not count."""
    from openpyxl.utils import column_index_from_string

    filled = _FILLED_CELL.findall(xml)
    if not filled:
        # Either the sheet is empty, or its cells have no addresses, and so no gaps between them.
        return {} if _CELL_WITH_VALUE.search(xml) else {"max_row": 1, "max_col": 1}
    rows = max(int(row) for _, row in filled)
    columns = max(column_index_from_string(name.decode()) for name in {name for name, _ in filled})
    if rows * columns > MAX_EMPTY_CELLS + _EMPTY_FOR_EACH_FILLED * len(filled):
        raise UserError(
            f"{where}: it spans {rows:,} rows and {columns:,} columns, nearly all empty. Delete "
            "what lies far from the table."
        )
    return {"max_row": rows, "max_col": columns}


def _cells(sheet: Any, formulas: Any, extent: dict[str, int], where: str) -> list[list[str]]:
    """Rows of equal length."""
    for view in (sheet, formulas):
        view.reset_dimensions()  # some programs store a wrong size, which would cut the table short
    rows: list[list[str]] = []
    for row, as_typed in zip(sheet.iter_rows(**extent), formulas.iter_rows(**extent), strict=True):
        for cell, typed in zip(row, as_typed, strict=True):
            if typed.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise UserError(
                    f"{where}: the formula in {typed.coordinate} has no stored value. Open the "
                    "workbook in a spreadsheet program, and save it."
                )
        rows.append([_text(cell.value) for cell in row])
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _fill_merged(rows: list[list[str]], merged: list[Any]) -> None:
    """A value in a cell that is merged down several rows belongs to each of them."""
    for area in merged:
        column, covered = area.min_col - 1, rows[area.min_row - 1 : area.max_row]
        for row in covered:
            if column < len(row):
                hidden = row[column + 1 : area.max_col]  # LibreOffice keeps what a merge covers
                row[column : area.max_col] = [covered[0][column], *[""] * len(hidden)]


def _text(value: Any) -> str:
    if isinstance(value, float) and not value.is_integer():
        # A fourth decimal keeps 1.125 from being taken for a number with a thousands mark.
        return f"{value:.4f}" if round(value, 3) == value else str(value)
    return "" if value is None else str(int(value) if isinstance(value, float) else value)
