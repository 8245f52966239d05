"""Files that a dataset's rows name: images in a folder, or in the archive that lies there."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, decode_image, digest
from densejudge.errors import UserError
from densejudge.limits import MAX_IMAGE_BYTES

ARCHIVE = "images.zip"


def inner_path(name: object, where: str) -> str:
    """A row's path in plain form, if it stays inside the folder that it is relative to.

    Links are not followed for this: in the Hub's cache every file is a link out of its folder.
    """
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise UserError(f"{where}: {name!r} is not a file's path. Correct it.")
    path = name.replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or not parts or parts[0][1:2] == ":" or ".." in parts:
        raise UserError(
            f"{where}: {name} must lie inside the dataset's folder. Give a relative path with no .."
        )
    return "/".join(parts)


@dataclass(frozen=True)
class ImageStore:
    """The images in a folder or in its archive. It holds no open file, so it can be pickled."""

    folder: Path
    zipped: bool

    @classmethod
    def at(cls, folder: Path) -> "ImageStore":
        store = cls(folder, (folder / ARCHIVE).exists())
        if store.zipped:
            store._archive()  # a broken one is refused now, and not once for each row
        return store

    def has(self, name: str) -> bool:
        return name in self._archive().NameToInfo if self.zipped else (self.folder / name).is_file()

    def load(self, name: str) -> Pixels:
        return decode_image(self._contents(name), self._where(name))

    def fingerprint(self, *names: str) -> str:
        return digest(*map(self._contents, names))

    def _where(self, name: str) -> str:
        return f"{self.folder / ARCHIVE}, {name}" if self.zipped else str(self.folder / name)

    def _archive(self) -> zipfile.ZipFile:
        path = self.folder / ARCHIVE
        try:
            return _opened(path, path.stat().st_mtime_ns, os.getpid())
        except (OSError, zipfile.BadZipFile):
            raise UserError(f"{path}: it is broken. Download it again.") from None

    def _contents(self, name: str) -> bytes:
        try:
            if not self.zipped:
                self._require_small(name, (self.folder / name).stat().st_size)
                return (self.folder / name).read_bytes()
            archive = self._archive()
            member = archive.getinfo(name)
            self._require_small(name, member.file_size)
            # Python unpacks the other methods with no bound, whatever size the archive declares.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UserError(
                    f"{self._where(name)}: it is not compressed with deflate. Unpack the archive, "
                    "and move it away."
                )
            with archive.open(member) as file:
                return file.read(member.file_size + 1)
        except (KeyError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise UserError(
                f"{self._where(name)}: it is missing or broken. Download it again."
            ) from None

    def _require_small(self, name: str, size: int) -> None:
        if size > MAX_IMAGE_BYTES:
            raise UserError(
                f"{self._where(name)}: it holds {size:,} bytes, and an image may have "
                f"{MAX_IMAGE_BYTES >> 20} MiB. Save it smaller, or remove its rows."
            )


@lru_cache(16)
def _opened(path: Path, modified: int, process: int) -> zipfile.ZipFile:
    """Each process opens the zip anew: a forked worker would share its parent's file position."""
    return zipfile.ZipFile(path)


@dataclass(frozen=True, slots=True)
class ImageFiles:
    """One camera whose frames are image files."""

    store: ImageStore
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        return [self.store.load(self.names[index]) for index in indices]

    def fingerprint(self) -> str:
        """A digest of the first and last image, which every sample of a trajectory shares."""
        return self.store.fingerprint(self.names[0], self.names[-1])


def same_size(stream: Stream) -> Stream:
    """The stream with every frame scaled to the size of the first, as a video's frames are."""
    height, width, _ = stream.read([0])[0].shape
    return LazyStream(len(stream), partial(_read_scaled, stream, height, width))


def _read_scaled(stream: Stream, height: int, width: int, indices: Sequence[int]) -> list[Pixels]:
    return [
        frame
        if frame.shape[:2] == (height, width)
        else np.array(Image.fromarray(frame).resize((width, height)))
        for frame in stream.read(indices)
    ]
