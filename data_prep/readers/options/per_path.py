"""Flags that take one value for all paths, or a value for each: `--fps 15`, `--fps aloha=50`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from densejudge.errors import UserError
from densejudge.hub import without_revision

T = TypeVar("T")


def values_by_path(
    flag: str, given: object, paths: Sequence[str], parse: Callable[[str], T], expected: str
) -> dict[str, T]:
    """The flag's value for each path that it applies to.

    `parse` raises KeyError or ValueError for a bad value, and `expected` describes a good one.
    """
    if given is None:
        return {}
    if isinstance(given, Mapping):
        pairs = [(str(name), str(text)) for name, text in given.items()]
    else:
        pairs = [item.rpartition("=")[::2] for item in str(given).split(",")]
    pairs = [(name.strip(), text.strip().lower()) for name, text in pairs]
    bad_value = UserError(f"{flag} is {given!r}. Write {expected}.")
    if len(dict(pairs)) < len(pairs):  # such as a decimal comma, which would give two values
        raise bad_value
    values: dict[str, T] = {}
    for name, text in sorted(pairs, key=lambda pair: bool(pair[0])):  # a named path wins
        try:
            value = parse(text)
        except (KeyError, ValueError):
            raise bad_value from None
        meant = [path for path in paths if _ends_with(*map(without_revision, (path, name)))]
        if not meant:
            raise UserError(
                f"{flag} names {name!r}, but the paths are {', '.join(paths)}. Name one of those."
            )
        values |= dict.fromkeys(meant, value)
    return values


def _ends_with(path: str, name: str) -> bool:
    whole, end = Path(path).expanduser().resolve(), Path(name).expanduser()
    candidates = (whole.parts, whole.with_suffix("").parts, Path(path).parts)
    if not name or end.resolve() == whole:
        return True
    return any(parts[-len(end.parts) :] == end.parts for parts in candidates)
