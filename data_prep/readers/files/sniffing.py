"""Tell kinds of JSON file apart without reading the whole of a large one."""

import re
from pathlib import Path

_HEAD_BYTES = 1 << 16


def has_keys(path: Path, *keys: str) -> bool:
    """Whether it is a file, and all these are keys near its start."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False  # the reader that is tried next says why
    return all(re.search(rb'(?<!\\)"%b"\s*:' % key.encode(), head) for key in keys)
