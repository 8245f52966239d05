"""Cameras, joints and outcomes in named arrays, as HDF5, Zarr and RLDS hold them."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream
from densejudge.data_prep.readers.naming.conventions import (
    camera_order,
    is_colour_view,
    natural_key,
)
from densejudge.data_prep.readers.recording import MAX_FRAMES_APART, Found, Recording
from densejudge.data_prep.tables.rows import OUTCOMES
from densejudge.errors import UserError
from densejudge.limits import check_episode_length, check_frame_size

Array = NDArray[Any]
LoadRows = Callable[[Sequence[int]], Array]  # given rows in rising order, none of them twice

INSTRUCTION_NAMES = (
    *("language_instruction", "natural_language_instruction", "instruction", "language_raw"),
    *("task_description", "lang", "language", "task"),
)
SUCCESS_NAMES = ("success", "is_success", "episode_success", "is_successful", "successful")
RATE_NAMES = ("fps", "frame_rate", "control_freq", "control_frequency")

_MIN_FRAME_SIDE = 8  # below this, an array is more likely a stack of matrices
_MAX_FRAMES_AT_ONCE = 32
_JOINT_WORDS = frozenset({"joint", "joints", "qpos"})
_POSITION_WORDS = frozenset(
    {"pos", "position", "positions", "state", "states", "angle", "angles", "robot", "arm"}
    | {"left", "right"}
)


class Header(NamedTuple):
    """What is known of an array before any of it is read. The first axis is time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "fiub"

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Height, width and channels, whether the channels are stored first or last."""
        shape = self.shape[1:]
        return (*shape[1:], shape[0]) if shape[0] <= 4 < shape[-1] else shape


def camera_names(headers: Mapping[str, Header]) -> list[str]:
    """The arrays of colour frames. If there are none, those of 8-bit grey frames."""
    channels = {
        name: header.frame_shape[2]
        for name, header in headers.items()
        if len(header.shape) == 4 and header.dtype.kind in "fiu" and is_colour_view(name)
        if min(header.frame_shape[:2]) >= _MIN_FRAME_SIDE
    }
    colour = [name for name, count in channels.items() if count in (3, 4)]
    grey = [n for n, count in channels.items() if count == 1 and headers[n].dtype == np.uint8]
    return camera_order(colour or grey)


def check_length(length: int, where: object) -> None:
    check_episode_length(length, where)
    if not length:
        raise UserError(f"{where}: the episode has no frames. Remove it.")


def open_frames(load: LoadRows, header: Header, where: str, upside_down: bool = False) -> Stream:
    """One camera whose frames are the rows of an array."""
    length, (height, width, _) = header.shape[0], header.frame_shape
    check_length(length, where)
    check_frame_size(width, height, where)
    bounds = (0, 255)
    if header.dtype != np.uint8:
        # One range serves the whole episode, or else a dark frame would be made bright.
        bounds = _value_range(load(sorted({0, length // 2, length - 1})), where)
    channels_first = header.frame_shape != header.shape[1:]
    return LazyStream(length, partial(_read_frames, load, bounds, channels_first, upside_down))


def require_written(load: LoadRows, length: int, where: str) -> None:
    """A recorder that makes its array in advance, and stops early, leaves frames of zeros."""

    def is_zeros(row: int) -> bool:
        return not load([row]).any()

    # A single black frame, or a camera that shows nothing, is left to the check of pictures.
    if length > 2 and is_zeros(length - 1) and is_zeros(length - 2) and not is_zeros(0):
        first = bisect_left(range(length), True, key=is_zeros)
        raise UserError(
            f"{where}: frames {first} to {length - 1} are black, as if they were never written. "
            "Cut them off, or record the episode again."
        )


def _value_range(frames: Array, where: str) -> tuple[int, int]:
    lowest, highest = float(frames.min()), float(frames.max())
    for low, high in [(0, 1), (-1, 1), (0, 255)] if frames.dtype.kind == "f" else [(0, 255)]:
        margin = (high - low) / 20  # resizing overshoots a little
        if low - margin <= lowest and highest <= high + margin and (high == 1 or highest > 4):
            return low, high
    raise UserError(
        f"{where}: its values run from {lowest:g} to {highest:g}, which is not 0 to 1, -1 to 1 or "
        "0 to 255. Save the frames as uint8, or choose other cameras with --cameras."
    )


def _read_frames(
    load: LoadRows,
    bounds: tuple[int, int],
    channels_first: bool,
    upside_down: bool,
    indices: Sequence[int],
) -> list[Pixels]:
    rows, (low, high) = sorted(set(indices)), bounds
    frames: dict[int, Pixels] = {}
    for start in range(0, len(rows), _MAX_FRAMES_AT_ONCE):
        some = rows[start : start + _MAX_FRAMES_AT_ONCE]
        for row, stored in zip(some, load(some), strict=True):
            frame = np.moveaxis(stored, 0, -1) if channels_first else stored
            frame = frame.repeat(3, axis=-1) if frame.shape[-1] == 1 else frame[..., :3]
            if frame.dtype != np.uint8:
                scaled = (np.nan_to_num(frame.astype(np.float32)) - low) * (255 / (high - low))
                frame = scaled.round().clip(0, 255)
            frames[row] = np.ascontiguousarray(frame[::-1] if upside_down else frame, np.uint8)
    return [frames[index] for index in indices]


def joint_arrays(headers: Mapping[str, Header], asked: str | None, where: object) -> list[str]:
    """The arrays of joint positions, one for each arm, or else the robot's state."""
    tables = [n for n, h in headers.items() if len(h.shape) == 2 and h.is_numeric and h.shape[1]]
    tables.sort(key=natural_key)
    if asked is not None:
        if matches := [name for name in tables if f"/{asked}".endswith(f"/{name}")]:
            return matches[:1]
        raise UserError(
            f"{where}: --joints names {asked!r}, but the arrays of numbers are "
            f"{', '.join(tables) or 'none'}. Name one of those."
        )

    def text(name: str) -> set[str]:
        return {word for word in words(name) if not word.isdigit()}

    allowed = _JOINT_WORDS | _POSITION_WORDS
    joints = [name for name in tables if text(name) & _JOINT_WORDS and text(name) <= allowed]
    arms = [name for name in joints if text(name) ^ text(joints[0]) <= {"left", "right"}]
    return arms or [name for name in tables if name in ("state", "robot_state")][:1]


