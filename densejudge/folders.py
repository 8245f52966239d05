"""Output folders, and the recipe file that a run leaves in its folder."""

import fcntl
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from densejudge.errors import UserError
from densejudge.processes import is_first_process
from densejudge.staging import remove_scratch
from densejudge.text import read_text

RECIPE_FILE = "recipe.yaml"
RUNS_FOLDER = "runs"

# While a command runs: what to undo when it ends, and the folders that it has locked.
_when_command_ends: ContextVar[ExitStack | None] = ContextVar("when_command_ends", default=None)
_locked: set[Path] = set()


@contextmanager
def holding_folders() -> Iterator[None]:
    """Run a command. Its output folders stay locked until it ends, and empty ones are removed."""
    with ExitStack() as stack:
        stack.callback(_when_command_ends.reset, _when_command_ends.set(stack))
        yield


def new_run_folder(name: str, data: Iterable[str | Path] = ()) -> Path:
    """A new folder under `runs/`. Making it at once keeps it from a run in the same second.

    If the working folder is inside the recordings at `data`, `runs/` goes beside them.
    """
    runs = Path(RUNS_FOLDER)
    for dataset in sorted((Path(path).expanduser().resolve() for path in data), reverse=True):
        if dataset.is_dir() and runs.resolve().is_relative_to(dataset):
            runs = dataset.parent / RUNS_FOLDER
    stem, number = f"{name}-{datetime.now():%Y%m%d-%H%M%S}", 1
    folder = runs / stem
    with suppress(OSError):  # the caller's check of the folder says that it cannot be written
        while not _make_folder(folder) and folder.exists():
            number += 1
            folder = runs / f"{stem}-{number}"
    return folder


def require_writable(folder: Path) -> None:
    """Find out before the work is done, not after."""
    nearest = next(place for place in (folder, *folder.resolve().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"{folder}: no folder can be written here. Choose another --output_dir.")


def claim_folder(folder: Path) -> None:
    """Keep other commands out of the folder until this one ends, and clear a killed run's scratch.

    The lock is the system's, on the folder itself. It leaves no file, and ends with the process.
    """
    require_writable(folder)
    stack, resolved = _when_command_ends.get(), folder.resolve()
    if stack is None or resolved in _locked or not is_first_process():
        return
    _make_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(
            f"{folder}: another run is writing there. Wait for it, or choose another --output_dir."
        ) from None
    except OSError:
        return  # some network file systems have no locks
    _locked.add(resolved)
    stack.callback(_locked.discard, resolved)
    remove_scratch(folder)


def require_unused(folder: Path, names: Iterable[str]) -> None:
    """Claim the folder, and refuse it if one of these would be written over."""
    claim_folder(folder)
    for name in names:
        if (folder / name).exists():
            raise UserError(f"{folder}: it already holds a {name}. Choose another --output_dir.")


def require_empty(folder: Path) -> None:
    """Claim the folder, and refuse it if it holds anything."""
    claim_folder(folder)
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder}: it is not empty. Give --output_dir a new or empty folder.")


def _make_folder(folder: Path) -> bool:
    """False if it exists. What is made here is removed when the command ends, if it is empty."""
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        return False
    if (stack := _when_command_ends.get()) is not None:
        for made in (*reversed(new_parents), folder):
            stack.callback(_remove_if_empty, made.absolute())
    return True


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


class _WithoutDates(SafeConstructor):
    """In a recipe, 2025-05-01 is the name of a folder."""


_WithoutDates.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path) -> dict[str, Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _WithoutDates
    try:
        values = yaml.load(read_text(path))
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = str(getattr(error, "problem", error)).splitlines()[0]
        raise UserError(f"{where}: {problem}. Correct the YAML.") from None
    if not isinstance(values, dict | None):
        raise UserError(f"{path}: this is not a recipe. Write a `key: value` on each line.")
    return {str(key): value for key, value in (values or {}).items()}


def write_yaml(path: Path, values: Mapping[str, Any]) -> None:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1 << 16  # a path with spaces stays on its line
    yaml.dump(dict(values), text)
    path.write_text(text.getvalue(), encoding="utf-8")
