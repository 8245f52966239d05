"""Tell a camera's role from its name, and match an episode's cameras to a trained judge's."""

import re
from collections.abc import Iterable, Sequence

from densejudge.errors import UserError

SCENE, DEPTH = "scene", "depth"
_WRIST_WORDS = frozenset({"wrist", "hand", "gripper", "eef", "ee", "handeye", "egocentric"})


def words(name: str) -> list[str]:
    """`observation.images.leftWrist2` is observation, images, left, wrist, 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"\d+|[^\W\d_]+", spaced.lower())


def is_depth(camera: str) -> bool:
    return "depth" in camera.lower() or "深度" in camera or "disparity" in words(camera)


def role(camera: str) -> str:
    """`scene`, `wrist`, `left wrist`, `right wrist` or `depth`."""
    if is_depth(camera):
        return DEPTH
    # LeRobot's LIBERO datasets call the scene camera `image`, and the wrist camera `image2`.
    if camera.rpartition(".")[2].lower() == "image2":
        return "wrist"
    return prompt_role(camera)


def prompt_role(camera: str) -> str:
    """The role that a prompt gives a camera. Checkpoints were trained on it: it must not change."""
    parts = words(camera)
    if not _WRIST_WORDS.intersection(parts) and "wrist" not in camera.lower():
        return SCENE
    return next((f"{side} wrist" for side in ("left", "right") if side in parts), "wrist")


def main_first(cameras: Iterable[str]) -> list[str]:
    """The same cameras, led by the first scene camera, and with depth cameras last."""
    names = list(cameras)
    main = next((name for name in names if role(name) == SCENE), None)
    return sorted(names, key=lambda name: (name != main, is_depth(name)))


def find_camera(wanted: str, cameras: Sequence[str], where: str) -> str:
    """The camera that the user means, by its whole name or by the part after the last dot."""
    matches = [name for name in cameras if name == wanted] or [
        name for name in cameras if name.rsplit(".", 1)[-1].lower() == wanted.lower()
    ]
    if len(matches) != 1:
        raise UserError(
            f"{where}: --cameras names {wanted!r}, but the cameras are {', '.join(cameras)}. "
            "Name one of those."
        )
    return matches[0]


def match_cameras(
    layouts: Sequence[Sequence[str]], cameras: Sequence[str], *, chosen: bool, where: str
) -> list[tuple[str, str]]:
    """Pair a judge's cameras with an episode's, as (trained name, episode's name), main first.

    `layouts` are the lists of cameras that the judge was trained on. Names decide first, then
    roles. If the user has `chosen` the cameras, the first is the main one, and order breaks ties.
    """
    layout = max(layouts, key=lambda names: (names[0] == cameras[0], len({*names} & {*cameras})))
    matched = {layout[0]: cameras[0]} if chosen else {}
    for trained in layout:
        if trained in cameras and trained not in matched and trained not in matched.values():
            matched[trained] = trained
    for trained in layout:
        if trained in matched:
            continue
        free = [name for name in cameras if name not in matched.values()]
        alike = [name for name in free if role(name) == role(trained)]
        if not alike and role(trained) != SCENE:
            alike = [name for name in free if _either_is_any_wrist(role(name), role(trained))]
        if not alike and chosen:
            alike = [name for name in free if prompt_role(name) == prompt_role(trained)]
        if not alike and trained == layout[0]:
            # A judge cannot do without a main camera, so it takes one even from another role.
            alike = [name for name in free if not is_depth(name)]
            if not alike and (taken := [t for t, name in matched.items() if not is_depth(name)]):
                alike = [matched.pop(taken[0])]
            alike = alike or free or [matched.pop(next(iter(matched)))]
        if len(alike) > 1 and not chosen:
            raise UserError(
                f"{where}: the judge was trained on camera {trained!r}, which could be any of "
                f"{', '.join(alike)}. Choose with --cameras MAIN,WRIST (cameras= in Python)."
            )
        if alike:
            matched[trained] = alike[0]
    return [(trained, matched[trained]) for trained in layout if trained in matched]


def _either_is_any_wrist(one: str, other: str) -> bool:
    return {SCENE, DEPTH}.isdisjoint((one, other)) and "wrist" in (one, other)


def describe_cameras(cameras: Sequence[str]) -> str:
    main, *others = cameras
    return " + ".join([main, *(f"{n} ({role(n).replace(SCENE, 'extra')} view)" for n in others)])