def set_joints(
    found: Found, recording: Recording, arrays: Mapping[str, Array], frames: int, where: str
) -> None:
    for name, array in arrays.items():
        if abs(len(array) - frames) > MAX_FRAMES_APART or not len(array):
            raise UserError(
                f"{where}: {name} has {len(array)} rows for {frames} frames. Save them at one "
                "rate, or choose another array with --joints."
            )
    if not arrays:
        return
    rows = [array[np.minimum(np.arange(frames), len(array) - 1)] for array in arrays.values()]
    joints, names = np.hstack(rows).astype(np.float32), "+".join(arrays)
    if not joints.any():
        found.note_episode(recording.id, f"have only zeros in {names}, so no joints are read")
    elif _ends_unwritten(joints):
        found.note_episode(
            recording.id, f"end with rows of zeros in {names}, so no joints are read"
        )
    else:
        recording.joints, recording.joint_column = joints, names


def _ends_unwritten(joints: Array) -> bool:
    """Whether the log jumps to rows of zeros, by a far larger step than the robot ever made."""
    written = joints[: np.flatnonzero(joints.any(axis=1))[-1] + 1]
    largest_step = np.abs(np.diff(written, axis=0)).max(initial=0)
    is_several_joints = np.count_nonzero(written[-1]) > 1  # a lone gripper may well snap to 0
    jumps = np.abs(written[-1]).max() > 2 * largest_step
    return bool(len(joints) - len(written) > 1 and is_several_joints and jumps)


def as_text(value: Any) -> str:
    """The first text that is not empty in a string, bytes or an array of them.

    Bytes that are not UTF-8 become surrogates, for which the episode is skipped later.
    """
    for item in np.ravel(value) if isinstance(value, np.ndarray | list) else [value]:
        text = item.decode(errors="surrogateescape") if isinstance(item, bytes) else item
        if isinstance(text, str):
            text = text.strip("\0 \t\r\n")
            # LIBERO puts quotation marks around the whole instruction.
            if text := re.sub(r'^"([^"]*)"$', r"\1", text).strip():
                return text
    return ""


def stated_rate(values: Iterable[Any]) -> float | None:
    numbers = (v for v in values if isinstance(v, int | float | np.integer | np.floating))
    return next((float(number) for number in numbers if 0 < number <= 10_000), None)


def set_success(found: Found, recording: Recording, value: Any) -> None:
    """Read a success flag, or one for each step. Any other value leaves the outcome unknown."""
    flags = np.ravel(value)
    if flags.dtype.kind not in "fiub":
        outcome = OUTCOMES.get(as_text(value).lower())
    elif flags.size and np.isin(flags, (0, 1)).all() and (flags[-1] or not flags.any()):
        outcome = bool(flags[-1])
    else:
        outcome = None
    if outcome is None:
        found.holds_rollouts = True
        found.add_note("Some success flags are unclear or undone, so those outcomes are unknown.")
    else:
        recording.labels["success"] = outcome


def set_assisted(found: Found, recording: Recording, flags: Iterable[Any]) -> None:
    """Read the arrays that mark the steps in which a person took over, if there are any."""
    if numeric := [one for one in map(np.asarray, flags) if one.dtype.kind in "fiub"]:
        recording.labels["assisted"] = any((one > 0).any() for one in numeric)
        found.doubt = found.doubt or "its files record where a person took over"


def label_from_rewards(found: Found, episodes: Sequence[tuple[Recording, Array]]) -> None:
    """Read outcomes from rewards of 0 and 1. Other rewards mark the data as rollouts.

    `episodes` are all those of one dataset that have rewards.
    """
    unlabelled = [(r, np.ravel(a)) for r, a in episodes if a.size and "success" not in r.labels]
    # Converters of demonstrations write a 1 on the last step without looking at the outcome.
    if all(rewards[-1] == 1 and not rewards[:-1].any() for _, rewards in unlabelled):
        return
    is_sparse = all(np.isin(rewards, (0, 1)).all() for _, rewards in unlabelled)
    if not is_sparse or not any(rewards.any() for _, rewards in unlabelled):
        found.holds_rollouts = True
        cause = "are all 0" if is_sparse else "are not just 0 and 1"
        found.add_note(f"The rewards {cause}, so they do not show that any episode succeeded.")
        return
    found.add_note("Rewards give the outcomes: 1 at the end is a success, and never 1 a failure.")
    for recording, rewards in unlabelled:
        if not rewards.any() or (rewards[-1] and not rewards[0]):
            recording.labels["success"] = bool(rewards[-1])
        else:
            found.holds_rollouts = True
