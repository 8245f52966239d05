"""Read and write CSV and JSON Lines tables. Each row keeps its location, for error messages."""

import csv
import difflib
import io
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from densejudge.errors import UserError
from densejudge.limits import check_instruction
from densejudge.text import parse_json, read_text

T = TypeVar("T")

_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "unknown"})
_FORMULA = ("=", "+", "-", "@")  # a spreadsheet runs text that starts so, unless ' comes first
# Text pasted from a web page, or from another file, brings characters that cannot be seen.
_INVISIBLE = str.maketrans({"\xa0": " ", "\u200b": None, "\ufeff": None})
BOOLEANS = {
    **dict.fromkeys(["true", "yes", "y", "1", "1.0", "1,0", "是"], True),
    **dict.fromkeys(["false", "no", "n", "0", "0.0", "0,0", "否"], False),
}
OUTCOMES = {
    **BOOLEANS,
    **dict.fromkeys(["success", "successful", "succeeded", "pass", "成功"], True),
    **dict.fromkeys(["failure", "unsuccessful", "failed", "fail", "失败"], False),
}


@dataclass(frozen=True)
class Row:
    """One row. Each accessor gives None for a blank cell, and its errors name the row."""

    where: str
    cells: Mapping[str, Any]

    @property
    def place(self) -> str:
        """Such as `row 14`."""
        return self.where.rpartition(", ")[2]

    def text(self, column: str) -> str | None:
        value = self.cells.get(column)
        if isinstance(value, list | dict):
            raise UserError(f"{self.where}: {column} holds several values. Give it one.")
        if isinstance(value, float):  # pandas writes a blank as NaN, and then 7 as 7.0
            value = None if math.isnan(value) else int(value) if value.is_integer() else value
        text = "" if value is None else str(value).translate(_INVISIBLE).strip()
        return (text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA) else text) or None

    def words(self, column: str) -> str | None:
        """`text`, except that NA and the like, which R and pandas write for a blank, are blank."""
        return self._unless_blank(column) and self.text(column)

    def name(self, column: str) -> str | None:
        """A name that may be a number, which a spreadsheet may have turned from 7 into 7.0."""
        text = self.words(column)
        return text and plain_number(text)

    def instruction(self, column: str) -> str | None:
        """`words`, checked against the limit on the length of an instruction."""
        text = self.words(column)
        check_instruction(text or "", self.where)
        return text

    def choice(self, column: str, choices: Mapping[str, T], expected: str) -> T | None:
        value = self._unless_blank(column)
        if value is not None and value.lower() not in choices:
            raise self.refuse(column, f"it must be {expected}")
        return None if value is None else choices[value.lower()]

    def number(self, column: str, *, thousands: bool = True) -> float | None:
        """The cell as a number. If the column cannot hold `thousands`, 8,333 is read as 8.333."""
        value = self._unless_blank(column)
        if value is None:
            return None
        if thousands and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", value):
            raise self.refuse(column, "its comma could mark thousands or decimals. Use a point")
        try:
            number = float(value.replace(",", ".").replace("−", "-"))
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or "_" in value:
            raise self.refuse(column, "it must be a number")
        return number

    def count(self, column: str) -> int | None:
        if re.fullmatch(r"[1-9][.,]\d{3}", self._unless_blank(column) or ""):
            raise self.refuse(column, "that could be thousands or decimals. Write only digits")
        number = self.number(column)
        if number is not None and (number < 0 or not number.is_integer()):
            raise self.refuse(column, "it must be a whole number, 0 or more")
        return None if number is None else int(number)

    def refuse(self, column: str, reason: str) -> UserError:
        shown = json.dumps(self.text(column) or "", ensure_ascii=False)
        return UserError(f"{self.where}: {column} is {shown}, but {reason}.")

    def _unless_blank(self, column: str) -> str | None:
        # NFKC turns the full-width digits and letters of a Chinese keyboard into plain ones.
        value = unicodedata.normalize("NFKC", self.text(column) or "")
        return None if value.lower() in _BLANKS else value


