"""Read CSV, JSON and Excel tables, and write CSV. Each row keeps its location, for errors."""

import csv
import difflib
import io
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from densejudge.data_prep.tables.workbook import WORKBOOK_SUFFIXES, read_sheets
from densejudge.errors import UserError
from densejudge.limits import check_instruction
from densejudge.staging import staged
from densejudge.text import parse_json, read_text

T = TypeVar("T")

TABLE_SUFFIXES = (".csv", ".jsonl", ".tsv", ".json", ".xlsx")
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
    headers: Mapping[str, str] = field(default_factory=dict)  # each column's name as it was typed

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

    def phrase(self, column: str) -> str | None:
        """`words`, with each accent stored in one way. A file's path must not be read so."""
        text = self.words(column)
        return text and unicodedata.normalize("NFC", text)

    def name(self, column: str) -> str | None:
        """A name that may be a number, which a spreadsheet may have turned from 7 into 7.0."""
        text = self.phrase(column)
        return text and plain_number(text)

    def instruction(self, column: str) -> str | None:
        """`phrase`, checked against the limit on the length of an instruction."""
        text = self.phrase(column)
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

    def as_typed(self, columns: Iterable[str]) -> dict[str, str]:
        """The cells of these columns that are not blank, under the file's own headers."""
        cells = {}
        for column in columns:
            value = self.cells.get(column)
            if text := json.dumps(value) if isinstance(value, list | dict) else self.text(column):
                cells[self.headers.get(column, column).strip()] = text
        return cells

    def renaming(self, column: str, name: str) -> "Row":
        cells = {name if key == column else key: value for key, value in self.cells.items()}
        return replace(self, cells=cells)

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
    suffix = path.suffix.lower()
    if key is not None and suffix in WORKBOOK_SUFFIXES:
        return _workbook_rows(path, key, renames)
    if suffix in (*WORKBOOK_SUFFIXES, ".xls", ".ods", ".numbers"):
        raise UserError(f"{path}: this kind of spreadsheet is not read. Save it as CSV UTF-8.")
    text = read_text(path)
    if (
        key is not None
        and suffix == ".json"
        and (records := _keyed_records(path, text, key, renames))
    ):
        return list(_record_rows([(f"{path}, {at}", record) for at, record in records], renames))
    if key is None or suffix in (".jsonl", ".ndjson", ".json"):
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


def write_table(path: Path, rows: Sequence[Mapping[str, Any]], always: Sequence[str] = ()) -> None:
    """Write a CSV file, whole or not at all. Empty columns are left out, except for `always`."""
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(table_as_csv(rows, always))


