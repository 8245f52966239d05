"""Read text files, with a user's error for each way it can fail."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from densejudge.errors import UserError

_LFS_POINTER = b"version https://git-lfs"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None


def parse_json(
    text: str, where: object, object_pairs_hook: Callable[..., Any] | None = None
) -> Any:
    try:
        return json.loads(text, object_pairs_hook=object_pairs_hook)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where}: this is not valid JSON ({error}). Correct it.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def refuse_lfs_pointer(path: Path) -> None:
    """A dataset that was cloned without Git LFS has a few lines of text for each large file."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise UserError(f"{path}: this is only a Git LFS pointer. Run `git lfs pull` there.")
