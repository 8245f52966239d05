"""Read the sheets of an Excel workbook as rows of text."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from densejudge.errors import UserError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 64 << 20
MAX_CELLS = 5_000_000


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The cells of each visible sheet, by its name."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path}: it unpacks to {size >> 20:,} MiB, and the limit is "
                f"{MAX_UNPACKED_BYTES >> 20} MiB. Save the table as CSV UTF-8."
            )
        with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists
            values, formulas = (openpyxl.load_workbook(path, data_only=d) for d in (True, False))
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}. Check the path.") from None
    except Exception as error:  # openpyxl has no error type of its own for a damaged file
        raise UserError(
            f"{path}: this is not a workbook that can be read ({error}). Save it again without a "
            "password, or as CSV UTF-8."
        ) from None
    return {
        sheet.title: _cells(sheet, formulas[sheet.title], f"{path}, sheet {sheet.title}")
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    }


def _cells(sheet: Any, formulas: Any, where: str) -> list[list[str]]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise UserError(f"{where}: it spans over {MAX_CELLS:,} cells. Save it as CSV UTF-8.")
    rows = []
    for row, as_typed in zip(sheet.iter_rows(), formulas.iter_rows(), strict=True):
        for cell, typed in zip(row, as_typed, strict=True):
            if typed.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise UserError(
                    f"{where}: the formula in {cell.coordinate} has no stored value. Open the "
                    "workbook in a spreadsheet program, and save it."
                )
        rows.append([_text(cell.value) for cell in row])
    # A value in a cell that is merged down several rows belongs to each of them.
    for merged in sheet.merged_cells.ranges:
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _text(value: Any) -> str:
    if isinstance(value, float) and not value.is_integer():
        # A fourth decimal keeps 1.125 from being taken for a number with a thousands mark.
        return f"{value:.4f}" if round(value, 3) == value else str(value)
    return "" if value is None else str(int(value) if isinstance(value, float) else value)
