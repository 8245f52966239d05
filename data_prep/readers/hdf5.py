"""HDF5 files: robomimic's and LIBERO's `data/demo_N`, and ALOHA's file for each episode.

A file is opened for each read and closed after it, so threads and forked workers share nothing.
"""

from __future__ import annotations

import json
import math
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, decode_image
from densejudge.data_prep.readers import arrays, conventions
from densejudge.data_prep.readers.arrays import Array, Header
from densejudge.data_prep.readers.images import same_size
from densejudge.data_prep.readers.names import (
    hints_at_outcome,
    hints_at_policy,
    is_generic,
    parse_name,
)
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.limits import MAX_IMAGE_BYTES, check_array_size, check_bytes, check_chunk_size
from densejudge.text import refuse_lfs_pointer

if TYPE_CHECKING:
    from h5py import Dataset, File, Group

FORMAT = "HDF5"
SUFFIXES = (".hdf5", ".h5")

_ROBOMIMIC_FPS, _ALOHA_FPS = 20, 50
_ALOHA_JOINTS = tuple(
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in (
        "waist",
        "shoulder",
        "elbow",
        "forearm_roll",
        "wrist_angle",
        "wrist_rotate",
        "gripper",
    )
)
_IMAGE_GROUPS = ("images/", "rgb_images/")
_MIN_ENCODED_BYTES = 64  # a shorter row of bytes cannot be an image file
_MAX_LINKS = 8
_MAX_GROUP_DEPTH = 3
_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError)  # h5py raises each of these


def read_hdf5(files: Sequence[Path], root: Path, joints: str | None) -> Found:
    found = Found(FORMAT, [])
    rewards: list[tuple[Recording, Array]] = []
    for path in files:
        name = path.relative_to(root).with_suffix("").as_posix()
        try:
            with _opened(path) as file:
                found.recordings += _read_file(found, file, name, root, joints, rewards)
        except UserError as error:
            found.recordings.append(Recording(id=name, fault=str(error)))
    arrays.label_from_rewards(found, rewards)
    return found


def _read_file(
    found: Found,
    file: File,
    name: str,
    root: Path,
    joints: str | None,
    rewards: list[tuple[Recording, Array]],
) -> list[Recording]:
    path = Path(file.filename)
    is_aloha = _group(file, "observations") is not None
    data = file if is_aloha else _group(file, "data")
    if data is None or not len(data):
        raise UserError(
            f"{path}: it has neither data/demo_N/obs, as robomimic writes, nor observations, as "
            "ALOHA writes. Convert it to one of those, or move it away."
        )
    members = {name: "/"} if is_aloha else {f"{name}/{demo}": demo for demo in data}
    settings = _settings(file) | _settings(data)
    masks = {} if is_aloha else _outcome_masks(found, file)
    recordings = []
    for id in sorted(members, key=conventions.natural_key):
        recording = Recording(id=id)
        try:
            with _errors_named(path):
                if (episode := _group(data, members[id])) is None:
                    continue
                own = settings | _settings(episode)
                _read_episode(found, recording, episode, own, joints, is_aloha)
                if (values := _first_array(episode, ("rewards", "reward"))) is not None:
                    rewards.append((recording, values.astype(np.float32)))
        except UserError as error:
            recording.fault = str(error)
        if (outcome := masks.get(members[id])) is not None:
            recording.labels["success"] = outcome and recording.labels.get("success", True)
        task = " ".join(words(arrays.as_text(settings.get("env_name"))))
        names = [] if is_aloha else [task, path.stem]
        conventions.describe_from_files(found, recording, path.parent, root, names)
        recordings.append(recording)
    return recordings


