"""`read_episodes`: any supported path becomes a sequence of episodes.

Reading has four steps. `finding` picks a reader from `formats`, which lists the recordings.
`outcomes` and `labelling` say what is known of each. `options` chooses among them. `opening` opens
their videos. `formats` says how to add a reader.
"""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from densejudge.data_prep.episodes.episode import JointLog, Origin
from densejudge.data_prep.readers.benchmarks import pairs, roboreward
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.fetching import fetch_dataset
from densejudge.data_prep.readers.files.listing import printable
from densejudge.data_prep.readers.files.side_tables import label_table_of, wordings_table_of
from densejudge.data_prep.readers.finding import (
    find_recordings,
    list_dataset,
    table_without_recordings,
)
from densejudge.data_prep.readers.labelling import apply_labels, attach_wordings, note_unread_tables
from densejudge.data_prep.readers.opening import Episodes, open_all
from densejudge.data_prep.readers.options.choosing import Choice, choose_episodes
from densejudge.data_prep.readers.options.corrections import Rates, Switches, corrections_by_path
from densejudge.data_prep.readers.outcomes import (
    dataset_path_names,
    default_policy,
    doubt_about,
    label_from_names,
    override_outcomes,
    parse_overrides,
)
from densejudge.data_prep.readers.recording import Found
from densejudge.data_prep.readers.tables.label_table import read_table
from densejudge.data_prep.readers.tables.manifest_labels import apply_label_keys
from densejudge.data_prep.tables.labels import parse_columns
from densejudge.data_prep.tables.scores import Scale
from densejudge.errors import UserError
from densejudge.hub import local_path, split_hub_path, split_revision, without_revision

log = logging.getLogger(__name__)

PathLike = str | Path
SAMPLE = "sample"  # as a path, the simulated sample that ships in the package
SAMPLE_FOLDER = Path(__file__).resolve().parents[1] / "sample"
MAX_SKIPS_LOGGED = 50


@dataclass(frozen=True)
class _Dataset:
    """One of the user's paths, and what was found there."""

    path: str  # as it was given
    place: Path  # where it lies on this machine
    found: Found
    table: Path | None  # the label table that applies to this dataset alone


@contextmanager
def _explain_permission_errors() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise UserError(
            f"{error.filename}: {error.strerror}. Give yourself permission to read it."
        ) from None


@_explain_permission_errors()
def read_episodes(
    path: PathLike | Sequence[PathLike],
    labels: PathLike | None = None,
    *,
    columns: str | Mapping[str, str] | None = None,
    outcomes: str | Mapping[str, str] | None = None,
    cameras: str | Sequence[str] | None = None,
    joints: str | None = None,
    score_scale: str | None = None,
    episodes: Choice | None = None,
    fps: Rates = None,
    flip: Switches = None,
    swap_red_blue: Switches = None,
    need_video: bool = True,
) -> Episodes:
    """Read LeRobot datasets, manifests, videos, images, HDF5, Zarr, RLDS and other formats.

    Each is local, or named by its Hugging Face id. `owner/name/sub/folder` names a part of a
    Hub dataset, and only the files that this part needs are downloaded.
    `owner/name@REVISION` pins it to a branch, tag or commit.

    Args:
        path: One path, or several. With several, an episode's id is `folder/id`.
        labels: A label table, in place of each folder's own `labels.csv`.
        columns: The table's names for our columns, such as `{"score": "Quality"}`.
        outcomes: `"success"`, `"failure"` or `"unknown"` for each episode that no table or
            manifest labels, whatever its name and columns say. A mapping gives one for each path.
        cameras: The cameras to keep, the main one first.
        joints: The LeRobot column that holds the joint positions.
        score_scale: The worst and best of the table's scores, such as `"0-100"`.
        episodes: Only these: ids or ranges, such as `"0-9,12"` or `range(10)`, or a file of ids.
        fps: The true frames a second, in place of the stored or assumed rate.
        flip: Whether the frames are stored upside down. By default, as their format has it.
        swap_red_blue: Whether the frames are stored as BGR. By default, as their format has it.
            Like `outcomes`, these three take a mapping with a value for each path.
        need_video: If false, a path may hold only curves or only a label table.

    An episode with a missing or broken file is logged, and listed in the result's `skipped`.
    """
    paths = _checked_paths(path)
    renames = parse_columns(columns) if isinstance(columns, str) else columns or {}
    if isinstance(cameras, str):
        cameras = [name.strip() for name in cameras.split(",") if name.strip()]
    scale, overrides = Scale.parse(score_scale), parse_overrides(outcomes, paths)
    corrections = corrections_by_path(paths, fps, flip, swap_red_blue)
    shared_table = None if labels is None else Path(labels).expanduser()
    names = short_names(paths)

    datasets = [_find(given, joints, renames, shared_table, need_video) for given in paths]
    if renames and shared_table is None and not any(dataset.table for dataset in datasets):
        raise UserError(f"{paths[0]}: --columns needs a label table. Give one with --labels.")

    result = Episodes()
    for dataset in datasets:
        apply_label_keys(dataset.found, scale)
        if dataset.path in overrides:
            override_outcomes(dataset.found, overrides[dataset.path])
        if dataset.table:
            dataset.found.notes += apply_labels(dataset.table, [dataset.found], renames, scale)
        if len(paths) > 1:
            _prefix_ids(dataset.found, names[dataset.path])
    if shared_table is not None:
        result.notes += apply_labels(shared_table, [d.found for d in datasets], renames, scale)

    ids = [recording.id for dataset in datasets for recording in dataset.found.recordings]
    chosen = set(ids) if episodes is None else choose_episodes(episodes, ids)
    for dataset in datasets:
        found = dataset.found
        if wordings := wordings_table_of(dataset.place):
            found.notes += attach_wordings(wordings, found.recordings)
        # Outcomes and the units of joints are judged on the whole dataset, before any choice.
        origin = _origin(dataset, cameras_chosen=bool(cameras))
        if len(paths) > 1:
            policy = default_policy(names[dataset.path], dataset.place)
            for recording in found.recordings:
                recording.labels.setdefault("policy", policy)
        kept = [recording for recording in found.recordings if recording.id in chosen]
        if episodes is not None:
            count = f"{len(kept):,} of its {len(found.recordings):,}"
            result.notes.append(f"{dataset.path}: --episodes chooses {count} episodes.")
        found.recordings = kept
        if kept:
            open_all(found, origin, cameras, corrections[dataset.path], need_video, result)
    _log_skipped(result.skipped)
    return result