def table_as_csv(rows: Sequence[Mapping[str, Any]], always: Sequence[str] = ()) -> bytes:
    """Text that a spreadsheet would run as a formula is escaped."""

    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(_FORMULA):
            return f"'{value.lstrip()}"
        return str(value).lower() if isinstance(value, bool) else value

    names = [n for n in rows[0] if n in always or any(row[n] not in (None, "") for row in rows)]
    text = io.StringIO(newline="")
    csv.writer(text).writerows([names, *([cell(row[name]) for name in names] for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the byte order mark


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

    header = _find_header(numbered(False), key, renames)
    if header is None:
        return None
    remedy = f"Put quotes around text or numbers that hold {separator!r}."
    return _rows_below(header, numbered(True), str(path), renames, remedy)


def _workbook_rows(path: Path, key: str, renames: Mapping[str, str]) -> list[Row]:
    sheets = read_sheets(path)
    headers = {
        name: header
        for name, cells in sheets.items()
        if (header := _find_header(enumerate(cells, start=1), key, renames))
    }
    if not headers:
        raise UserError(f"{path}: no row of any sheet names a column {key!r}. Add a header.")
    if len(headers) > 1:
        raise UserError(
            f"{path}: the sheets {' and '.join(map(repr, headers))} each have a column {key!r}. "
            "Put all rows on one sheet, or hide the others."
        )
    [(name, header)] = headers.items()
    return _rows_below(header, enumerate(sheets[name], start=1), str(path), renames, "")


def _find_header(
    lines: Iterable[tuple[int, list[str]]], key: str, renames: Mapping[str, str]
) -> tuple[int, list[str]] | None:
    return next(((n, cells) for n, cells in lines if key in _column_names(cells, renames)), None)


def _rows_below(
    header: tuple[int, list[str]],
    lines: Iterable[tuple[int, list[str]]],
    where: str,
    renames: Mapping[str, str],
    remedy: str,
) -> list[Row]:
    """`remedy` is for a row that has more cells than the header."""
    names = _column_names(header[1], renames)
    _require_distinct(names, where)
    rows, headers = [], dict(zip(names, header[1], strict=True))
    for number, cells in lines:
        # Tables that were joined end to end repeat their header.
        if (
            number <= header[0]
            or _column_names(cells, renames) == names
            or not "".join(cells).strip()
        ):
            continue
        if "".join(cells[len(names) :]).strip():
            raise UserError(f"{where}, row {number}: there are more cells than columns. {remedy}")
        filled = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        named = {name: cell for name, cell in filled.items() if name}
        rows.append(Row(f"{where}, row {number}", named, headers))
    return rows


def _keyed_records(
    path: Path, text: str, key: str, renames: Mapping[str, str]
) -> list[tuple[str, Any]]:
    """The records of a JSON file that is one object, with their places. Empty for other files.

    The object holds a list of records, or a list for each column, or an entry for each episode.
    """
    if not text.lstrip().startswith("{") or re.search(r"}\s*\n\s*{", text):
        return []  # it is a list, or JSON Lines
    whole = _parse_without_repeats(text, path)
    values = list(whole.values())
    records: list[Any] = []
    if key in _column_names(list(whole), renames):
        if all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
            records = [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
        elif all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
            records = [{name: v[at] for name, v in whole.items()} for at in values[0]]
        else:
            records = [whole]
    elif len(lists := [value for value in values if isinstance(value, list)]) == 1:
        records = lists[0]
    elif key == "episode":
        return [(f"entry {id}", _entry(id, value, renames)) for id, value in whole.items()]
    return [(f"item {number}", record) for number, record in enumerate(records, start=1)]


def _entry(id: str, value: Any, renames: Mapping[str, str]) -> dict[str, Any]:
    """The row for `"7": false`, or for `"7": {"success": false}`."""
    cells = value if isinstance(value, dict) else {"success": value}
    return cells if "episode" in _column_names(list(cells), renames) else {"episode": id, **cells}


def _parse_without_repeats(text: str, where: object) -> Any:
    """JSON keeps only the last value of a key that is written twice, so such a key is refused."""

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
            raise UserError(f"{where}: it has the key {name!r} twice. Remove one.")
        return record

    return parse_json(text, where, as_dict)


def _json_rows(path: Path, text: str, renames: Mapping[str, str]) -> Iterator[Row]:
    if text.lstrip().startswith("["):
        records = [
            (f"{path}, item {number}", record)
            for number, record in enumerate(_parse_without_repeats(text, path), start=1)
        ]
    else:
        records = [
            (f"{path}, row {number}", _parse_without_repeats(line, f"{path}, row {number}"))
            for number, line in enumerate(text.split("\n"), start=1)
            if line.strip()
        ]
    return _record_rows(records, renames)


def _record_rows(records: Iterable[tuple[str, Any]], renames: Mapping[str, str]) -> Iterator[Row]:
    for where, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{where}: this is not a JSON object. Write one object on each line.")
        names = _column_names(list(record), renames)
        _require_distinct(names, where)
        cells = zip(names, record.values(), strict=True)
        headers = dict(zip(names, record, strict=True))
        yield Row(where, {name: value for name, value in cells if name}, headers)
