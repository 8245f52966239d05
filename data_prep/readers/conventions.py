"""Conventions that several formats share: the order of files, camera names and instructions."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.readers.names import is_generic, parse_name
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.text import read_json

INSTRUCTION_FILE = "task_instruction.json"

CAMERA_WORDS = frozenset({"cam", "camera", "view", "image", "images"})
VIEW_WORDS = CAMERA_WORDS | (
    {"observation", "rgb", "color", "main", "scene"}
    | {"front", "top", "side", "high", "low", "head", "overhead", "exterior", "agentview"}
    | {"wrist", "hand", "gripper", "eye", "in", "left", "right"}
)
# These name a camera's array or folder too, but a video such as IMG_1.mp4 is an episode.
_STORED_VIEW_WORDS = VIEW_WORDS | (
    {"obs", "img", "imgs", "frames", "colour", "static", "base", "shoulder"}
)
_NOT_COLOUR_WORDS = frozenset(
    {"depth", "depths", "disparity", "mask", "masks", "seg", "segmentation", "segmentations"}
    | {"normal", "normals", "flow", "point", "points", "pointcloud", "pcd", "xyz", "tactile"}
    | {"goal", "goals", "thumb", "thumbs", "thumbnail", "thumbnails"}
)
_MAIN_WORDS = frozenset({"main", "primary", "agentview", "high", "top", "front", "head", "static"})
_STORAGE_WORDS = frozenset(
    {"data", "dataset", "datasets", "replay", "buffer", "hdf", "h", "zarr", "raw", "train", "val"}
    | {"test", "traj", "trajectory", "frames", "images", "image", "demo", "v", "gif", "gifs"}
)


def natural_key(name: object) -> list[tuple[str, int]]:
    """A sort key that puts `demo_2` before `demo_10`."""
    parts = re.findall(r"([^0-9]*)([0-9]{0,100})", str(name))
    return [(text, int(digits or -1)) for text, digits in parts]


def is_colour_view(name: str) -> bool:
    """False for depth, masks, goals and other pictures that are not a camera's view."""
    return _NOT_COLOUR_WORDS.isdisjoint(words(name)) and "depth" not in name.lower()


def is_camera_name(name: str) -> bool:
    """True for `cam_high`, `images0` and `wrist_depth`. False for `top_drawer` and `front_2`."""
    text = [word for word in words(name) if not word.isdigit()]
    is_take = len(text) < len(words(name)) and not {*text} & (CAMERA_WORDS | _NOT_COLOUR_WORDS)
    return bool(text) and not is_take and (_STORED_VIEW_WORDS | _NOT_COLOUR_WORDS).issuperset(text)


def camera_order(names: Iterable[str]) -> list[str]:
    """Those named like a main view first. These formats store no order of their own."""
    return sorted(names, key=lambda name: (_MAIN_WORDS.isdisjoint(words(name)), natural_key(name)))


def relative_name(path: Path, root: Path) -> str:
    return root.resolve().name if path == root else path.relative_to(root).as_posix()


def add_note(found: Found, note: str) -> None:
    if note not in found.notes:
        found.notes.append(note)


def describe_from_files(
    found: Found, recording: Recording, folder: Path, root: Path, names: Sequence[str]
) -> None:
    """Fill in a missing instruction: from the nearest instruction file, else from a name.

    `names` are tried in order, and then the names of the folders from `folder` up to `root`.
    """
    if recording.instruction or recording.fault or instruct_from_file(recording, folder, root):
        return
    folders = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    for name in [*names, *(place.absolute().name for place in folders)]:
        text = parse_name(name)[0]
        says_something = {w for w in words(text) if not w.isdigit()} - _STORAGE_WORDS
        is_commit = re.fullmatch("[0-9a-f]{40}", name)  # a folder of the Hub's cache
        if says_something and not (is_generic(name) or is_commit or is_camera_name(name)):
            instruct_from_name(found, recording, text)
            return


def instruct_from_file(recording: Recording, folder: Path, root: Path) -> bool:
    """Take the instruction and its other wordings from the nearest instruction file, if any."""
    folders = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    for place in [*folders, root.resolve().parent] if folder == root else folders:
        if (place / INSTRUCTION_FILE).is_file() and (texts := _texts(place / INSTRUCTION_FILE)):
            recording.instruction = texts[0]
            recording.wordings = tuple(Wording(texts[0], text) for text in texts[1:])
            return True
    return False


def instruct_from_name(found: Found, recording: Recording, instruction: str) -> None:
    recording.instruction = instruction
    if not any(note.startswith("Names give") for note in found.notes):
        found.notes.append(f"Names give the instructions, such as {instruction!r}.")


def _texts(path: Path) -> list[str]:
    texts = read_json(path)
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise UserError(f'{path}: write it as a list of texts, such as ["clean the table"].')
    return [text.strip() for text in texts if text.strip()]
