"""Replace files so that a crash or a full disk leaves each either as it was or whole."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(folder: Path, last: str | None = None) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` once all are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == last):
            file.replace(folder / file.name)
