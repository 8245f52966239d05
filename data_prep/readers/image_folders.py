"""Folders of numbered images: a folder for each episode, perhaps with one for each camera."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path

from PIL import Image

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.streams import Stream
from densejudge.data_prep.readers import arrays, conventions
from densejudge.data_prep.readers.images import ImageFiles, ImageStore, same_size
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError

FORMAT = "images"
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
GOAL_FILES = tuple(f"goal{suffix}" for suffix in SUFFIXES)

_USUAL_FPS = 30
_NUMBER = re.compile(r"[0-9]+")
_SECONDS = re.compile(r"(?<![0-9.])[0-9]+\.[0-9]+(?![0-9.])")
_TIMESTAMP = re.compile(r"[0-9]{8}|20[0-9]{2}[-_][0-9]{2}[-_][0-9]{2}")
_EPISODE = re.compile(r"(?<![a-z])(?:episode|ep|demo|traj|trial|rollout)[ _-]?[0-9]+", re.I)
_NUMBERED_CAMERA = re.compile(r"(?<![a-z])(?:camera|cam|view)[ _-]?[0-9]+", re.I)
_TASK_FOLDERS = ("left", "right", "goal", "normal")  # above an episode, these are not cameras
_DEPTH_MODES = ("I", "F")  # how Pillow's names for 16-bit, 32-bit and float pixels start

Frames = list[tuple[tuple[Decimal, ...], str]]  # each frame's numbers, and its file's name


def is_frame(name: str) -> bool:
    stem, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return f"{dot}{suffix}".lower() in SUFFIXES and _NUMBER.search(stem) is not None


def read_image_folders(files: Sequence[Path], root: Path, joints: str | None) -> Found:
    names: dict[tuple[Path, str], list[str]] = defaultdict(list)
    for file in files:
        # In `ep3_frame7.png` the episode is in the file's name. In `ep3.png` no frame is left.
        match = _EPISODE.search(file.stem) if len(_NUMBER.findall(file.stem)) > 1 else None
        names[file.parent, match[0] if match else ""].append(file.name)

    found = Found(FORMAT, [])
    cameras: dict[Path, dict[str, tuple[Path, Frames]]] = defaultdict(dict)
    faults, unread = {}, []
    for (folder, episode), own in names.items():
        place, camera = _episode_and_camera(folder, root)
        try:
            sequences = _sequences(folder, own, episode)
        except UserError as error:
            faults[place / episode] = str(error)
            sequences = {}
        cameras.setdefault(place / episode, {})
        for label, frames in sequences.items():
            name = "/".join(filter(None, (camera, label))) or "main"
            if (
                len(frames) > 1
                and conventions.is_colour_view(name)
                and not _is_depth(folder, frames)
            ):
                cameras[place / episode][name] = (folder, frames)
            else:
                unread += [folder / file for _, file in frames]

    _join_camera_folders(cameras)
    for place, own_cameras in cameras.items():
        if own_cameras or place in faults:
            found.recordings.append(_recording(found, place, root, own_cameras, faults.get(place)))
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


def _join_camera_folders(cameras: dict[Path, dict[str, tuple[Path, Frames]]]) -> None:
    """Beside `top/`, a `laptop/` with the same frame numbers is a camera too."""
    for place in [place for place, own in cameras.items() if list(own) == ["main"]]:
        beside = [
            [numbers for numbers, _ in frames]
            for folder, frames in cameras.get(place.parent, {}).values()
            if folder.parent == place.parent and folder != place
        ]
        is_same = [numbers for numbers, _ in cameras[place]["main"][1]] in beside
        if is_same and not _NUMBER.search(place.name) and len(words(place.name)) <= 2:
            cameras[place.parent][place.name] = cameras.pop(place)["main"]


def _sequences(folder: Path, names: Sequence[str], episode: str) -> dict[str, Frames]:
    """The frames in order, for each camera that the files' names tell apart."""
    by_label: dict[str, Frames] = defaultdict(list)
    for name in names:
        stem = name.rpartition(".")[0].replace(episode, "", 1)
        camera = _NUMBERED_CAMERA.search(stem) if len(_NUMBER.findall(stem)) > 1 else None
        stem = stem.replace(camera[0], "", 1) if camera else stem
        is_seconds = _SECONDS.search(stem) and len(_NUMBER.findall(stem)) == 2
        numbers = tuple(map(Decimal, (_SECONDS if is_seconds else _NUMBER).findall(stem)))
        text = [w for w in words(stem) if not w.isdigit() and w not in ("frame", "step", "t")]
        by_label["_".join([*([camera[0]] if camera else []), *text])].append((numbers, name))

    others = {label: f for label, f in by_label.items() if not conventions.is_colour_view(label)}
    views = {label: f for label, f in by_label.items() if label not in others}
    if len(views) == 1 or not all(conventions.is_camera_name(label or "main") for label in views):
        # Names such as `3_reach` and `4_grasp` are one sequence, if no number comes twice.
        several = [frames for frames in views.values() if len(frames) > 1]
        kept = several if len(several) == 1 else list(views.values())
        others |= {f"{label}_thumbnail": f for label, f in views.items() if f not in kept}
        views = {"": [frame for frames in kept for frame in frames]}
    for frames in views.values():
        frames.sort()
        _require_one_order(folder, frames)
    return views | others


