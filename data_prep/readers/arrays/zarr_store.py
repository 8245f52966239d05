"""Zarr stores of Diffusion Policy and UMI: `data/*` for all frames, and `meta/episode_ends`."""

import os
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

from densejudge.data_prep.episodes.streams import Stream
from densejudge.data_prep.readers.arrays import common
from densejudge.data_prep.readers.arrays.common import Array, Header
from densejudge.data_prep.readers.files.instructions import InstructionFinder
from densejudge.data_prep.readers.naming import conventions
from densejudge.data_prep.readers.naming.names import is_takeover_flag
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.limits import (
    MAX_CHUNK_BYTES,
    MAX_STORE_EPISODES,
    check_array_size,
    check_bytes,
    check_chunk_size,
)
from densejudge.text import parse_json, refuse_lfs_pointer

FORMAT = "Zarr"
SUFFIXES = (".zarr", ".zarr.zip")
ENDS = "meta/episode_ends"
HEADER_FILES = (".zarray", "zarr.json")  # of versions 2 and 3

_USUAL_FPS, _UMI_FPS = 10, 60
_REWARD_NAMES = ("reward", "rewards")
_MAX_HEADER_BYTES = 1 << 20
_IMAGE_CODECS = {
    "imagecodecs_jpegxl": "Jpegxl",
    "imagecodecs_jpeg2k": "Jpeg2k",
    "imagecodecs_jpeg": "Jpeg",
    "imagecodecs_png": "Png",
}
# Codecs that only turn bytes into numbers. Others, such as pickle, can run code.
_SAFE_CODECS = frozenset(
    {"blosc", "zstd", "zlib", "gzip", "lz4", "bz2", "lzma", "delta", "shuffle", "crc32c"}
    | {"bytes", "transpose", "sharding_indexed", *_IMAGE_CODECS}
)


def is_store(path: Path) -> bool:
    """Whether it is a folder or a zip with `meta/episode_ends`."""
    if path.is_dir():
        return (path / ENDS).is_dir()
    if path.suffix.lower() != ".zip":
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return _zip_prefix(archive.namelist()) is not None
    except (OSError, ValueError, zipfile.BadZipFile, NotImplementedError):
        return path.name.lower().endswith(".zarr.zip")  # reading it says what is wrong


def read_zarr(stores: Sequence[Path], root: Path, joints: str | None) -> Found:
    found = Found(FORMAT)
    instructions = InstructionFinder(found, root)
    rewards: list[tuple[Recording, Array]] = []
    for path in stores:
        name = re.sub(r"(?<=[^/])(\.zarr)?(\.zip)?$", "", conventions.relative_name(path, root))
        try:
            recordings = _read_store(found, path, name, joints, rewards)
        except UserError as error:
            recordings = [Recording(id=name, fault=str(error))]
        names = [posixpath.basename(name), *instructions.folder_names(path)]
        for recording in recordings:
            instructions.fill_in(recording, path, names)
        found.recordings += recordings
    common.label_from_rewards(found, rewards)
    return found