def _read_episode(
    found: Found,
    recording: Recording,
    episode: Group,
    settings: dict[str, Any],
    joints: str | None,
    is_aloha: bool,
) -> None:
    path, where = Path(episode.file.filename), _where(episode)
    observations = _group(episode, "observations" if is_aloha else "obs")
    datasets = {} if observations is None else dict(_datasets(observations))
    headers = {name: Header(d.shape or (), d.dtype) for name, d in datasets.items()}
    encoded = [n for n, d in datasets.items() if conventions.is_colour_view(n) and _is_encoded(d)]
    cameras = conventions.camera_order([*arrays.camera_names(headers), *encoded])
    if not cameras:
        raise UserError(
            f"{where}: its observations hold no colour frames. Give a file with images, such as "
            "robomimic's dataset_states_to_obs.py writes with --camera_names."
        )
    upside_down = arrays.as_text(settings.get("macros_image_convention")) == "opengl"
    if upside_down:
        conventions.add_note(
            found, "Frames are stored upside down (opengl), and are turned upright."
        )
    # ALOHA gives RGB frames to OpenCV's encoder, which takes them for BGR.
    swapped = is_aloha and (bool(settings.get("compress")) or "compress_len" in episode)
    if encoded and is_aloha:
        how = "swapped back, as ALOHA's recorder needs" if swapped else "read as they are stored"
        conventions.add_note(found, f"Red and blue of the compressed frames are {how}.")
    for name in cameras:
        short = name.partition("/")[2] if name.startswith(_IMAGE_GROUPS) else name
        inner, swap = datasets[name].name, swapped if name in encoded else None
        recording.cameras[short] = partial(_open_camera, path, inner, upside_down, swap)

    frames = min(headers[name].shape[0] for name in cameras)
    arrays.check_length(frames, where)
    chosen = arrays.joint_arrays(headers, joints, where)
    arrays.set_joints(recording, {name: _whole(datasets[name]) for name in chosen}, frames, where)
    if is_aloha and chosen == ["qpos"] and headers["qpos"].shape[1] == len(_ALOHA_JOINTS):
        recording.joint_names = _ALOHA_JOINTS
    rate = arrays.stated_rate(map(settings.get, arrays.RATE_NAMES))
    arrays.set_rate(found, recording, rate, _ALOHA_FPS if is_aloha else _ROBOMIMIC_FPS)

    texts = (arrays.as_text(settings.get(name)) for name in arrays.INSTRUCTION_NAMES)
    recording.instruction = next(filter(None, texts), "") or arrays.as_text(
        _first_array(episode, arrays.INSTRUCTION_NAMES)
    )
    flags = [_first_array(episode, arrays.SUCCESS_NAMES), *map(settings.get, arrays.SUCCESS_NAMES)]
    if (flag := next((one for one in flags if one is not None), None)) is not None:
        arrays.set_success(found, recording, flag)
    elif (dones := _first_array(episode, ["dones"])) is not None and not dones.any():
        found.holds_rollouts = True
        conventions.add_note(
            found, "Some episodes are never marked as done, so they may have failed."
        )


def _settings(group: Group) -> dict[str, Any]:
    """The attributes that are used, with those that robomimic and its forks keep in JSON."""
    wanted = [*arrays.INSTRUCTION_NAMES, *arrays.SUCCESS_NAMES, *arrays.RATE_NAMES]
    wanted += ["env_name", "macros_image_convention", "compress"]
    values: dict[str, Any] = {}
    for name in ("env_args", "problem_info", "ep_meta"):
        try:
            inner = json.loads(group.attrs[name])
            values |= inner.get("env_kwargs") or {}
            values |= inner
        except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
            continue  # notes say what is assumed in its place
    return values | {name: group.attrs[name] for name in wanted if name in group.attrs}


def _outcome_masks(found: Found, file: File) -> dict[str, bool]:
    """Each demo's outcome, from the lists of demos in `mask/` that are named for one."""
    outcomes: dict[str, bool] = {}
    masks = _group(file, "mask")
    for name, mask in () if masks is None else _datasets(masks):
        found.holds_rollouts |= hints_at_outcome(name) or hints_at_policy(name)
        text = " ".join(word for word in words(name) if word not in ("train", "valid"))
        if is_generic(text) and (success := parse_name(text)[1]) is not None:
            for demo in map(arrays.as_text, np.ravel(_whole(mask))):
                outcomes[demo] = success and outcomes.get(demo, True)
    return outcomes


def _is_encoded(dataset: Dataset) -> bool:
    """Whether each row is a JPEG or PNG file, perhaps padded with zeros."""
    shape: tuple[int, ...] = dataset.shape or (0,)
    is_padded = dataset.dtype == np.uint8 and len(shape) == 2 and shape[1] >= _MIN_ENCODED_BYTES
    if not shape[0] or not (is_padded or (len(shape) == 1 and dataset.dtype.kind in "OS")):
        return False
    if any(f"/{group}" in dataset.name for group in _IMAGE_GROUPS):
        return True
    return _encoded_row(_checked(dataset), 0).startswith((b"\xff\xd8\xff", b"\x89PNG"))


def _encoded_row(dataset: Dataset, row: int) -> bytes:
    size = Header(dataset.shape[1:], dataset.dtype).bytes
    check_bytes(size, MAX_IMAGE_BYTES, "one frame", _where(dataset), "Save it smaller.")
    value = dataset[row]
    return value.tobytes() if isinstance(value, np.ndarray) else bytes(value)


