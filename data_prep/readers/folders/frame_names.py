"""What the names of a folder's images say of each frame: its camera, its order and its time."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.readers.naming import conventions
from densejudge.errors import UserError

NUMBER = re.compile(r"[0-9]+")
_SECONDS = re.compile(r"(?<![0-9.])([0-9]+)\.([0-9]+)(?![0-9.])")
_TIMESTAMP = re.compile(r"[0-9]{8}|20[0-9]{2}[-_][0-9]{2}[-_][0-9]{2}")
_NUMBERED_CAMERA = re.compile(r"(?<![a-z])(?:camera|cam|view)[ _-]?[0-9]+", re.I)
_UNIX_SECONDS = (10**9, 2 * 10**9)  # from 2001 to 2033
_TICKS_A_SECOND = (1, 10**3, 10**6, 10**9)
_MAX_SECONDS_APART = 60
_FRACTION_WIDTHS = (3, 6, 9)  # of milliseconds, microseconds and nanoseconds


class Frame(NamedTuple):
    numbers: tuple[Decimal, ...]  # those in the file's name, by which frames are ordered
    name: str


def sequences(folder: Path, names: Sequence[str], episode: str) -> dict[str, list[Frame]]:
    """The frames in order, for each camera that the names tell apart. A sole camera is named "".

    `episode` is the part of each name that names the episode, if any does.
    """
    stems: dict[str, dict[str, str]] = defaultdict(dict)  # by label, and then by file
    for name in names:
        stem = name.rpartition(".")[0].replace(episode, "", 1)
        camera = _NUMBERED_CAMERA.search(stem) if len(NUMBER.findall(stem)) > 1 else None
        stem = stem.replace(camera[0], "", 1) if camera else stem
        text = [w for w in words(stem) if not w.isdigit() and w not in ("frame", "step", "t")]
        stems["_".join([camera[0], *text] if camera else text)][name] = stem
    width = _fraction_width(folder, [stem for by in stems.values() for stem in by.values()])
    by_label = {
        label: sorted(Frame(_numbers(stem, width), name) for name, stem in by_name.items())
        for label, by_name in stems.items()
    }

    others = {label: f for label, f in by_label.items() if not conventions.is_colour_view(label)}
    views = {label: f for label, f in by_label.items() if label not in others}
    if len(views) == 1 or not all(conventions.is_camera_name(label or "main") for label in views):
        longer = {label: frames for label, frames in views.items() if len(frames) > 1}
        if len(longer) == 1:
            others |= {f"{label}_thumbnail": f for label, f in views.items() if label not in longer}
            views = longer
        views = _as_cameras_or_stages(folder, views)
    for frames in views.values():
        _require_one_order(folder, frames)
    return views | others


def recorded_seconds(frames: Sequence[Frame]) -> FloatArray | None:
    """Each frame's seconds from the first, if the names are Unix times in any usual unit."""
    if any(len(frame.numbers) != 1 for frame in frames):
        return None
    ticks = [frame.numbers[0] for frame in frames]
    for per_second in _TICKS_A_SECOND:
        if _UNIX_SECONDS[0] <= ticks[0] / per_second < _UNIX_SECONDS[1]:
            # Whole numbers that rise by one are a counter, however large it is.
            is_counter = ticks[-1] - ticks[0] == len(ticks) - 1
            seconds = np.array([float((tick - ticks[0]) / per_second) for tick in ticks])
            is_one_take = len(ticks) > 1 and np.diff(seconds).max() <= _MAX_SECONDS_APART
            return seconds if is_one_take and not is_counter else None
    return None


def _as_cameras_or_stages(folder: Path, views: dict[str, list[Frame]]) -> dict[str, list[Frame]]:
    """`3_reach`, `4_grasp` are stages of one sequence. Labels that take turns are not."""
    merged = sorted((frame, label) for label, frames in views.items() for frame in frames)
    runs = [next(run)[0] for _, run in groupby(merged, key=lambda item: item[1])]
    if len(runs) == len(views):
        return {"": [frame for frame, _ in merged]}
    if all(recorded_seconds(frames) is not None for frames in views.values()):
        return views  # they were filmed at the same time, so they are cameras
    raise _no_order(folder, runs[0], runs[1])


def _numbers(stem: str, fraction_width: int) -> tuple[Decimal, ...]:
    if time := _time_in(stem):
        return (Decimal(f"{time[1]}.{time[2].zfill(fraction_width)}"),)
    return tuple(map(Decimal, NUMBER.findall(stem)))


def _time_in(stem: str) -> re.Match[str] | None:
    return _SECONDS.search(stem) if len(NUMBER.findall(stem)) == 2 else None


def _fraction_width(folder: Path, stems: Sequence[str]) -> int:
    """To how many digits the part after the point must be padded. It is 0 for true decimals.

    `7.33000000` is 7.033 if it was written as seconds, a point, and unpadded nanoseconds.
    """
    times = [(int(time[1]), time[2], stem) for stem in stems if (time := _time_in(stem))]
    fractions = [fraction for _, fraction, _ in times if fraction != "0"]
    widths = set(map(len, fractions))
    if len(widths) < 2 or any(fraction.startswith("0") for fraction in fractions):
        return 0
    width = next((width for width in _FRACTION_WIDTHS if width >= max(widths)), 0)
    # A float is printed with no zero at its end, and as a Unix time it has at most 7 decimals.
    is_unix = times[0][0] >= _UNIX_SECONDS[0]
    if any(fraction.endswith("0") for fraction in fractions) or (is_unix and max(widths) > 7):
        return width
    as_decimals = sorted(times)
    as_counts = sorted(times, key=lambda time: (time[0], int(time[1])))
    if as_decimals != as_counts and max(widths) == width and (is_unix or width > 3):
        one, other = next((a, b) for a, b in zip(as_decimals, as_counts, strict=True) if a != b)
        raise UserError(
            f"{folder}: the order of {one[2]} and {other[2]} depends on whether zeros were left "
            "out after the point. Write every time with the same number of digits."
        )
    return 0


def _require_one_order(folder: Path, frames: Sequence[Frame]) -> None:
    """Refuse names such as `0_0`, `0_1`, `1_0`, where a number may be a camera or an episode."""
    if len(frames) < 2:
        return
    numbers = [frame.numbers for frame in frames]
    columns = (column for column in zip(*numbers, strict=False) if len(set(column)) > 1)
    keys = numbers if _TIMESTAMP.search(frames[0].name) else next(columns, numbers)
    for index, (before, after) in enumerate(pairwise(keys)):
        if before == after:
            raise _no_order(folder, frames[index], frames[index + 1])


def _no_order(folder: Path, one: Frame, other: Frame) -> UserError:
    return UserError(
        f"{folder}: the names {one.name} and {other.name} do not tell the frames' order. Put each "
        "episode and camera in a folder of its own, with one number in each name."
    )
