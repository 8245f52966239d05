"""`read_episodes`: any supported path becomes a sequence of episodes."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import overload

from tqdm.auto import tqdm

from densejudge.data_prep.episodes.cameras import find_camera, main_first
from densejudge.data_prep.episodes.episode import Episode, JointLog, Origin, Wording
from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers import pairs, roboreward
from densejudge.data_prep.readers.lerobot import INFO_FILE, read_lerobot
from densejudge.data_prep.readers.manifest import MANIFEST_FILE, read_manifest
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.readers.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.table import is_label_table, read_table
from densejudge.data_prep.readers.videos import read_videos, video_files
from densejudge.data_prep.tables.labels import LABEL_FILES, parse_columns, read_label_table
from densejudge.data_prep.tables.scores import Scale
from densejudge.data_prep.tables.wordings import (
    WORDINGS_FILE,
    read_wordings,
    same_text,
)
from densejudge.errors import UserError
from densejudge.hub import local_path

log = logging.getLogger(__name__)

PathLike = str | Path
SAMPLE = "sample"  # as a path, the simulated sample that ships in the package
SAMPLE_FOLDER = Path(__file__).resolve().parents[1] / "sample"
MOST_SKIPS_LOGGED = 50
# In these formats no two episodes share an open file, so threads can open them side by side.
_OPENED_IN_THREADS = (roboreward.FORMAT, "manifest", "videos")
_MOST_THREADS = 8


@dataclass(repr=False)
class Episodes(Sequence[Episode]):
    """The episodes that could be read, and an account of all that could not."""

    usable: list[Episode] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # id -> cause
    # What is known of the skipped, and of those with no video if none was needed.
    unopened: list[tuple[Recording, Origin]] = field(default_factory=list)
    formats: dict[str, str] = field(default_factory=dict)  # path -> format
    notes: list[str] = field(default_factory=list)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        return self.usable[index]

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.usable)

    def __len__(self) -> int:
        return len(self.usable)

    def __repr__(self) -> str:
        return f"Episodes({len(self)} usable, {len(self.skipped)} skipped)"


def read_episodes(
    path: PathLike | Sequence[PathLike],
    labels: PathLike | None = None,
    *,
    columns: str | Mapping[str, str] | None = None,
    cameras: str | Sequence[str] | None = None,
    joints: str | None = None,
    score_scale: str | None = None,
    need_video: bool = True,
) -> Episodes:
    """Read LeRobot datasets, manifests, folders of videos, RoboReward or pair records.

    Each is local, or named by its Hugging Face id.

    Args:
        path: One path, or several. With several, an episode's id is `folder/id`.
        labels: A label table, in place of each folder's own `labels.csv`.
        columns: The table's names for our columns, such as `{"score": "Quality"}`.
        cameras: The cameras to keep, the main one first.
        joints: The LeRobot column that holds the joint positions.
        score_scale: The worst and best of the table's scores, such as `"0-100"`.
        need_video: If false, a path may hold only curves or only a label table.

    An episode with a missing or broken file is logged, and listed in the result's `skipped`.
    """
    paths = [str(path)] if isinstance(path, str | Path) else [str(one) for one in path]
    if not paths:
        raise UserError("no data was given. Name a folder, a manifest or a Hugging Face id.")
    renames = parse_columns(columns) if isinstance(columns, str) else columns or {}
    if isinstance(cameras, str):
        cameras = [name.strip() for name in cameras.split(",") if name.strip()]

    result, scale = Episodes(), Scale.parse(score_scale)
    if PUBLISHED_ID in paths:
        raise UserError(f"{PUBLISHED_ID}: {pairs.ONLY_DIRECTIONS}")
    places = {given: locate(given) for given in paths}
    for place in places.values() if not need_video else ():
        if pairs.pair_file(place):
            raise UserError(
                f"{place}: pair records are single states, not rollouts. They serve train/prm.py "
                "and eval/checkpoint.py; here, give whole episodes."
            )
    names = short_names(paths)
    alone = {} if need_video else _tables_alone(places, renames)
    datasets = {
        given: read_table(alone[given], renames) if given in alone else _find(place, joints)
        for given, place in places.items()
    }
    tables = {
        given: _own_table(place)
        for given, place in places.items()
        if labels is None and given not in alone
    } | alone
    if renames and labels is None and not any(tables.values()):
        raise UserError(f"{paths[0]}: --columns needs a label table. Give one with --labels.")
    for given, found in datasets.items():
        if table := tables.get(given):
            found.notes += _apply_labels(table, found.recordings, renames, scale)
        if len(paths) > 1:
            for recording in found.recordings:
                recording.id = f"{names[given]}/{recording.id}"
    if labels is not None:
        everything = [recording for found in datasets.values() for recording in found.recordings]
        result.notes += _apply_labels(Path(labels).expanduser(), everything, renames, scale)

    for given, found in datasets.items():
        _attach_wordings(_named(_folder(places[given]), WORDINGS_FILE), found.recordings)
        origin = Origin(
            given,
            _holds_rollouts(found, names[given]),
            bool(cameras),
            _joint_log(found),
            own_split=found.format == roboreward.FORMAT,
        )
        if len(paths) > 1:
            for recording in found.recordings:
                recording.labels.setdefault("policy", names[given])
        _open_all(found, origin, cameras, need_video, result)
    for id, cause in islice(result.skipped.items(), MOST_SKIPS_LOGGED):
        log.warning(f"Skipped episode {id}: {cause}")
    if (more := len(result.skipped) - MOST_SKIPS_LOGGED) > 0:
        log.warning(f"Skipped {more:,} more episodes. data_prep/check.py names them all.")
    return result


def locate(path: str) -> Path:
    is_sample = path == SAMPLE and not Path(path).exists()
    return SAMPLE_FOLDER if is_sample else local_path(path, "dataset")


def _find(path: Path, joints: str | None) -> Found:
    if (path / INFO_FILE).is_file():
        found = read_lerobot(path, joints)
    elif (manifest := _named(path, MANIFEST_FILE)).is_file():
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
    elif path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES:
        found = read_videos(path)
        roboreward.refuse_bare_videos(found, path)
    else:
        found = Found("unknown", [])
    if not found.recordings:
        raise UserError(
            f"{path}: it holds no episodes. Give a LeRobot dataset, a .jsonl manifest, a folder "
            "of videos, RoboReward or a file of pair records."
        )
    return found


def _folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _named(folder: Path, name: str) -> Path:
    """The folder's file of this name, in whichever letter case it was saved."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((file for file in reversed(files) if file.name.lower() == name), folder / name)


