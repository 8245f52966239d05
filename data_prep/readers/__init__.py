"""`read_episodes`: any supported path becomes a sequence of episodes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from densejudge.data_prep.episodes.episode import JointLog, Origin, Wording
from densejudge.data_prep.readers import pairs, roboreward
from densejudge.data_prep.readers.fetching import fetch_dataset
from densejudge.data_prep.readers.formats import (
    find_recordings,
    folder_of,
    named,
    own_table,
    tables_alone,
)
from densejudge.data_prep.readers.opening import Episodes, open_all
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.readers.robopulse import PUBLISHED_ID
from densejudge.data_prep.readers.table import read_table
from densejudge.data_prep.tables.labels import parse_columns, read_label_table
from densejudge.data_prep.tables.scores import Scale
from densejudge.data_prep.tables.wordings import (
    WORDINGS_FILE,
    normalise_text,
    read_wordings,
)
from densejudge.errors import UserError
from densejudge.hub import local_path, split_hub_path

log = logging.getLogger(__name__)

PathLike = str | Path
SAMPLE = "sample"  # as a path, the simulated sample that ships in the package
SAMPLE_FOLDER = Path(__file__).resolve().parents[1] / "sample"
MAX_SKIPS_LOGGED = 50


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

    Each is local, or named by its Hugging Face id. `owner/name/sub/folder` names a part of a
    Hub dataset, and only the files that this part needs are downloaded.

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
    alone = {} if need_video else tables_alone(places, renames)
    datasets = {
        given: read_table(alone[given], renames)
        if given in alone
        else find_recordings(place, joints)
        for given, place in places.items()
    }
    tables = {
        given: own_table(place)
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
        _attach_wordings(named(folder_of(places[given]), WORDINGS_FILE), found.recordings)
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
        open_all(found, origin, cameras, need_video, result)
    for id, cause in islice(result.skipped.items(), MAX_SKIPS_LOGGED):
        log.warning(f"Skipped episode {id}: {cause}")
    if (more := len(result.skipped) - MAX_SKIPS_LOGGED) > 0:
        log.warning(f"Skipped {more:,} more episodes. data_prep/check.py names them all.")
    return result


def locate(path: str) -> Path:
    if on_hub := split_hub_path(path):
        return fetch_dataset(*on_hub)
    is_sample = path == SAMPLE and not Path(path).exists()
    return SAMPLE_FOLDER if is_sample else local_path(path, "dataset")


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
        listed[normalise_text(wording.instruction)].append(wording)
    by_instruction = {text: tuple(wordings) for text, wordings in listed.items()}
    for recording in recordings:
        recording.wordings += by_instruction.get(normalise_text(recording.instruction), ())


def _holds_rollouts(found: Found, name: str) -> bool:
    def by_a_policy(recording: Recording) -> bool:
        source = recording.labels.get("source")
        return source == "policy" or (source is None and "policy" in recording.labels)

    if all(recording.labels.get("source") == "teleop" for recording in found.recordings):
        return False
    by_name = Path(name).name.lower().startswith("eval_")
    return by_name or found.holds_rollouts or any(map(by_a_policy, found.recordings))


def _joint_log(found: Found) -> JointLog | None:
    logs = [recording.joints for recording in found.recordings if recording.joints is not None]
    column = next((r.joint_column for r in found.recordings if r.joint_column), None)
    return JointLog.of(logs, column) if logs else None
