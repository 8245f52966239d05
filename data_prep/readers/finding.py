"""Tell which format a path holds, and read it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers import unlisted
from densejudge.data_prep.readers.benchmarks import roboreward
from densejudge.data_prep.readers.files.listing import (
    Listing,
    files_in,
    list_files,
    skip_undecodable_text,
    unreadable_recordings,
)
from densejudge.data_prep.readers.files.side_tables import label_table_of
from densejudge.data_prep.readers.folders.videos import read_videos, video_files
from densejudge.data_prep.readers.formats import LISTED, ListedFormat
from densejudge.data_prep.readers.lerobot import INFO_FILE
from densejudge.data_prep.readers.recording import Found
from densejudge.data_prep.readers.tables.label_table import is_label_table
from densejudge.data_prep.readers.tables.manifest import read_manifest
from densejudge.errors import UserError

_PACKED_VIDEO = re.compile(r"(?:^|/)chunk-\d+/file-\d+\.mp4$")  # as LeRobot v3.0 names them


def find_recordings(path: Path, joints: str | None, listing: Listing) -> Found:
    """`listing` is `list_dataset(path)`."""
    found = _read(path, joints, listing)
    found.recordings += unreadable_recordings(listing, path)
    found.notes += [
        f"{folder} holds densejudge's results, and is not read." for folder in listing.outputs
    ]
    skip_undecodable_text(found, path)
    if not found.recordings:
        raise UserError(
            f"{path}: it holds no episodes. Give a LeRobot dataset, a .jsonl manifest, a folder "
            "of videos, images or GIFs, HDF5, Zarr, RLDS, RoboReward or a file of pair records."
        )
    return found


def list_dataset(path: Path) -> Listing:
    """The files at a path. If metadata lists its episodes, only the files beside the metadata."""
    if not path.is_dir():
        return Listing([path])
    if listed := _listed_format(path):
        format, metadata = listed
        beside = (file for folder in format.side_folders for file in files_in(path / folder))
        return Listing([file for file in beside if file != metadata])
    return list_files(path)


def table_without_recordings(path: Path, columns: Mapping[str, str]) -> Path | None:
    """The label table that the path is, or that lies in it, if there are no recordings there."""
    if _listed_format(path) or unlisted.is_unlisted(path):
        return None
    if path.is_file():
        return path if is_label_table(path, columns) else None
    return None if video_files(path) else label_table_of(path)


def _listed_format(path: Path) -> tuple[ListedFormat, Any] | None:
    """The first format whose metadata is at the path, and that metadata."""
    return next(((format, found) for format in LISTED if (found := format.find(path))), None)


def _read(path: Path, joints: str | None, listing: Listing) -> Found:
    if listed := _listed_format(path):
        format, metadata = listed
        return format.read(metadata, joints)
    if path.suffix.lower() in (".jsonl", ".ndjson") and path.is_file():
        return read_manifest(path)
    _refuse_parts_of_lerobot(path, listing)
    if found := unlisted.read_unlisted(path, joints):
        return found
    if not path.is_dir() and path.suffix.lower() not in VIDEO_SUFFIXES:
        return Found("unknown")
    found = read_videos(path)
    found.notes += unlisted.notes_beside_videos(path)
    roboreward.refuse_bare_videos(found, path)
    return found


def _refuse_parts_of_lerobot(path: Path, listing: Listing) -> None:
    """Read as plain videos, each camera's file of a LeRobot dataset would pass for an episode."""
    if inner := [file for file in listing.files if file.as_posix().endswith(f"/{INFO_FILE}")]:
        raise UserError(
            f"{path}: it holds {len(inner)} LeRobot dataset(s), such as {inner[0].parents[1]}. "
            "Give the path of each."
        )
    if any(path.glob("data/chunk-*")) or any(path.glob("videos/chunk-*")):
        raise UserError(f"{path / INFO_FILE}: the file is missing. Copy the dataset's meta/ too.")
    if packed := [file for file in listing.files if _PACKED_VIDEO.search(file.as_posix())]:
        raise UserError(
            f"{packed[0]}: this video of a LeRobot dataset holds many episodes. Give the folder "
            f"that has the dataset's {INFO_FILE}."
        )
