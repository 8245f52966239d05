"""Folders of numbered images: a folder for each episode, perhaps with one for each camera."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from densejudge.data_prep.episodes.cameras import main_first, words
from densejudge.data_prep.episodes.streams import Stream
from densejudge.data_prep.readers.files.images import ImageFiles, ImageStore, same_size
from densejudge.data_prep.readers.files.instructions import InstructionFinder
from densejudge.data_prep.readers.folders.frame_names import (
    NUMBER,
    Frame,
    recorded_seconds,
    sequences,
)
from densejudge.data_prep.readers.naming import conventions
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.limits import check_episode_length

FORMAT = "images"
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
GOAL_FILES = tuple(f"goal{suffix}" for suffix in SUFFIXES)

_USUAL_FPS = 30
_EPISODE = re.compile(r"(?<![a-z])(?:episode|ep|demo|traj|trial|rollout)[ _-]?[0-9]+", re.I)
_TASK_FOLDERS = ("left", "right", "goal", "normal")  # above an episode, these are not cameras
_DEPTH_MODES = ("I", "F")  # how Pillow's names for 16-bit, 32-bit and float pixels start


class _Camera(NamedTuple):
    folder: Path
    frames: list[Frame]


def is_frame(name: str) -> bool:
    stem, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return f"{dot}{suffix}".lower() in SUFFIXES and NUMBER.search(stem) is not None


def read_image_folders(files: Sequence[Path], root: Path) -> Found:
    names_by_place: dict[tuple[Path, str], list[str]] = defaultdict(list)
    for file in files:
        # In `ep3_frame7.png` the episode is in the file's name. In `ep3.png` no frame is left.
        match = _EPISODE.search(file.stem) if len(NUMBER.findall(file.stem)) > 1 else None
        names_by_place[file.parent, match[0] if match else ""].append(file.name)

    episodes: dict[Path, dict[str, _Camera]] = defaultdict(dict)
    faults, unread = {}, []
    for (folder, episode), names in names_by_place.items():
        place, folder_camera = _episode_and_camera(folder, root)
        cameras = episodes[place / episode]
        try:
            by_label = sequences(folder, names, episode)
        except UserError as error:
            faults[place / episode] = str(error)
            continue
        for label, frames in by_label.items():
            name = "/".join(filter(None, (folder_camera, label))) or "main"
            is_view = len(frames) > 1 and conventions.is_colour_view(name)
            if is_view and not _is_depth(folder / frames[0].name):
                cameras[name] = _Camera(folder, frames)
            else:
                unread += [folder / frame.name for frame in frames]
    _join_camera_folders(episodes)

    found = Found(FORMAT)
    instructions = InstructionFinder(found, root)
    for place, cameras in episodes.items():
        if cameras or place in faults:
            recording = _recording(found, place, root, cameras, faults.get(place))
            task_names = [Path(recording.id).name, *instructions.folder_names(place)]
            instructions.fill_in(recording, place, task_names)
            found.recordings.append(recording)
    if unread:
        found.notes.append(
            f"{len(unread):,} image(s), such as {unread[0].relative_to(root)}, are depth, masks or "
            "single pictures, and are not read."
        )
    return found


def _episode_and_camera(folder: Path, root: Path) -> tuple[Path, str]:
    """Both `ep1/wrist` and `wrist/ep1` are the camera `wrist` of the episode `ep1`."""
    parts = folder.relative_to(root).parts
    camera = [part for part in parts[:-1] if part.lower() not in _TASK_FOLDERS]
    camera = [part for part in [*camera, *parts[-1:]] if conventions.is_camera_name(part)]
    return root.joinpath(*(part for part in parts if part not in camera)), "/".join(camera)


def _join_camera_folders(episodes: dict[Path, dict[str, _Camera]]) -> None:
    """Beside `top/`, a `laptop/` with the same frame numbers is a camera too."""
    for place in [place for place, cameras in episodes.items() if list(cameras) == ["main"]]:
        beside = [
            [frame.numbers for frame in frames]
            for folder, frames in episodes.get(place.parent, {}).values()
            if folder.parent == place.parent and folder != place
        ]
        is_same = [frame.numbers for frame in episodes[place]["main"].frames] in beside
        if is_same and not NUMBER.search(place.name) and len(words(place.name)) <= 2:
            episodes[place.parent][place.name] = episodes.pop(place)["main"]


def _is_depth(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.mode.startswith(_DEPTH_MODES)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False  # opening the episode says what is wrong


def _recording(
    found: Found, place: Path, root: Path, cameras: dict[str, _Camera], fault: str | None
) -> Recording:
    recording = Recording(id=conventions.relative_name(place, root), fault=fault)
    for name in conventions.camera_order(cameras):
        folder, frames = cameras[name]
        recording.cameras[name] = partial(_open_camera, folder, [frame.name for frame in frames])
    # Frames that are counted, and not timed, must have the same numbers in every camera.
    numbers = [[frame.numbers[-1] for frame in camera.frames] for camera in cameras.values()]
    counted = [counts for counts in numbers if any(b - a == 1 for a, b in pairwise(counts))]
    if any(a != b for counts in counted[1:] for a, b in zip(counted[0], counts, strict=False)):
        recording.fault = f"{place}: its cameras have different frames. Restore the missing ones."
    elif counted and counted[0][-1] - counted[0][0] >= len(counted[0]):
        found.add_note("Some frame numbers are missing. The other frames are read in order.")
    if cameras:
        recording.seconds = recorded_seconds(cameras[main_first(recording.cameras)[0]].frames)
    seconds = recording.seconds
    mean_rate = None if seconds is None else round((len(seconds) - 1) / float(seconds[-1]), 3)
    recording.set_rate(mean_rate, _USUAL_FPS)
    recording.goal = next(filter(Path.is_file, (place / file for file in GOAL_FILES)), None)
    return recording


def _open_camera(folder: Path, names: Sequence[str]) -> Stream:
    check_episode_length(len(names), folder)
    return same_size(ImageFiles(ImageStore(folder, zipped=False), names))
