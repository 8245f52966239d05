"""`read_episodes`: any supported path becomes a sequence of episodes."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from densejudge.data_prep.episodes.episode import JointLog, Origin, Wording
from densejudge.data_prep.readers.benchmarks import pairs, roboreward
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.fetching import fetch_dataset
from densejudge.data_prep.readers.files.listing import printable
from densejudge.data_prep.readers.files.side_tables import (
    own_table,
    own_wordings_table,
    unread_outcome_files,
)
from densejudge.data_prep.readers.formats import find_recordings, list_dataset, tables_alone
from densejudge.data_prep.readers.naming.names import column_doubt
from densejudge.data_prep.readers.opening import Episodes, open_all
from densejudge.data_prep.readers.options.choosing import Choice, choose_episodes
from densejudge.data_prep.readers.options.corrections import PerPath, corrections_by_path
from densejudge.data_prep.readers.outcomes import (
    dataset_path_names,
    default_policy,
    doubt_about,
    label_from_names,
    override_outcomes,
    parse_overrides,
)
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.readers.tables.label_table import read_table
from densejudge.data_prep.tables.labels import parse_columns, read_label_table
from densejudge.data_prep.tables.matching import Candidate
from densejudge.data_prep.tables.scores import Scale
from densejudge.data_prep.tables.wordings import (
    normalise_text,
    read_wordings,
    unmatched_notes,
)
from densejudge.errors import UserError
from densejudge.hub import local_path, split_hub_path

log = logging.getLogger(__name__)

PathLike = str | Path
SAMPLE = "sample"  # as a path, the simulated sample that ships in the package
SAMPLE_FOLDER = Path(__file__).resolve().parents[1] / "sample"
MAX_SKIPS_LOGGED = 50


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
    fps: PerPath[float] = None,
    flip: PerPath[bool] = None,
    swap_red_blue: PerPath[bool] = None,
    need_video: bool = True,
) -> Episodes:
    """Read LeRobot datasets, manifests, folders of videos, RoboReward or pair records.

    Each is local, or named by its Hugging Face id. `owner/name/sub/folder` names a part of a
    Hub dataset, and only the files that this part needs are downloaded.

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
    paths = [str(path)] if isinstance(path, str | Path) else [str(one) for one in path]
    if not paths:
        raise UserError("no data was given. Name a folder, a manifest or a Hugging Face id.")
    renames = parse_columns(columns) if isinstance(columns, str) else columns or {}
    if isinstance(cameras, str):
        cameras = [name.strip() for name in cameras.split(",") if name.strip()]

    result, scale = Episodes(), Scale.parse(score_scale)
    if PUBLISHED_ID in paths:
        raise UserError(f"{PUBLISHED_ID}: {pairs.ONLY_DIRECTIONS}")
    if undecodable := [given for given in paths if printable(given) != given]:
        raise UserError(f"{printable(undecodable[0])}: this name is not UTF-8. Rename it.")
    overrides = parse_overrides(outcomes, paths)
    corrections = corrections_by_path(paths, fps, flip, swap_red_blue)
    places = {given: locate(given) for given in paths}
    for place in places.values() if not need_video else ():
        if pairs.pair_file(place):
            raise UserError(
                f"{place}: pair records are single states, not rollouts. They serve to train a PRM "
                "and to score a checkpoint; here, give whole episodes."
            )
    names = short_names(paths)
    alone = {} if need_video else tables_alone(places, renames)
    listings = {given: list_dataset(place) for given, place in places.items() if given not in alone}
    datasets = {
        given: read_table(alone[given], renames)
        if given in alone
        else find_recordings(place, joints, listings[given])
        for given, place in places.items()
    }
    tables = {
        given: own_table(place)
        for given, place in places.items()
        if labels is None and given not in alone
    } | alone
    if renames and labels is None and not any(tables.values()):
        raise UserError(f"{paths[0]}: --columns needs a label table. Give one with --labels.")
    shared_table = None if labels is None else Path(labels).expanduser()
    path_names = {given: dataset_path_names(given, place) for given, place in places.items()}
    for given, found in datasets.items():
        if given not in alone and found.format != pairs.FORMAT:
            label_from_names(found, path_names[given])
        if given in overrides:
            override_outcomes(found, overrides[given])
        if table := tables.get(given):
            found.notes += _apply_labels(table, [found], renames, scale)
        if given not in alone:
            read = [file for file in (places[given], table, shared_table) if file]
            _note_unread_tables(found, listings[given].files, read)
        if len(paths) > 1:
            for recording in found.recordings:
                recording.id = f"{names[given]}/{recording.id}"
                recording.other_ids = tuple(f"{names[given]}/{id}" for id in recording.other_ids)
    if shared_table is not None:
        result.notes += _apply_labels(shared_table, list(datasets.values()), renames, scale)

    ids = [recording.id for found in datasets.values() for recording in found.recordings]
    chosen = set(ids) if episodes is None else choose_episodes(episodes, ids)
    for given, found in datasets.items():
        if wordings := own_wordings_table(places[given]):
            found.notes += _attach_wordings(wordings, found.recordings)
        doubt = doubt_about(found, path_names[given])
        origin = Origin(
            given,
            bool(doubt),
            bool(cameras),
            _joint_log(found),
            own_split=found.format == roboreward.FORMAT,
            doubt=doubt,
        )
        if len(paths) > 1:
            policy = default_policy(names[given], places[given])
            for recording in found.recordings:
                recording.labels.setdefault("policy", policy)
        # Only now, since outcomes and the units of joints are judged on the whole dataset.
        kept = [recording for recording in found.recordings if recording.id in chosen]
        if episodes is not None:
            count = f"{len(kept):,} of its {len(found.recordings):,}"
            result.notes.append(f"{given}: --episodes chooses {count} episodes.")
        found.recordings = kept
        if kept:
            open_all(found, origin, cameras, corrections[given], need_video, result)
    for id, cause in islice(result.skipped.items(), MAX_SKIPS_LOGGED):
        log.warning(f"Skipped episode {id}: {cause}")
    if (more := len(result.skipped) - MAX_SKIPS_LOGGED) > 0:
        log.warning(f"Skipped {more:,} more episodes. `densejudge data check` names them all.")
    return result


