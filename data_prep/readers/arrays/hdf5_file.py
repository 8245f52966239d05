"""Read an HDF5 file's arrays and frames, within limits and without following links out of it.

A file is opened for each read and closed after it, so threads and forked workers share nothing.
"""

from __future__ import annotations

import math
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, correct, decode_image
from densejudge.data_prep.readers.arrays import common
from densejudge.data_prep.readers.arrays.common import Array, Header
from densejudge.data_prep.readers.files.images import same_size
from densejudge.errors import UserError
from densejudge.limits import MAX_IMAGE_BYTES, check_array_size, check_bytes, check_chunk_size
from densejudge.text import refuse_lfs_pointer

if TYPE_CHECKING:
    from h5py import Dataset, File, Group

IMAGE_GROUPS = ("images/", "rgb_images/")
_MIN_ENCODED_BYTES = 64  # a shorter row of bytes cannot be an image file
_MAX_LINKS = 8
_MAX_GROUP_DEPTH = 3
_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError)  # h5py raises each of these


def is_encoded(dataset: Dataset) -> bool:
    """Whether each row is a JPEG or PNG file, perhaps padded with zeros."""
    shape: tuple[int, ...] = dataset.shape or (0,)
    is_padded = dataset.dtype == np.uint8 and len(shape) == 2 and shape[1] >= _MIN_ENCODED_BYTES
    if not shape[0] or not (is_padded or (len(shape) == 1 and dataset.dtype.kind in "OS")):
        return False
    if any(f"/{group}" in dataset.name for group in IMAGE_GROUPS):
        return True
    return _encoded_row(_checked(dataset), 0).startswith((b"\xff\xd8\xff", b"\x89PNG"))


def _encoded_row(dataset: Dataset, row: int) -> bytes:
    size = Header(dataset.shape[1:], dataset.dtype).bytes
    check_bytes(size, MAX_IMAGE_BYTES, "one frame", location(dataset), "Save it smaller.")
    value = dataset[row]
    return value.tobytes() if isinstance(value, np.ndarray) else bytes(value)


def open_camera(path: Path, name: str, upside_down: bool, swapped: bool | None) -> Stream:
    """`swapped` is None for an array of pixels, and else whether red and blue change places."""
    with opened(path) as file:
        dataset = _checked(_member(file, name))
        header, where = Header(dataset.shape, dataset.dtype), location(dataset)
        common.check_length(header.shape[0], where)
        is_written = _is_written(dataset)
        if is_written and swapped is not None:
            is_written = any(_encoded_row(dataset, header.shape[0] - 1))
    if swapped is None:
        stream = common.open_frames(partial(_load_rows, path, name), header, where, upside_down)
    else:
        decode = partial(_decode_rows, path, name, upside_down, swapped)
        stream = same_size(LazyStream(header.shape[0], decode))
    if not is_written:  # HDF5 would give black frames for the rest
        raise UserError(f"{where}: some frames were never written. Record the episode again.")
    if swapped is None:
        common.require_written(partial(_load_rows, path, name), header.shape[0], where)
    return stream


def _is_written(dataset: Dataset) -> bool:
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    counts = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= math.prod(counts))


def _load_rows(path: Path, name: str, rows: Sequence[int]) -> Array:
    with opened(path) as file:
        dataset = _checked(_member(file, name))
        # h5py reads a list of rows far more slowly than slices.
        runs = np.split(np.array(rows), np.flatnonzero(np.diff(rows) > 1) + 1)
        return np.concatenate([dataset[run[0] : run[-1] + 1] for run in runs])


def _decode_rows(
    path: Path, name: str, upside_down: bool, swapped: bool, rows: Sequence[int]
) -> list[Pixels]:
    with opened(path) as file:
        dataset = _checked(_member(file, name))
        images = [(_encoded_row(dataset, row), f"{path}, {name}, frame {row}") for row in rows]
    return [correct(decode_image(*image), upside_down, swapped) for image in images]


@contextmanager
def opened(path: Path) -> Iterator[File]:
    import h5py

    with errors_named(path), h5py.File(path, "r") as file:
        yield file


@contextmanager
def errors_named(path: Path) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        refuse_lfs_pointer(path)
        raise UserError(
            f"{path}: it cannot be read as HDF5 ({' '.join(str(error).split())}). Let its "
            "recorder finish, or copy it again."
        ) from None


def location(item: Group | Dataset) -> str:
    return f"{item.file.filename}, {item.name}".removesuffix(", /")


def _member(group: Group, name: str, links: int = 0) -> Any:
    """The group or dataset at this path, or None. Links to other files are refused."""
    import h5py

    item = group.file if name.startswith("/") else group
    for part in (part for part in name.split("/") if part not in ("", ".")):
        link = item.get(part, getlink=True) if isinstance(item, h5py.Group) else None
        if link is None:
            return None
        if isinstance(link, h5py.HardLink):
            item = item[part]
        elif isinstance(link, h5py.SoftLink) and links < _MAX_LINKS:
            item = _member(item, link.path, links + 1)
        else:
            raise UserError(
                f"{location(item)}: {part} is a link to another file or to itself, which is not "
                "followed. Copy the data into this file."
            )
    return item


def subgroup(parent: Group, name: str) -> Group | None:
    import h5py

    item = _member(parent, name)
    return item if isinstance(item, h5py.Group) else None


def datasets_in(group: Group, prefix: str = "") -> Iterator[tuple[str, Dataset]]:
    import h5py

    for name in group:
        item = _member(group, name)
        if isinstance(item, h5py.Dataset):
            yield posixpath.join(prefix, name), item
        elif isinstance(item, h5py.Group) and prefix.count("/") + 1 < _MAX_GROUP_DEPTH:
            yield from datasets_in(item, posixpath.join(prefix, name))


def _checked(dataset: Dataset | None) -> Dataset:
    """The dataset, once its header shows that it is safe to read."""
    if dataset is None:
        raise KeyError("an array has gone since the file was opened")
    if dataset.is_virtual or dataset.external:
        raise UserError(
            f"{location(dataset)}: its values are kept in other files, which are not followed. "
            "Copy the data into this file."
        )
    if dataset.chunks:
        check_chunk_size(Header(dataset.chunks, dataset.dtype).bytes, location(dataset))
    return dataset


def read_whole(dataset: Dataset) -> Array:
    check_array_size(Header(_checked(dataset).shape or (), dataset.dtype).bytes, location(dataset))
    return np.asarray(dataset[()])


def first_array(group: Group, names: Sequence[str]) -> Array | None:
    import h5py

    items = (_member(group, name) for name in names if group.id.links.exists(name.encode()))
    return next((read_whole(item) for item in items if isinstance(item, h5py.Dataset)), None)
