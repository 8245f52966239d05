"""--episodes: choose some episodes by id, by a range of their numbers, or by a file of ids."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from densejudge.data_prep.tables.labels import read_label_rows
from densejudge.data_prep.tables.matching import episode_key
from densejudge.data_prep.tables.rows import TABLE_SUFFIXES, plain_number
from densejudge.errors import UserError
from densejudge.text import parse_json, read_text

Choice = int | str | Path | Iterable[int | str]

_LIST_SUFFIXES = (".txt", *TABLE_SUFFIXES)
_RANGE = re.compile(r"(?:(?P<folder>.+)/)?(?P<first>\d{1,18})(?: *[-–] *(?P<last>\d{1,18}))?")


def is_list_file(choice: object) -> bool:
    """Whether the value of --episodes names a file of ids."""
    return isinstance(choice, str | Path) and str(choice).lower().endswith(_LIST_SUFFIXES)


def choose_episodes(choice: Choice, ids: Sequence[str]) -> set[str]:
    """The ids that were chosen. Each item of the choice must match at least one."""
    finder, where = _Finder(ids), "--episodes"
    if isinstance(choice, int | str | Path) and is_list_file(choice):
        where = str(choice)
        items = _read_list(Path(where).expanduser())
    elif isinstance(choice, int | str | Path):
        items = [str(choice)]
    else:
        items = [str(item) for item in choice]
    # A comma separates ids, unless it is part of one.
    split = (part for item in items for part in ([item] if item in finder.ids else item.split(",")))
    typed = list(filter(None, map(str.strip, split)))
    if not typed:
        raise UserError(f"{where}: it names no episode. Give some ids, such as {ids[0]}.")
    return {id for item in typed for id in finder.find(item, where)}


class _Finder:
    def __init__(self, ids: Sequence[str]) -> None:
        self.ids, self.example = set(ids), ids[0]
        self.by_key: dict[str, list[str]] = defaultdict(list)
        self.by_number: dict[int, list[str]] = defaultdict(list)
        for id in ids:
            self.by_key[episode_key(id)].append(id)
            if len(numbers := re.findall(r"\d+", id.rpartition("/")[2])) == 1:
                self.by_number[int(numbers[0])].append(id)

    def find(self, typed: str, where: str) -> list[str]:
        if typed in self.ids:
            return [typed]
        alike = self.by_key.get(episode_key(typed), [])
        if len(alike) > 1:
            raise UserError(f"{where}: {typed!r} could be {' or '.join(alike)}. Write it in full.")
        if matches := alike or self._in_range(typed):
            return matches
        raise UserError(
            f"{where}: {typed!r} matches no episode. The ids are like {self.example}. Give ids, "
            f"ranges such as 0-9, or a file of ids ({', '.join(_LIST_SUFFIXES)})."
        )

    def _in_range(self, typed: str) -> list[str]:
        """Those whose name has a single number, within a range such as `0-9` or `act/0-9`."""
        if not (match := _RANGE.fullmatch(plain_number(typed))):
            return []
        first, last = int(match["first"]), int(match["last"] or match["first"])
        prefix = f"{match['folder']}/" if match["folder"] else ""
        numbers = [first] if first == last else [n for n in self.by_number if first <= n <= last]
        return [id for n in numbers for id in self.by_number.get(n, ()) if id.startswith(prefix)]


def _read_list(path: Path) -> list[str]:
    """An id on each line, a JSON list of ids as `curate` writes, or a table's `episode` column."""
    if path.suffix.lower() == ".txt":
        return read_text(path).splitlines()
    if path.suffix.lower() == ".json" and (text := read_text(path)).lstrip().startswith("["):
        listed = parse_json(text, path)
        if all(isinstance(item, int | str) for item in listed):
            return [str(item) for item in listed]
    ids = []
    for row in read_label_rows(path, {}):
        if (id := row.text("episode")) is None:
            raise row.refuse("episode", "each row needs one. Fill it in, or remove the row")
        ids.append(id)
    return ids