@dataclass(frozen=True)
class _Array:
    """One array of a store. It holds no open file, so it can be pickled to a worker."""

    path: Path
    name: str
    metadata: dict[str, Any]

    @property
    def where(self) -> str:
        return f"{self.path}, {self.name}"

    @property
    def header(self) -> Header:
        try:
            dtype = np.dtype(self.metadata.get("dtype") or self.metadata["data_type"])
        except (TypeError, ValueError, KeyError):
            dtype = np.dtype(object)
        with _errors_named(self.where):
            return Header(tuple(map(int, self.metadata["shape"])), dtype)

    def opened(self) -> Any:
        """The zarr array, once its header shows that it is safe to read."""
        import zarr
        from zarr.storage import LocalStore, StorePath

        with _errors_named(self.where):
            codecs = set(_codec_names(self.metadata))
            if self.header.dtype.hasobject or codecs - _SAFE_CODECS:
                what = ", ".join(sorted(codecs - _SAFE_CODECS)) or "Python objects"
                raise UserError(
                    f"{self.where}: it is stored with {what}, which is not read, since some codecs "
                    "can run code. Save it as numbers, with Blosc or Zstandard."
                )
            for codec in codecs & _IMAGE_CODECS.keys():
                _register_image_codec(codec)
            store = _zip(self.path).store if self.path.is_file() else None
            store = store or LocalStore(self.path, read_only=True)
            array = zarr.Array.from_dict(StorePath(store, self.name), self.metadata)
            chunk = Header(array.shards or array.chunks, self.header.dtype)
            check_chunk_size(chunk.bytes, self.where)
            return array

    def whole(self) -> Array:
        check_array_size(self.header.bytes, self.where)
        with _errors_named(self.where):
            return np.asarray(self.opened()[...])

    def rows(self, first: int, rows: Sequence[int]) -> Array:
        with _errors_named(self.where):
            return np.asarray(self.opened().oindex[np.add(rows, first)])

    def missing_chunk(self, start: int, end: int) -> str | None:
        """The first chunk that these rows lack. Zarr gives zeros for it, which pass for data."""
        array = self.opened()
        members = _zip(self.path).names if self.path.is_file() else None
        with _errors_named(self.where):
            size, *others = array.shards or array.chunks
            across = [range(-(-a // b)) for a, b in zip(array.shape[1:], others, strict=True)]
            for position in product(range(start // size, -(-end // size)), *across):
                key = f"{self.name}/{array.metadata.encode_chunk_key(position)}"
                if not ((self.path / key).is_file() if members is None else key in members):
                    return key
        return None


def _read_store(
    found: Found, path: Path, name: str, joints: str | None, rewards: list[tuple[Recording, Array]]
) -> list[Recording]:
    prefix = _zip(path).prefix if path.is_file() else ""
    data, meta = _arrays_in(path, f"{prefix}data"), _arrays_in(path, f"{prefix}meta")
    headers = {key: array.header for key, array in data.items()}
    cameras = common.camera_names(headers)
    if not cameras or "episode_ends" not in meta:
        raise UserError(
            f"{path}: it needs {ENDS}, and an array of colour frames in data/. Give a store with "
            "both. If its frames are in videos, give their folder."
        )
    ends = _episode_ends(meta["episode_ends"])
    stored = _stored_frames(headers, cameras, ends[-1])
    for key in _arrays_in_use(headers, cameras, joints, path):
        if (rows := headers[key].shape[:1]) == (stored,):
            continue
        misfit = f"data/{key} has {sum(rows):,} rows, and the episodes have {stored:,} frames"
        if cameras == [key]:
            raise UserError(f"{path}: {misfit}. Save every array at one rate, or copy it again.")
        found.notes.append(f"In {name}, {misfit}, so it is not read.")
        if key in (*common.SUCCESS_NAMES, *_REWARD_NAMES) or is_takeover_flag(key):
            found.doubt = found.doubt or f"data/{key} may hold outcomes, and is not read"
        cameras = [camera for camera in cameras if camera != key]
        del data[key]
    if stored > ends[-1]:
        found.notes.append(f"The last {stored - ends[-1]:,} frames of {name} are in no episode.")

    def first(among: dict[str, _Array], names: Sequence[str]) -> Array | None:
        return next((among[key].whole() for key in names if key in among), None)

    arms = common.joint_arrays(headers, joints, path)
    logs = {key: data[key].whole() for key in arms} if data.keys() >= set(arms) else {}
    if gap := next(filter(None, (data[k].missing_chunk(0, len(logs[k])) for k in logs)), None):
        found.notes.append(f"The joints of {name} are not read: {gap} is missing or all zeros.")
        logs = {}
    step_flags, flags = first(data, common.SUCCESS_NAMES), first(meta, common.SUCCESS_NAMES)
    step_rewards, times = first(data, _REWARD_NAMES), first(data, ["timestamp"])
    takeovers = [data[key].whole() for key in data if is_takeover_flag(key)]
    if flags is not None and flags.shape[:1] != (len(ends),):
        raise UserError(f"{path}: meta/ needs one success flag for each episode. Correct them.")
    settings = _attributes(path, prefix)
    rate = common.stated_rate(map(settings.get, common.RATE_NAMES))
    texts = (common.as_text(settings.get(key)) for key in common.INSTRUCTION_NAMES)
    instruction = next(filter(None, texts), "")
    is_umi = "camera0_rgb" in cameras

    recordings = []
    for number, (start, end) in enumerate(pairwise([0, *ends])):
        recording = Recording(id=f"{name}/{number}", instruction=instruction)
        recordings.append(recording)
        where = f"{path}, episode {number}"
        try:
            common.check_length(end - start, where)
            if end > stored:
                raise UserError(
                    f"{where}: it ends at frame {end:,}, but the store has {stored:,}. Copy the "
                    "store again."
                )
            spans = {key: log[start:end] for key, log in logs.items()}
            common.set_joints(found, recording, spans, end - start, where)
        except UserError as error:
            recording.fault = str(error)
            continue
        recording.cameras = {c: partial(_open_camera, data[c], start, end) for c in cameras}
        measured = None if times is None else _rate_of(times[start:end])
        recording.set_rate(rate or measured, _UMI_FPS if is_umi else _USUAL_FPS)
        if times is not None and measured and not rate:
            recording.seconds = np.ravel(times[start:end]).astype(float)
        common.set_assisted(found, recording, (flag[start:end] for flag in takeovers))
        if flags is not None:
            common.set_success(found, recording, flags[number])
        elif step_flags is not None:
            common.set_success(found, recording, step_flags[start:end])
        if step_rewards is not None:
            rewards.append((recording, step_rewards[start:end]))
    return recordings


def _stored_frames(headers: dict[str, Header], cameras: Sequence[str], listed: int) -> int:
    """How many rows each array of data/ should have.

    It is the `listed` number if any array has that. If none has, as when a recorder stopped before
    it listed its last episode, it is the length of the camera that comes nearest.
    """
    if any(header.shape[:1] == (listed,) for header in headers.values()):
        return listed
    return min((headers[camera].shape[0] for camera in cameras), key=lambda n: abs(n - listed))


def _arrays_in_use(
    headers: dict[str, Header], cameras: Sequence[str], joints: str | None, path: Path
) -> list[str]:
    known = (*common.SUCCESS_NAMES, *_REWARD_NAMES, "timestamp")
    others = [key for key in headers if key in known or is_takeover_flag(key)]
    return list(dict.fromkeys([*cameras, *common.joint_arrays(headers, joints, path), *others]))


def _episode_ends(array: _Array) -> list[int]:
    header = array.header
    if len(header.shape) == 1 and header.shape[0] > MAX_STORE_EPISODES:
        raise UserError(
            f"{array.where}: it lists {header.shape[0]:,} episodes, and the limit is "
            f"{MAX_STORE_EPISODES:,}. Save fewer in each store."
        )
    ends = array.whole()
    is_list = ends.ndim == 1 and ends.size and ends.dtype.kind in "iu"
    if not is_list or not ends[-1] or (np.diff(ends.astype(np.int64), prepend=0) < 0).any():
        raise UserError(
            f"{array.where}: it must list the frame at which each episode ends, as rising whole "
            "numbers. Correct it, or copy the store again."
        )
    return [int(end) for end in ends]


def _rate_of(seconds: Array) -> float | None:
    if seconds.dtype.kind != "f" or seconds.size < 2:
        return None
    step = float(np.median(np.diff(np.ravel(seconds))))
    return round(1 / step, 3) if 1e-3 <= step <= 2 else None  # else it is not in seconds


def _open_camera(array: _Array, start: int, end: int) -> Stream:
    header = Header((end - start, *array.header.shape[1:]), array.header.dtype)
    stream = common.open_frames(partial(array.rows, start), header, array.where)
    if key := array.missing_chunk(start, end):
        raise UserError(
            f"{array.path}: {key} is missing. Copy the store again. If those frames are all "
            "black, save it with write_empty_chunks."
        )
    common.require_written(partial(array.rows, start), end - start, array.where)
    return stream


def _arrays_in(path: Path, group: str) -> dict[str, _Array]:
    if path.is_file():
        names = [name for name in _zip(path).headers if name.startswith(f"{group}/")]
    else:
        patterns = [f"{depth}/{file}" for depth in ("*", "[!.]*/[!.0-9]*") for file in HEADER_FILES]
        files = (file for pattern in patterns for file in (path / group).glob(pattern))
        names = [file.relative_to(path).as_posix() for file in files]
    described = {posixpath.dirname(name): _read_json(path, name) for name in sorted(names)}
    return {
        name.removeprefix(f"{group}/"): _Array(path, name, metadata)
        for name, metadata in described.items()
        if "shape" in metadata  # a group has none
    }


def _attributes(path: Path, prefix: str) -> dict[str, Any]:
    of_version_3 = _read_json(path, f"{prefix}zarr.json").get("attributes")
    return of_version_3 if isinstance(of_version_3, dict) else _read_json(path, f"{prefix}.zattrs")


def _read_json(path: Path, name: str) -> dict[str, Any]:
    """Empty if the store has no such file."""
    where = f"{path}, {name}"
    with _errors_named(where):
        if not (name in _zip(path).names if path.is_file() else (path / name).is_file()):
            return {}
        with _zip(path).archive.open(name) if path.is_file() else (path / name).open("rb") as file:
            text = file.read(_MAX_HEADER_BYTES + 1)
        check_bytes(len(text), _MAX_HEADER_BYTES, "its start", where, "Remove large attributes.")
        return dict(parse_json(text.decode(), where))


def _codec_names(metadata: dict[str, Any]) -> Iterator[str]:
    for codec in [metadata.get("compressor"), *(metadata.get("filters") or [])]:
        if codec is not None:
            yield str(codec["id"])
    for codec in [*metadata.get("codecs", []), *metadata.get("index_codecs", [])]:
        yield str(codec["name"])
        yield from _codec_names(codec.get("configuration", {}))


@cache
def _register_image_codec(name: str) -> None:
    import imagecodecs.numcodecs
    import numcodecs

    numcodecs.register_codec(getattr(imagecodecs.numcodecs, _IMAGE_CODECS[name]))


@dataclass(frozen=True)
class _Zip:
    archive: zipfile.ZipFile
    store: Any
    names: frozenset[str]
    headers: list[str]
    prefix: str  # the folder in the zip that holds the store


def _zip(path: Path) -> _Zip:
    with _errors_named(path):
        return _open_zip(path, path.stat().st_mtime_ns, os.getpid())


@lru_cache(16)
def _open_zip(path: Path, modified: int, process: int) -> _Zip:
    """Each process opens the zip anew: a forked worker would share its parent's file position."""
    from zarr.core.sync import sync
    from zarr.storage import ZipStore

    refuse_lfs_pointer(path)
    archive = zipfile.ZipFile(path)
    for member in archive.infolist():
        if member.file_size > MAX_CHUNK_BYTES:
            check_chunk_size(member.file_size, f"{path}, {member.filename}")
        # Python unpacks the other methods with no bound, whatever size the archive declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(f"{path}: it is not compressed with deflate. Unpack it first.")
    names = archive.namelist()
    headers = [name for name in names if name.endswith(HEADER_FILES)]
    store = sync(ZipStore.open(path, mode="r"))
    return _Zip(archive, store, frozenset(names), headers, _zip_prefix(headers) or "")


def _zip_prefix(names: Sequence[str]) -> str | None:
    marks = [f"{ENDS}/{file}" for file in HEADER_FILES]
    return next((n.removesuffix(m) for n in names for m in marks if n.endswith(m)), None)


@contextmanager
def _errors_named(where: object) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each codec has an exception type of its own
        raise UserError(
            f"{where}: it cannot be read as Zarr ({' '.join(str(error).split())}). Copy or "
            "download it again."
        ) from None