@_explain_permission_errors()
def locate(path: str) -> Path:
    if on_hub := split_hub_path(path):
        return fetch_dataset(*on_hub)
    is_sample = path == SAMPLE and not Path(path).exists()
    place = SAMPLE_FOLDER if is_sample else local_path(path, "dataset")
    if place.is_dir() and not os.access(place, os.R_OK | os.X_OK):
        raise UserError(
            f"{place}: this folder cannot be read. Give yourself permission to read it."
        )
    return place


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


def _note_unread_tables(found: Found, files: Sequence[Path], read: Sequence[Path]) -> None:
    if unread := unread_outcome_files(files, read):
        first = printable(str(unread[0]))
        more = f" The same goes for {len(unread) - 1:,} more file(s)." if unread[1:] else ""
        found.notes.append(
            f"{first} may hold outcomes, and is not read. To read it, give it as --labels.{more}"
        )
        found.doubt = found.doubt or f"{first} may hold outcomes, and is not read"


def _apply_labels(
    path: Path, datasets: Sequence[Found], columns: Mapping[str, str], scale: Scale
) -> list[str]:
    candidates = [
        Candidate(recording.id, recording.other_ids, recording.fingerprint)
        for found in datasets
        for recording in found.recordings
    ]
    table = read_label_table(path, candidates, columns, scale)
    doubt = column_doubt(table.unused_columns, path.name)
    if not doubt and table.has_success_column:
        doubt = f"{path.name} gives them no outcome"
    for found in datasets:
        for recording in found.recordings:
            if values := table.values.get(recording.id):
                reason = {"success_reason": path.name} if "success" in values else {}
                recording.label(values | reason)
            if cells := table.other_columns.get(recording.id):
                recording.labels["other_columns"] = cells
            if values is not None:
                found.doubt = found.doubt or doubt
    listed = {"are not used": table.unused_columns, "are averaged as raters": table.rater_columns}
    return table.notes + [
        f"These columns of {path.name} {how}: {', '.join(c)}." for how, c in listed.items() if c
    ]


def _attach_wordings(path: Path, recordings: list[Recording]) -> list[str]:
    """Returns notes on the rows that match no instruction."""
    every_wording = read_wordings(path)
    listed: dict[str, list[Wording]] = defaultdict(list)
    for wording in every_wording:
        listed[normalise_text(wording.instruction)].append(wording)
    by_instruction = {text: tuple(wordings) for text, wordings in listed.items()}
    for recording in recordings:
        recording.wordings += by_instruction.get(normalise_text(recording.instruction), ())
    return unmatched_notes(path, every_wording, [r.instruction for r in recordings])


def _joint_log(found: Found) -> JointLog | None:
    logs = [recording.joints for recording in found.recordings if recording.joints is not None]
    column = next((r.joint_column for r in found.recordings if r.joint_column), None)
    return JointLog.of(logs, column) if logs else None
