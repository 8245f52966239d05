"""A folder of videos: a file for each episode, or a folder for each with a file per camera."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.cameras import is_depth, words
from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES, Video
from densejudge.data_prep.readers.files.instructions import InstructionFinder
from densejudge.data_prep.readers.files.listing import list_files
from densejudge.data_prep.readers.naming.conventions import (
    CAMERA_WORDS,
    VIEW_WORDS,
    camera_order,
    is_camera_name,
    relative_name,
)
from densejudge.data_prep.readers.naming.task_names import is_gym_id
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import OUTCOMES, read_rows
from densejudge.errors import UserError
from densejudge.text import read_json

FORMAT = "videos"
STAGES_FILE = "annotated_keyframes.json"
CURVE_FILE = "step_metrics.csv"  # as PRM-as-a-Judge writes it

_NUMBERED_CAMERA_WORDS = CAMERA_WORDS | {"observation"}
# `front` or `left` may end an instruction, but these end only a camera's name.
_CERTAIN_CAMERA_WORDS = frozenset({"cam", "camera", "view", "agentview", "wrist"})
_MODALITY_WORDS = frozenset({"rgb", "color", "colour", "depth"})
_MAX_NUMBERED_CAMERAS = 4
_UNREAD_SUFFIXES = frozenset({".gif", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv"})
# As a folder's whole name, each of these could as well be a task, a policy or a quality.
_AMBIGUOUS_FOLDER_WORDS = frozenset(
    {"left", "right", "high", "low", "base", "main", "in", "static"}
)
_CAMERA_FOLDER_PREFIXES = ("cam_", "camera_", "observation.images.")

# For each episode: the path that names it, and its video from each camera.
_Episodes = list[tuple[Path, dict[str, Path]]]


def read_videos(path: Path) -> Found:
    root = path if path.is_dir() else path.parent
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    every_file = list_files(path).files if path.is_dir() else [path]
    for file in sorted(every_file):
        if file.suffix.lower() in VIDEO_SUFFIXES:
            by_folder[file.parent].append(file)
    depth_copies = _depth_copies([file for files in by_folder.values() for file in files], root)

    episodes: _Episodes = []
    alone_in_a_folder = set()
    for folder, files in by_folder.items():
        if _is_one_episode(folder, files):
            in_folder = [(folder, {file.stem: file for file in files})]
        else:
            in_folder = _episodes_by_name(files)
        episodes += in_folder
        if len(in_folder) == 1:
            alone_in_a_folder.add(folder)
    episodes = [(place, c) for place, c in episodes if not depth_copies.issuperset(c.values())]
    left_out = sorted(depth_copies.difference(*(cameras.values() for _, cameras in episodes)))
    depth_of = {_without_modality(file, root): file for file in left_out}

    found = Found(FORMAT)
    instructions = InstructionFinder(found, root)
    for place, cameras in _join_camera_folders(found, episodes, root):
        recording = Recording(
            id=relative_name(place, root),
            cameras={camera: partial(Video.open, file) for camera, file in cameras.items()},
        )
        files = list(cameras.values())
        files += filter(None, [depth_of.get(_without_modality(file, root)) for file in files])
        file_ids = (relative_name(file.with_suffix(""), root) for file in files)
        recording.other_ids = tuple(id for id in file_ids if id != recording.id)
        main = next(iter(cameras.values()))
        # Other folders may be named for a policy, a day or a place, so only these name the task.
        simulated_tasks = filter(is_gym_id, instructions.folder_names(main))
        instructions.fill_in(recording, main, [Path(recording.id).name, *simulated_tasks])
        if (main.parent / STAGES_FILE).exists():
            recording.progress = partial(_stage_progress, main.parent / STAGES_FILE)
        if main.parent in alone_in_a_folder and (main.parent / CURVE_FILE).exists():
            _attach_curve(main.parent / CURVE_FILE, recording)
        found.recordings.append(recording)

    ids = [recording.id for recording in found.recordings]
    if len(set(ids)) < len(ids):
        twice = next(id for id in ids if ids.count(id) > 1)
        raise UserError(f"{root / twice}: two videos have this name. Rename or remove one.")
    notes = found.notes
    if unread := [file.name for file in every_file if file.suffix.lower() in _UNREAD_SUFFIXES]:
        notes.append(f"{len(unread)} file(s), such as {unread[0]}, are not read. Convert to MP4.")
    if left_out:
        example = left_out[0].relative_to(root)
        notes.append(f"{len(left_out)} depth video(s), such as {example}, are left out.")
    return found


def video_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in list_files(path).files if file.suffix.lower() in VIDEO_SUFFIXES)


def _depth_copies(files: Sequence[Path], root: Path) -> set[Path]:
    """The depth videos that have a colour video of the same name, as in `rgb/7` and `depth/7`."""
    depth = {file for file in files if "depth" in _path_words(file, root)}
    colour = {_without_modality(file, root) for file in files if depth and file not in depth}
    return {f for f in depth if _without_modality(f, root) in colour or f.stem == "depth"}


def _path_words(file: Path, root: Path) -> list[str]:
    return words(str(file.relative_to(root).with_suffix("")))


def _without_modality(file: Path, root: Path) -> tuple[str, ...]:
    return tuple(word for word in _path_words(file, root) if word not in _MODALITY_WORDS)


def _is_one_episode(folder: Path, files: Sequence[Path]) -> bool:
    if (folder / STAGES_FILE).exists():
        return True
    if len(files) == 1 and files[0].stem.lower() in ("episode", "video", "rollout"):
        return True
    names = [[word for word in words(file.stem) if not word.isdigit()] for file in files]
    views = [bool(name) and VIEW_WORDS.issuperset(name) for name in names]
    # Beside `top`, a `laptop` is a camera too.
    return (
        any(views)
        and all(
            view or len(name) <= 2 or is_depth(file.stem)
            for view, name, file in zip(views, names, files, strict=True)
        )
        and not _are_takes(files, names)
    )


def _are_takes(files: Sequence[Path], names: Sequence[list[str]]) -> bool:
    """Whether names that differ only by a number are takes from one camera, and not cameras.

    `front_1`, `front_2` are takes. `cam_1`, `cam_2` are cameras, and so are `side_1`, `side_2`
    beside a `wrist` that has no number.
    """
    counts = Counter(map(tuple, names))
    repeated = [set(name) for name, count in counts.items() if count > 1]
    if not repeated:
        return False
    if max(counts.values()) > _MAX_NUMBERED_CAMERAS:
        return True
    known = _NUMBERED_CAMERA_WORDS | _MODALITY_WORDS
    if all(name & _NUMBERED_CAMERA_WORDS and name <= known for name in repeated):
        # `cam_1_take_2` has two numbers, and is not only a camera's name.
        return any(sum(map(str.isdigit, words(file.stem))) > 1 for file in files)
    has_unnumbered_view = any(
        counts[tuple(name)] == 1 and name == words(file.stem) and VIEW_WORDS.issuperset(name)
        for name, file in zip(names, files, strict=True)
    )
    return not (has_unnumbered_view and all(name and name <= VIEW_WORDS for name in repeated))


def _episodes_by_name(files: Sequence[Path]) -> _Episodes:
    """A file is an episode, but `ep0_front` and `ep0_wrist` are two cameras of `ep0`."""
    by_prefix: dict[Path, list[tuple[str, Path]]] = defaultdict(list)
    for file in files:
        prefix, camera = _split_camera(file.stem)
        by_prefix[file.parent / prefix].append((camera, file))
    episodes = []
    for place, named in by_prefix.items():
        cameras = dict(named)
        is_certain = any(_CERTAIN_CAMERA_WORDS.intersection(words(name)) for name in cameras)
        if is_certain and len(cameras) == len(named) > 1:
            episodes.append((place, {c or "main": cameras[c] for c in camera_order(cameras)}))
        else:
            episodes += [(file.with_suffix(""), {"main": file}) for _, file in named]
    return episodes


def _join_camera_folders(found: Found, episodes: _Episodes, root: Path) -> _Episodes:
    """`front/ep0` and `wrist/ep0` are two cameras of `ep0`."""
    views: dict[Path, dict[str, Path]] = defaultdict(
        dict
    )  # by the path without the camera's folder
    camera_folders: dict[Path, tuple[Path, Path]] = {}  # by episode: that folder, and that path
    for place, cameras in episodes:
        above = [
            folder for folder in place.parents if folder.is_relative_to(root) and folder != root
        ]
        folder = next((folder for folder in above if _is_camera_folder(folder.name)), None)
        if folder is not None and len(cameras) == 1:
            joined = folder.parent / place.relative_to(folder)
            [views[joined][folder.name]] = cameras.values()
            camera_folders[place] = folder, joined
    # A folder is a camera's if some episode in it is in another camera's folder too.
    shared = {folder for folder, joined in camera_folders.values() if len(views[joined]) > 1}
    certain = {f.parent for f in shared if not _AMBIGUOUS_FOLDER_WORDS.issuperset(words(f.name))}
    if doubtful := sorted(folder.name for folder in shared if folder.parent not in certain):
        found.notes.append(
            f"The videos in {' and '.join(doubtful)} are read as separate episodes. If the folders "
            f"are cameras, name them like cam_{doubtful[0]}."
        )

    result: _Episodes = []
    for place, cameras in episodes:
        folder, joined = camera_folders.get(place, (None, place))
        if folder is None or folder not in shared or folder.parent not in certain:
            result.append((place, cameras))
        elif files := views.pop(joined, None):
            result.append((joined, {name: files[name] for name in camera_order(files)}))
    return result


def _is_camera_folder(name: str) -> bool:
    return is_camera_name(name) or name.lower().startswith(_CAMERA_FOLDER_PREFIXES)


def _split_camera(stem: str) -> tuple[str, str]:
    """The name, and the longest ending of it that could name a camera, which may be empty."""
    for separator in re.finditer(r"(?<=[^\W_])[_\- .]+", stem):
        ending = stem[separator.end() :]
        # The number in `cam_2` is a camera's, and the one in `wrist_2` is an episode's.
        parts = words(re.sub(r"(?i)(cam|camera|view)[_\-]?\d$", r"\1", ending))
        if parts and (VIEW_WORDS | _MODALITY_WORDS).issuperset(parts):
            return stem[: separator.start()], ending
    return stem, ""


def _attach_curve(path: Path, recording: Recording) -> None:
    try:
        rows = read_rows(path, "stepprogress")
        recording.curve = np.array([row.number("stepprogress") for row in rows], dtype=float)
        outcome = rows[-1].choice("episodesuccess", OUTCOMES, "1 or 0") if rows else None
    except UserError as error:
        recording.fault = str(error)
        return
    if outcome is not None:
        recording.labels |= {"success": outcome, "success_reason": CURVE_FILE}


def _stage_progress(path: Path, length: int) -> FloatArray:
    """Each stage is an equal share of the task, and progress is linear inside it."""
    try:
        stages = sorted((int(s["start_frame_id"]), int(s["end_frame_id"])) for s in read_json(path))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UserError(
            f"{path}: write it as a list of stages, each with start_frame_id and end_frame_id."
        ) from None
    bounds = np.ravel(stages)
    if not stages or bounds[0] < 0 or bounds[-1] > length or (np.diff(bounds) < 0).any():
        raise UserError(
            f"{path}: the stages must follow one another within the video's {length} frames. "
            "Correct their boundaries."
        )
    levels = np.repeat(np.linspace(0, 1, len(stages) + 1), 2)[1:-1]
    return np.interp(np.arange(length), np.minimum(bounds, length - 1), levels)