def _require_one_order(folder: Path, frames: Frames) -> None:
    """Refuse names such as `0_0`, `0_1`, `1_0`, where a number may be a camera or an episode."""
    numbers = [own for own, _ in frames]
    columns = (column for column in zip(*numbers, strict=False) if len(set(column)) > 1)
    keys = numbers if _TIMESTAMP.search(frames[0][1]) else next(columns, numbers)
    for index, (before, after) in enumerate(pairwise(keys)):
        if before == after:
            raise UserError(
                f"{folder}: the names {frames[index][1]} and {frames[index + 1][1]} do not tell "
                "the frames' order. Put each episode and camera in a folder of its own, with one "
                "number in each name."
            )


def _is_depth(folder: Path, frames: Frames) -> bool:
    try:
        with Image.open(folder / frames[0][1]) as image:
            return image.mode.startswith(_DEPTH_MODES)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False  # opening the episode says what is wrong


def _recording(
    found: Found,
    place: Path,
    root: Path,
    cameras: dict[str, tuple[Path, Frames]],
    fault: str | None,
) -> Recording:
    recording = Recording(id=conventions.relative_name(place, root), fault=fault)
    for camera in conventions.camera_order(cameras):
        folder, frames = cameras[camera]
        recording.cameras[camera] = partial(_open_camera, folder, [name for _, name in frames])
    # Frames that are counted, and not timed, must have the same numbers in every camera.
    numbers = [[own[-1] for own, _ in frames] for _, frames in cameras.values()]
    counted = [own for own in numbers if any(b - a == 1 for a, b in pairwise(own))]
    if any(a != b for own in counted[1:] for a, b in zip(counted[0], own, strict=False)):
        recording.fault = f"{place}: its cameras have different frames. Restore the missing ones."
    elif counted and counted[0][-1] - counted[0][0] >= len(counted[0]):
        conventions.add_note(
            found, "Some frame numbers are missing. The other frames are read in order."
        )
    arrays.set_rate(found, recording, None, _USUAL_FPS)
    name = Path(recording.id).name
    goals = (place / file for file in GOAL_FILES)
    recording.goal = next(filter(Path.is_file, goals), None)
    conventions.describe_from_files(found, recording, place, root, [name])
    return recording


def _open_camera(folder: Path, names: Sequence[str]) -> Stream:
    arrays.check_length(len(names), folder)
    return same_size(ImageFiles(ImageStore(folder, zipped=False), names))
