"""Tell which format a path holds, and find the tables that lie beside it."""

from collections.abc import Mapping
from pathlib import Path

from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers import pairs, roboreward, unlisted
from densejudge.data_prep.readers.lerobot import INFO_FILE, read_lerobot
from densejudge.data_prep.readers.manifest import MANIFEST_FILE, read_manifest
from densejudge.data_prep.readers.recording import Found
from densejudge.data_prep.readers.table import is_label_table
from densejudge.data_prep.readers.videos import read_videos, video_files
from densejudge.data_prep.tables.labels import LABEL_FILES
from densejudge.errors import UserError


def find_recordings(path: Path, joints: str | None) -> Found:
    if (path / INFO_FILE).is_file():
        found = read_lerobot(path, joints)
    elif (manifest := named(path, MANIFEST_FILE)).is_file():
        found = read_manifest(manifest)
    elif metadata := roboreward.metadata_files(path):
        found = roboreward.read_roboreward(metadata)
    elif records := pairs.pair_file(path):
        found = pairs.read_pairs(records)
    elif path.suffix.lower() in (".jsonl", ".ndjson") and path.is_file():
        found = read_manifest(path)
    elif inner := sorted(path.glob(f"*/{INFO_FILE}")) + sorted(path.glob(f"*/*/{INFO_FILE}")):
        # Read as plain videos, each camera's file would pass for an episode.
        raise UserError(
            f"{path}: it holds {len(inner)} LeRobot dataset(s), such as {inner[0].parents[1]}. "
            "Give the path of each."
        )
    elif next(path.glob("data/chunk-*"), None) or next(path.glob("videos/chunk-*"), None):
        raise UserError(f"{path / INFO_FILE}: the file is missing. Copy the dataset's meta/ too.")
    elif other := unlisted.read_unlisted(path, joints):
        found = other
    elif path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
        found = read_videos(path)
        found.notes += unlisted.notes_beside_videos(path)
        roboreward.refuse_bare_videos(found, path)
    else:
        found = Found("unknown", [])
    if not found.recordings:
        raise UserError(
            f"{path}: it holds no episodes. Give a LeRobot dataset, a .jsonl manifest, a folder "
            "of videos, images or GIFs, HDF5, Zarr, RLDS, RoboReward or a file of pair records."
        )
    return found


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def named(folder: Path, name: str) -> Path:
    """The folder's file of this name, in whichever letter case it was saved."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((file for file in reversed(files) if file.name.lower() == name), folder / name)


def own_table(path: Path) -> Path | None:
    if path.suffix.lower() in (*VIDEO_SUFFIXES, ".gif"):
        return None  # a table beside one video is about the whole folder
    tables = sorted(f for f in folder_of(path).iterdir() if f.name.lower() in LABEL_FILES)
    if len(tables) > 1:
        raise UserError(f"{path}: it has two label tables. Choose one with --labels.")
    return tables[0] if tables else None


def tables_alone(places: Mapping[str, Path], columns: Mapping[str, str]) -> dict[str, Path]:
    """The paths that are a label table, or a folder with one and no recordings, and that table."""

    def table(path: Path) -> Path | None:
        if not (path / INFO_FILE).exists() and unlisted.is_unlisted(path):
            return None
        if path.is_file():
            return path if is_label_table(path, columns) else None
        described = (path / INFO_FILE).exists() or named(path, MANIFEST_FILE).exists()
        return None if described or video_files(path) else own_table(path)

    return {given: found for given, place in places.items() if (found := table(place))}