def _own_table(path: Path) -> Path | None:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return None  # a table beside one video is about the whole folder
    tables = sorted(f for f in _folder(path).iterdir() if f.name.lower() in LABEL_FILES)
    if len(tables) > 1:
        raise UserError(f"{path}: it has two label tables. Choose one with --labels.")
    return tables[0] if tables else None


def _tables_alone(places: Mapping[str, Path], columns: Mapping[str, str]) -> dict[str, Path]:
    """The paths that are a label table, or a folder with one and no recordings, and that table."""

    def table(path: Path) -> Path | None:
        if path.is_file():
            return path if is_label_table(path, columns) else None
        described = (path / INFO_FILE).exists() or _named(path, MANIFEST_FILE).exists()
        return None if described or video_files(path) else _own_table(path)

    return {given: found for given, place in places.items() if (found := table(place))}


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """Each path's last part, with as many before it as tell the paths apart."""
    parts = [Path(path).expanduser().resolve().parts for path in paths]
    if len(set(parts)) < len(parts):
        twice = Path(*Counter(parts).most_common(1)[0][0])
        raise UserError(f"{twice}: it is given twice. Give each path once.")
    depth = 1
    while len({one[-depth:] for one in parts}) < len(parts):
        depth += 1
    return {
        path: "/".join(one[-depth:]).removesuffix(".jsonl").removesuffix(".csv")
        for path, one in zip(paths, parts, strict=True)
    }