@_explain_permission_errors()
def locate(path: str) -> Path:
    if on_hub := split_hub_path(path):
        return fetch_dataset(*on_hub, split_revision(path)[1])
    is_sample = path == SAMPLE and not Path(path).exists()
    place = SAMPLE_FOLDER if is_sample else local_path(path, "dataset")
    if place.is_dir() and not os.access(place, os.R_OK | os.X_OK):
        raise UserError(
            f"{place}: this folder cannot be read. Give yourself permission to read it."
        )
    return place


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """Each path's last part, with as many before it as tell the paths apart."""
    parts = [Path(without_revision(path)).expanduser().resolve().parts for path in paths]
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


def _checked_paths(path: PathLike | Sequence[PathLike]) -> list[str]:
    paths = [str(path)] if isinstance(path, str | Path) else [str(one) for one in path]
    if not paths:
        raise UserError("no data was given. Name a folder, a manifest or a Hugging Face id.")
    if PUBLISHED_ID in paths:
        raise UserError(f"{PUBLISHED_ID}: {pairs.ONLY_DIRECTIONS}")
    if undecodable := [given for given in paths if printable(given) != given]:
        raise UserError(f"{printable(undecodable[0])}: this name is not UTF-8. Rename it.")
    return paths


def _find(
    path: str,
    joints: str | None,
    renames: Mapping[str, str],
    shared_table: Path | None,
    need_video: bool,
) -> _Dataset:
    """The recordings at one path, with the outcomes that their files and names give."""
    place = locate(path)
    if not need_video and pairs.pair_file(place):
        raise UserError(
            f"{place}: pair records are single states, not rollouts. They serve to train a PRM "
            "and to score a checkpoint; here, give whole episodes."
        )
    if not need_video and (table := table_without_recordings(place, renames)):
        return _Dataset(path, place, read_table(table, renames), table)
    listing = list_dataset(place)
    found = find_recordings(place, joints, listing)
    if found.format != pairs.FORMAT:
        label_from_names(found, dataset_path_names(path, place))
    table = label_table_of(place) if shared_table is None else None
    read = [file for file in (place, table, shared_table) if file]
    note_unread_tables(found, listing.files, read, has_labels_flag=shared_table is not None)
    return _Dataset(path, place, found, table)


def _prefix_ids(found: Found, folder: str) -> None:
    for recording in found.recordings:
        recording.id = f"{folder}/{recording.id}"
        recording.other_ids = tuple(f"{folder}/{id}" for id in recording.other_ids)


def _origin(dataset: _Dataset, *, cameras_chosen: bool) -> Origin:
    found = dataset.found
    doubt = doubt_about(found, dataset_path_names(dataset.path, dataset.place))
    logs = [recording.joints for recording in found.recordings if recording.joints is not None]
    column = next((r.joint_column for r in found.recordings if r.joint_column), None)
    return Origin(
        dataset.path,
        holds_rollouts=bool(doubt),
        cameras_chosen=cameras_chosen,
        joints=JointLog.of(logs, column) if logs else None,
        own_split=found.format == roboreward.FORMAT,
        doubt=doubt,
    )


def _log_skipped(skipped: Mapping[str, str]) -> None:
    for id, cause in islice(skipped.items(), MAX_SKIPS_LOGGED):
        log.warning(f"Skipped episode {id}: {cause}")
    if (more := len(skipped) - MAX_SKIPS_LOGGED) > 0:
        log.warning(f"Skipped {more:,} more episodes. `densejudge data check` names them all.")
