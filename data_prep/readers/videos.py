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
from densejudge.data_prep.readers.conventions import (
    CAMERA_WORDS,
    VIEW_WORDS,
    camera_order,
    instruct_from_file,
    instruct_from_name,
)
from densejudge.data_prep.readers.listing import list_files
from densejudge.data_prep.readers.names import parse_name
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import OUTCOMES, read_rows
from densejudge.errors import UserError
from densejudge.text import read_json

STAGES_FILE = "annotated_keyframes.json"
CURVE_FILE = "step_metrics.csv"  # as PRM-as-a-Judge writes it

_NUMBERED_CAMERA_WORDS = CAMERA_WORDS | {"observation"}
# `front` or `left` may end an instruction, but these end only a camera's name.
_CERTAIN_CAMERA_WORDS = frozenset({"cam", "camera", "view", "agentview", "wrist"})
_MODALITY_WORDS = frozenset({"rgb", "color", "colour", "depth"})
_MAX_NUMBERED_CAMERAS = 4
_UNREAD_SUFFIXES = frozenset({".gif", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv"})


def read_videos(path: Path) -> Found:
    root = path if path.is_dir() else path.parent
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    every_file = list_files(path).files if path.is_dir() else [path]
    for file in sorted(every_file):
        if file.suffix.lower() in VIDEO_SUFFIXES:
            by_folder[file.parent].append(file)
    depth_copies = _depth_copies([file for files in by_folder.values() for file in files], root)

    found = Found("videos", [])
    left_out: list[Path] = []
    for folder, files in by_folder.items():
        if _is_one_episode(folder, files):
            episodes = [(folder, {file.stem: file for file in files})]
        else:
            episodes = _episodes_by_name(files)
        for place, cameras in episodes:
            if depth_copies.issuperset(cameras.values()):
                left_out += cameras.values()
                continue
            name = place.resolve().name if place == root else place.relative_to(root).as_posix()
            recording = Recording(
                id=name,
                cameras={camera: partial(Video.open, file) for camera, file in cameras.items()},
            )
            instruction, _ = parse_name(Path(name).name)
            if not instruct_from_file(recording, folder, root) and instruction:
                instruct_from_name(found, recording, instruction)
            if (folder / STAGES_FILE).exists():
                recording.progress = partial(_stage_progress, folder / STAGES_FILE)
            if len(episodes) == 1 and (folder / CURVE_FILE).exists():
                _attach_curve(folder / CURVE_FILE, recording)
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

    def name(file: Path) -> str:
        return str(file.relative_to(root).with_suffix(""))

    def without_modality(file: Path) -> tuple[str, ...]:
        return tuple(word for word in words(name(file)) if word not in _MODALITY_WORDS)

    depth = {file for file in files if "depth" in words(name(file))}
    colour = {without_modality(file) for file in files if file not in depth} if depth else set()
    return {file for file in depth if without_modality(file) in colour or file.stem == "depth"}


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


def _episodes_by_name(files: Sequence[Path]) -> list[tuple[Path, dict[str, Path]]]:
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