def _apply_labels(
    path: Path, recordings: list[Recording], columns: Mapping[str, str], scale: Scale
) -> list[str]:
    table = read_label_table(path, [recording.id for recording in recordings], columns, scale)
    for recording in recordings:
        recording.label(table.values.get(recording.id, {}))
    listed = {"are not used": table.unused_columns, "are averaged as raters": table.rater_columns}
    return [
        f"These columns of {path.name} {how}: {', '.join(c)}." for how, c in listed.items() if c
    ]


def _attach_wordings(path: Path, recordings: list[Recording]) -> None:
    if not path.exists():
        return
    listed: dict[str, list[Wording]] = defaultdict(list)
    for wording in read_wordings(path):
        listed[same_text(wording.instruction)].append(wording)
    by_instruction = {text: tuple(wordings) for text, wordings in listed.items()}
    for recording in recordings:
        recording.wordings += by_instruction.get(same_text(recording.instruction), ())


def _holds_rollouts(found: Found, name: str) -> bool:
    def by_a_policy(recording: Recording) -> bool:
        source = recording.labels.get("source")
        return source == "policy" or (source is None and "policy" in recording.labels)

    if all(recording.labels.get("source") == "teleop" for recording in found.recordings):
        return False
    named = Path(name).name.lower().startswith("eval_")
    return named or found.holds_rollouts or any(map(by_a_policy, found.recordings))


def _joint_log(found: Found) -> JointLog | None:
    logs = [recording.joints for recording in found.recordings if recording.joints is not None]
    column = next((r.joint_column for r in found.recordings if r.joint_column), None)
    return JointLog.of(logs, column) if logs else None


def _open_all(
    found: Found, origin: Origin, asked: Sequence[str] | None, need_video: bool, into: Episodes
) -> None:
    every_camera = list(dict.fromkeys(name for r in found.recordings for name in r.cameras))
    chosen = [find_camera(name, every_camera, origin.path) for name in asked or ()]

    def open_one(recording: Recording) -> Episode | str | None:
        """The episode, or why it cannot be read. None if it has no video, and needs none."""
        if recording.is_unfilmed and not need_video:
            return None
        cameras = [name for name in chosen if name in recording.cameras]
        if chosen and cameras[:1] != chosen[:1] and recording.fault is None:
            return f"{origin.path}: it has no camera {chosen[0]}. Restore its video."
        try:
            return recording.open(cameras or main_first(recording.cameras), origin)
        except UserError as error:
            return str(error)

    episodes, skipped = [], {}
    threads = min(_MOST_THREADS, (os.cpu_count() or 1) // 2)
    with ThreadPoolExecutor(max(1, threads)) as pool:
        each = pool.map if threads > 1 and found.format in _OPENED_IN_THREADS else map
        shown = tqdm(found.recordings, "Opening episodes", leave=False, disable=None, delay=2)
        for recording, opened in zip(shown, each(open_one, found.recordings), strict=True):
            if isinstance(opened, Episode):
                episodes.append(opened)
                continue
            into.unopened.append((recording, origin))
            if opened is not None:
                skipped[recording.id] = opened
    if not episodes and need_video:
        raise UserError(
            f"{origin.path}: none of its {len(skipped)} episode(s) can be read. The first: "
            f"{next(iter(skipped.values()))}"
        )
    if uneven := [e.id for e in episodes if len({*map(len, e.streams.values())}) > 1]:
        found.notes.append(
            f"{len(uneven)} episode(s), such as {uneven[0]}, have cameras a few frames apart in "
            "length, and end with the shortest."
        )
    into.usable += episodes
    into.skipped |= skipped
    into.formats[origin.path] = found.format
    into.notes += [f"{origin.path}: {note}" for note in found.notes]
