"""Find the formats that have no list of episodes, and are told by the names of their files.

These are RLDS, Zarr, HDF5, folders of images and GIFs. The choice among them needs names alone, so
that a dataset on the Hub is downloaded as it will be read.
"""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers.arrays import hdf5, zarr_store
from densejudge.data_prep.readers.benchmarks import pairs
from densejudge.data_prep.readers.folders import gif, image_folders, videos
from densejudge.data_prep.readers.formats import UNLISTED
from densejudge.data_prep.readers.naming.conventions import natural_key
from densejudge.data_prep.readers.recording import Found
from densejudge.errors import UserError
from densejudge.outputs import is_own_output

VIDEOS = videos.FORMAT
_HIDDEN = (".", "__MACOSX")
_MAX_THUMBNAILS_FOR_A_GIF = 2


def format_of(name: str) -> str | None:
    """The format that a file of this name belongs to."""
    if any(part.startswith(_HIDDEN) for part in name.split("/")):
        return None
    if name.lower().endswith(tuple(VIDEO_SUFFIXES)):
        return VIDEOS
    return next((known for known, format in UNLISTED.items() if format.has_file(name)), None)


def group_by_format(names: Iterable[str], stores: Iterable[str]) -> dict[str, list[str]]:
    """The names of each format that is present, led by the format to read.

    `stores` are the folders and zips that are known to be Zarr stores, whatever they are called.
    """
    groups: dict[str, list[str]] = {format: [] for format in (VIDEOS, *UNLISTED)}
    known = set(stores)
    present = {*names, *known}
    for name in sorted(present, key=natural_key):
        if format := zarr_store.FORMAT if name in known else format_of(name):
            groups[format].append(name)
    # ALOHA's viewer saves `episode_0_video.mp4` beside `episode_0.hdf5`.
    previews = {f"{posixpath.splitext(name)[0]}_video.mp4" for name in groups[hdf5.FORMAT]}
    for name in groups[hdf5.FORMAT]:  # RoboTwin saves `video/episode0.mp4` for `data/episode0.hdf5`
        if hdf5.robotwin_file(Path(name), "instructions", ".json").as_posix() in present:
            previews.add(hdf5.robotwin_file(Path(name), "video", ".mp4").as_posix())
    if previews.issuperset(groups[VIDEOS]):
        groups[VIDEOS] = []
    frames = Counter(map(posixpath.dirname, groups[image_folders.FORMAT]))
    few = _MAX_THUMBNAILS_FOR_A_GIF * len(groups[gif.FORMAT])
    if frames.total() <= few or max(frames.values(), default=0) < 2:
        groups[image_folders.FORMAT] = []
    return {format: files for format, files in groups.items() if files}


def is_unlisted(path: Path) -> bool:
    """Whether the path is in one of these formats, and not a folder of videos."""
    return next(iter(_survey(path)), VIDEOS) != VIDEOS


def read_unlisted(path: Path, joints: str | None) -> Found | None:
    """None if the path holds videos, or none of these formats."""
    groups = _survey(path)
    format = next(iter(groups), VIDEOS)
    if format == VIDEOS:
        return None
    root = path if path.is_dir() else path.parent
    found = UNLISTED[format].read([root / name for name in groups.pop(format)], root, joints)
    for id, count in Counter(recording.id for recording in found.recordings).items():
        if count > 1:
            raise UserError(f"{root / id}: two recordings have this name. Rename or remove one.")
    found.notes += _unread_notes(groups)
    return found


def notes_beside_videos(path: Path) -> list[str]:
    """Name the files of other formats, such as HDF5, that are passed over in a folder of videos."""
    pictures = (VIDEOS, image_folders.FORMAT, gif.FORMAT)
    return _unread_notes({f: names for f, names in _survey(path).items() if f not in pictures})


def _unread_notes(groups: dict[str, list[str]]) -> list[str]:
    return [
        f"{len(names):,} file(s) of another format ({format}), such as {names[0]}, are not read. "
        "Give their own path to read them."
        for format, names in groups.items()
    ]


def _survey(path: Path) -> dict[str, list[str]]:
    """The relative names of the path's files by format, led by the format to read."""
    if zarr_store.is_store(path) or (path.suffix.lower() == ".zarr" and path.is_dir()):
        return {zarr_store.FORMAT: ["" if path.is_dir() else path.name]}
    if not path.is_dir():
        return group_by_format([path.name], [])
    names: list[str] = []
    stores: list[str] = []
    for name, is_store in _walk(path):
        (stores if is_store else names).append(name)
    groups = group_by_format(names, stores)
    if next(iter(groups), None) == image_folders.FORMAT:
        # The images of pair records are single states, and not episodes.
        tables = (n for n in names if n.count("/") <= 2 and n.lower().endswith(pairs.SUFFIXES))
        if any(pairs.pair_file(path / name) for name in tables):
            return {}
    return groups


def _walk(root: Path) -> Iterator[tuple[str, bool]]:
    """Each file's relative name, and whether it is a Zarr store. A store's folder is one entry."""
    seen = {os.path.realpath(root)}
    for folder, inner, names in os.walk(root, followlinks=True):
        here = Path(folder)
        prefix = "" if here == root else f"{here.relative_to(root).as_posix()}/"
        if "meta" in inner and os.path.isdir(here / zarr_store.ENDS):  # noqa: PTH112 (never raises)
            inner.clear()
            yield prefix.rstrip("/"), True
            continue
        real = {os.path.realpath(here / name): name for name in sorted(inner, reverse=True)}
        inner[:] = [
            name
            for place, name in real.items()
            if place not in seen and not name.startswith(_HIDDEN)
            if not root.resolve().is_relative_to(place)  # a link that leads back up
            if not is_own_output(here / name)
        ]
        seen.update(real)
        for name in names:
            is_zip = name.lower().endswith(".zip") and not name.startswith(_HIDDEN)
            yield prefix + name, is_zip and zarr_store.is_store(here / name)
