"""Output folders, and the recipe file that a run leaves in its own."""

import io
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from densejudge.errors import UserError
from densejudge.text import read_text

RECIPE_FILE = "recipe.yaml"


def new_run_folder(name: str) -> Path:
    """A path under `runs/` that is not taken."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def require_writable(folder: Path) -> None:
    """Find out before the work is done, not after."""
    nearest = next(place for place in (folder, *folder.resolve().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"{folder}: no folder can be written here. Choose another --output_dir.")


def require_unused(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that cannot be written, or in which one of these would be written over."""
    require_writable(folder)
    for name in names:
        if (folder / name).exists():
            raise UserError(f"{folder}: it already holds a {name}. Choose another --output_dir.")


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
