"""Check the path that a command will write a new table to."""

import os
from pathlib import Path

from densejudge.errors import UserError


def require_new_table(path: Path) -> Path:
    """The path, if a CSV file can be made there. People edit these, so none is written over."""
    if path.exists():
        raise UserError(f"{path}: it exists, and is left as it is. Give --output a new file.")
    if path.suffix.lower() != ".csv":
        raise UserError(f"{path}: the table is CSV. Give --output a name that ends in .csv.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"{path}: no file can be written here. Give --output another folder.")
    return path