def _open_camera(path: Path, name: str, upside_down: bool, swapped: bool | None) -> Stream:
    """`swapped` is None for an array of pixels, and else whether red and blue change places."""
    with _opened(path) as file:
        dataset = _checked(_member(file, name))
        header, where = Header(dataset.shape, dataset.dtype), _where(dataset)
        arrays.check_length(header.shape[0], where)
        is_written = _is_written(dataset)
    if swapped is None:
        stream = arrays.open_frames(partial(_load_rows, path, name), header, where, upside_down)
    else:
        decode = partial(_decode_rows, path, name, upside_down, swapped)
        stream = same_size(LazyStream(header.shape[0], decode))
    if not is_written:  # HDF5 would give black frames for the rest
        raise UserError(f"{where}: some frames were never written. Record the episode again.")
    return stream


def _is_written(dataset: Dataset) -> bool:
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    counts = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= math.prod(counts))


def _load_rows(path: Path, name: str, rows: Sequence[int]) -> Array:
    with _opened(path) as file:
        dataset = _checked(_member(file, name))
        # h5py reads a list of rows far more slowly than slices.
        runs = np.split(np.array(rows), np.flatnonzero(np.diff(rows) > 1) + 1)
        return np.concatenate([dataset[run[0] : run[-1] + 1] for run in runs])


def _decode_rows(
    path: Path, name: str, upside_down: bool, swapped: bool, rows: Sequence[int]
) -> list[Pixels]:
    with _opened(path) as file:
        dataset = _checked(_member(file, name))
        images = [(_encoded_row(dataset, row), f"{path}, {name}, frame {row}") for row in rows]
    order = np.s_[:: -1 if upside_down else 1, :, :: -1 if swapped else 1]
    return [np.ascontiguousarray(decode_image(*image)[order]) for image in images]


@contextmanager
def _opened(path: Path) -> Iterator[File]:
    import h5py

    with _errors_named(path), h5py.File(path, "r") as file:
        yield file


@contextmanager
def _errors_named(path: Path) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        refuse_lfs_pointer(path)
        raise UserError(
            f"{path}: it cannot be read as HDF5 ({' '.join(str(error).split())}). Let its "
            "recorder finish, or copy it again."
        ) from None


def _where(item: Group | Dataset) -> str:
    return f"{item.file.filename}, {item.name}".removesuffix(", /")


def _member(group: Group, name: str, links: int = 0) -> Any:
    """The group or dataset at this path, or None. Links to other files are refused."""
    import h5py

    item = group.file if name.startswith("/") else group
    for part in (part for part in name.split("/") if part not in ("", ".")):
        link = item.get(part, getlink=True) if isinstance(item, h5py.Group) else None
        if link is None:
            return None
        if isinstance(link, h5py.HardLink):
            item = item[part]
        elif isinstance(link, h5py.SoftLink) and links < _MAX_LINKS:
            item = _member(item, link.path, links + 1)
        else:
            raise UserError(
                f"{_where(item)}: {part} is a link to another file or to itself, which is not "
                "followed. Copy the data into this file."
            )
    return item


def _group(parent: Group, name: str) -> Group | None:
    import h5py

    item = _member(parent, name)
    return item if isinstance(item, h5py.Group) else None


def _datasets(group: Group, prefix: str = "") -> Iterator[tuple[str, Dataset]]:
    import h5py

    for name in group:
        item = _member(group, name)
        if isinstance(item, h5py.Dataset):
            yield posixpath.join(prefix, name), item
        elif isinstance(item, h5py.Group) and prefix.count("/") + 1 < _MAX_GROUP_DEPTH:
            yield from _datasets(item, posixpath.join(prefix, name))


def _checked(dataset: Dataset | None) -> Dataset:
    """The dataset, once its header shows that it is safe to read."""
    if dataset is None:
        raise KeyError("an array has gone since the file was opened")
    if dataset.is_virtual or dataset.external:
        raise UserError(
            f"{_where(dataset)}: its values are kept in other files, which are not followed. Copy "
            "the data into this file."
        )
    if dataset.chunks:
        check_chunk_size(Header(dataset.chunks, dataset.dtype).bytes, _where(dataset))
    return dataset


def _whole(dataset: Dataset) -> Array:
    check_array_size(Header(_checked(dataset).shape or (), dataset.dtype).bytes, _where(dataset))
    return np.asarray(dataset[()])


def _first_array(group: Group, names: Sequence[str]) -> Array | None:
    import h5py

    items = (_member(group, name) for name in names if group.id.links.exists(name.encode()))
    return next((_whole(item) for item in items if isinstance(item, h5py.Dataset)), None)
