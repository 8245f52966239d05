"""Conventions that several formats share: the order of files, and the names of cameras."""

import re
from collections.abc import Iterable
from pathlib import Path

from densejudge.data_prep.episodes.cameras import words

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
    """The cameras by name, led by those named like a main view. For formats with no order."""
    return sorted(names, key=lambda name: (_MAIN_WORDS.isdisjoint(words(name)), natural_key(name)))


def relative_name(path: Path, root: Path) -> str:
    return root.resolve().name if path == root else path.relative_to(root).as_posix()
