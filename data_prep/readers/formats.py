"""Tell which format a path holds, and read it."""

import re
from collections.abc import Mapping
from pathlib import Path

from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers import unlisted
from densejudge.data_prep.readers.benchmarks import pairs, robopulse_plus_plus, roboreward
from densejudge.data_prep.readers.files.listing import (
    Listing,
    files_in,
    list_files,
    skip_undecodable_text,
    unreadable_recordings,
)
from densejudge.data_prep.readers.files.side_tables import own_table
from densejudge.data_prep.readers.folders.videos import read_videos, video_files
from densejudge.data_prep.readers.lerobot import INFO_FILE, read_lerobot
from densejudge.data_prep.readers.recording import Found
from densejudge.data_prep.readers.tables.label_table import is_label_table
from densejudge.data_prep.readers.tables.manifest import MANIFEST_FILE, read_manifest
from densejudge.errors import UserError

_PACKED_VIDEO = re.compile(r"(?:^|/)chunk-\d+/file-\d+\.mp4$")  # as LeRobot v3.0 names them


def find_recordings(path: Path, joints: str | None, listing: Listing) -> Found:
    """`listing` is `list_dataset(path)`."""
    if (path / INFO_FILE).is_file():
        found = read_lerobot(path, joints)
    elif (manifest := named(path, MANIFEST_FILE)).is_file():
        found = read_manifest(manifest)
    elif metadata := roboreward.metadata_files(path):
        found = roboreward.read_roboreward(metadata)
    elif records := pairs.pair_file(path):
        found = pairs.read_pairs(records)
    elif rows := robopulse_plus_plus.rows_file(path):
        found = robopulse_plus_plus.read_robopulse_plus_plus(rows)
    elif path.suffix.lower() in (".jsonl", ".ndjson") and path.is_file():
        found = read_manifest(path)
    elif inner := [file for file in listing.files if file.as_posix().endswith(f"/{INFO_FILE}")]:
        # Read as plain videos, each camera's file would pass for an episode.
        raise UserError(
            f"{path}: it holds {len(inner)} LeRobot dataset(s), such as {inner[0].parents[1]}. "
            "Give the path of each."
        )
    elif next(path.glob("data/chunk-*"), None) or next(path.glob("videos/chunk-*"), None):
        raise UserError(f"{path / INFO_FILE}: the file is missing. Copy the dataset's meta/ too.")
    elif packed := next((f for f in listing.files if _PACKED_VIDEO.search(f.as_posix())), None):
        raise UserError(
            f"{packed}: this video of a LeRobot dataset holds many episodes. Give the folder that "
            f"has the dataset's {INFO_FILE}."
        )
    elif other := unlisted.read_unlisted(path, joints):
        found = other
    elif path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
        found = read_videos(path)
        found.notes += unlisted.notes_beside_videos(path)
        roboreward.refuse_bare_videos(found, path)
    else:
        found = Found("unknown", [])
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
    if (path / INFO_FILE).is_file():
        return Listing(files_in(path) + files_in(path / "meta"))
    if (manifest := named(path, MANIFEST_FILE)).is_file():
        return Listing([file for file in files_in(path) if file != manifest])
    if (
        roboreward.metadata_files(path)
        or pairs.pair_file(path)
        or robopulse_plus_plus.rows_file(path)
    ):
        return Listing()
    return list_files(path)


def named(folder: Path, name: str) -> Path:
    """The folder's file of this name, in whichever letter case it was saved."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((file for file in reversed(files) if file.name.lower() == name), folder / name)


def tables_alone(places: Mapping[str, Path], columns: Mapping[str, str]) -> dict[str, Path]:
    """The paths that are a label table, or a folder with one and no recordings, and that table."""

    def table(path: Path) -> Path | None:
        if not (path / INFO_FILE).exists() and unlisted.is_unlisted(path):
            return None
        if robopulse_plus_plus.rows_file(path):
            return None
        if path.is_file():
            return path if is_label_table(path, columns) else None
        described = (path / INFO_FILE).exists() or named(path, MANIFEST_FILE).exists()
        return None if described or video_files(path) else own_table(path)

    return {given: found for given, place in places.items() if (found := table(place))}
