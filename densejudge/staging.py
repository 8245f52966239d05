"""Replace files so that a crash or a full disk leaves each either as it was or whole."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SCRATCH_PREFIX = ".writing-"


@contextmanager
def staged(folder: Path, last: str | None = None) -> Iterator[Path]:
    """A scratch folder, whose files and folders move into `folder` once all are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=folder) as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == last):
            file.replace(folder / file.name)


def remove_scratch(folder: Path) -> None:
    """Remove what `staged` left when its process was killed. No other run may be using `folder`."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
        shutil.rmtree(scratch, ignore_errors=True)