def column_name(header: str) -> str:
    plain = unicodedata.normalize("NFKC", header.translate(_INVISIBLE))
    return re.sub(r"[\s-]+", "_", plain.strip().lower())


def plain_number(text: str) -> str:
    """7 for 007 and 7.0. Other text is left as it is."""
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", text)


def refuse_misspelt(
    path: Path, unused: Collection[str], absent: Collection[str], remedy: str = ""
) -> None:
    """Stop if a column that would be passed over looks like one that matters and is not there."""
    for name in unused:
        if meant := difflib.get_close_matches(name, absent, n=1, cutoff=0.8):
            other = remedy.format(meant=meant[0], name=name)
            raise UserError(f"{path}: column {name!r} looks like {meant[0]!r}. Rename it{other}.")


def read_rows(path: Path, key: str | None = None, renames: Mapping[str, str] = {}) -> list[Row]:
    """The rows that are not blank. `renames` maps the file's column names to ours.

    A CSV file's header is its first row with a `key` column, which also tells the separator.
    """
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: spreadsheets are not read. Save it as CSV UTF-8.")
    text = read_text(path)
    if key is None or path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return list(_json_rows(path, text, renames))
    try:
        for separator in ",;\t":
            if (rows := _csv_rows(path, text, separator, key, renames)) is not None:
                return rows
    except csv.Error as error:
        raise UserError(f"{path}: {error}. Look for a quote that is never closed.") from None
    raise UserError(
        f"{path}: no row names a column {key!r}. Add a header, with columns separated by commas, "
        "semicolons or tabs."
    )


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a CSV file without its empty columns, escaping text that Excel would run."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(_FORMULA):
            return f"'{value.lstrip()}"
        return str(value).lower() if isinstance(value, bool) else value

    names = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM
        csv.writer(file).writerows([names, *([cell(row[name]) for name in names] for row in rows)])


def _require_distinct(names: Sequence[str], where: object) -> None:
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise UserError(f"{where}: there are two columns {min(twice)!r}. Rename or remove one.")


def _column_names(headers: list[str], renames: Mapping[str, str]) -> list[str]:
    names = [column_name(header) for header in headers]
    # A renamed column takes the place of one that already had its new name.
    taken = {renames[name] for name in names if name in renames}
    return [renames.get(name, "" if name in taken else name) for name in names]


def _csv_rows(
    path: Path, text: str, separator: str, key: str, renames: Mapping[str, str]
) -> list[Row] | None:
    def numbered(strict: bool) -> Iterator[tuple[int, list[str]]]:
        file = io.StringIO(text)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
        return enumerate(reader, start=1)

    headers = ((n, cells) for n, cells in numbered(False) if key in _column_names(cells, renames))
    header_number, header = next(headers, (0, None))
    if header is None:
        return None
    names = _column_names(header, renames)
    _require_distinct(names, path)
    rows = []
    for number, cells in numbered(True):
        # Tables that were joined end to end repeat their header.
        if (
            number <= header_number
            or _column_names(cells, renames) == names
            or not "".join(cells).strip()
        ):
            continue
        if "".join(cells[len(names) :]).strip():
            raise UserError(
                f"{path}, row {number}: there are more cells than columns. Put quotes around text "
                f"or numbers that hold {separator!r}."
            )
        filled = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        rows.append(Row(f"{path}, row {number}", {n: cell for n, cell in filled.items() if n}))
    return rows


def _json_rows(path: Path, text: str, renames: Mapping[str, str]) -> Iterator[Row]:
    if text.lstrip().startswith("["):
        records = [
            (f"{path}, item {number}", record)
            for number, record in enumerate(parse_json(text, str(path)), start=1)
        ]
    else:
        records = [
            (f"{path}, row {number}", parse_json(line, f"{path}, row {number}"))
            for number, line in enumerate(text.split("\n"), start=1)
            if line.strip()
        ]
    for where, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{where}: this is not a JSON object. Write one object on each line.")
        names = _column_names(list(record), renames)
        _require_distinct(names, where)
        cells = zip(names, record.values(), strict=True)
        yield Row(where, {name: value for name, value in cells if name})
