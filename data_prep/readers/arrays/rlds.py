"""RLDS, as in Open X-Embodiment: `features.json`, and TFRecord shards with a record an episode.

Each shard is read once, to learn where its images lie. A frame is then read from there alone.
"""

import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream, decode_image
from densejudge.data_prep.readers.arrays import common
from densejudge.data_prep.readers.arrays.common import Array, Header
from densejudge.data_prep.readers.files.images import same_size
from densejudge.data_prep.readers.files.instructions import set_instruction
from densejudge.data_prep.readers.naming.names import (
    hints_at_outcome,
    hints_at_policy,
    is_takeover_flag,
)
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.limits import MAX_RECORD_BYTES, check_bytes
from densejudge.text import read_json, refuse_lfs_pointer

FORMAT = "RLDS"
FEATURES_FILE, INFO_FILE = "features.json", "dataset_info.json"
SHARD = re.compile(
    r"(?P<name>.+)-(?P<split>\w+)\.tfrecord-(?P<number>\d{1,6})-of-(?P<count>\d{1,6})"
)

_USUAL_FPS = 10
_OBSERVATION = "steps/observation/"
_RECORD_HEAD = struct.Struct("<QI")  # the length, and its checksum
_CHECKSUM = struct.Struct("<I")
# Octo's preparation script swaps red and blue in these. A copy may or may not have been through it.
_PUBLISHED_AS_BGR = ("berkeley_autolab_ur5", "stanford_hydra", "utaustin_mutex", "berkeley_fanuc")


class _Feature(NamedTuple):
    kind: str  # image, tensor or text
    shape: tuple[int, ...]  # of one step; -1 where it varies
    dtype: str
    encoding: str


def read_rlds(shards: Sequence[Path], root: Path, joints: str | None) -> Found:
    found = Found(FORMAT)
    for folder in dict.fromkeys(shard.parent for shard in shards):
        features = _read_features(folder / FEATURES_FILE)
        lengths = _shard_lengths(folder / INFO_FILE)
        in_folder = [shard for shard in shards if shard.parent == folder]
        # The version's folder is left out of ids, unless it tells two datasets apart.
        is_only_version = len(in_folder) == len(shards) and re.fullmatch(r"[\d.]+", folder.name)
        prefix = (folder.parent if is_only_version and folder != root else folder).relative_to(root)
        rewards: list[tuple[Recording, Array]] = []
        matches = [match for shard in in_folder if (match := SHARD.fullmatch(shard.name))]
        for match in matches:
            split, number = match["split"], int(match["number"])
            shard, name = folder / match.string, (prefix / split / str(number)).as_posix()
            listed = lengths.get((split, number))
            found.recordings += _read_shard(found, shard, name, listed, features, joints, rewards)
        common.label_from_rewards(found, rewards)
        found.notes += _missing_shard_notes(folder, matches, lengths)
        if matches[0]["name"].startswith(_PUBLISHED_AS_BGR):
            found.swap_note = (
                "This dataset was published with red and blue swapped. If this copy still has them "
                "so, give --swap_red_blue."
            )
    return found


def _missing_shard_notes(
    folder: Path, read: Sequence[re.Match[str]], lengths: dict[tuple[str, int], int]
) -> Iterator[str]:
    """A note on each split that lacks shards, by their own names or by the dataset's list."""
    # A program that copies or downloads gives an unfinished file a longer name.
    longer = (SHARD.search(file.name) for file in sorted(folder.iterdir()))
    unfinished = [match for match in longer if match and match.end() < len(match.string)]
    expected = dict(Counter(split for split, _ in lengths))
    expected |= {match["split"]: int(match["count"]) for match in (*unfinished, *read)}
    present = Counter(match["split"] for match in read)
    for split, count in expected.items():
        if present[split] < count:
            partial_files = [match.string for match in unfinished if match["split"] == split]
            remedy = (
                f" {partial_files[0]} looks half copied. Copy it again." if partial_files else ""
            )
            yield (
                f"Only {present[split]:,} of the {count:,} shards of the split {split} are read."
                f"{remedy}"
            )


def _read_shard(
    found: Found,
    shard: Path,
    name: str,
    listed: int | None,
    features: dict[str, _Feature],
    joints: str | None,
    rewards: list[tuple[Recording, Array]],
) -> list[Recording]:
    recordings: list[Recording] = []
    offset, cause = 0, f"{shard}: it ends before this episode. Download it again."
    try:
        refuse_lfs_pointer(shard)
        while offset < _size(shard) or not offset:
            record, is_intact = _read_record(shard, offset)
            recording = Recording(id=f"{name}/{len(recordings)}")
            try:
                episode = _Episode(shard, offset, record, is_intact, features)
                _read_episode(found, recording, episode, joints)
                if "steps/reward" in features:
                    values = episode.numbers("steps/reward")
                    # RLDS gives the last step's reward no meaning, so it may come one step before.
                    rewards.append((recording, values if values[-1:].any() else values[:-1]))
            except UserError as error:
                recording.fault = str(error)
            recordings.append(recording)
            offset += _RECORD_HEAD.size + len(record) + _CHECKSUM.size
    except UserError as error:
        cause = str(error)
        listed = listed if listed == 0 else max(listed or 0, len(recordings) + 1)
    lost = range(len(recordings), min(listed or 0, len(recordings) + 10_000))
    return recordings + [Recording(id=f"{name}/{number}", fault=cause) for number in lost]


class _Episode:
    """One parsed record. Its features are named by their paths, such as `steps/reward`."""

    def __init__(
        self, shard: Path, offset: int, record: bytes, intact: bool, features: dict[str, _Feature]
    ) -> None:
        from google.protobuf.message import DecodeError

        self.shard, self.offset, self.record, self.features = shard, offset, record, features
        self.where = f"{shard}, the record at byte {offset:,}"
        try:
            if not intact:
                raise DecodeError("its checksum is wrong")
            entries = _example_class().FromString(record).features.feature
        except DecodeError as error:
            raise UserError(f"{self.where}: it is broken ({error}). Download it again.") from None
        self.stored = {entry.key: entry.value for entry in entries}

    def byte_strings(self, key: str) -> Sequence[bytes]:
        return self.stored[key].bytes_list.value if key in self.stored else []

    def numbers(self, key: str) -> Array:
        """[steps, ...] for a feature of the steps, and [1, ...] for one of the episode."""
        feature = self.features[key]
        try:
            if feature.encoding in ("bytes", "zlib"):
                rows, size = self.byte_strings(key), Header(feature.shape, np.dtype(feature.dtype))
                check_bytes(
                    size.bytes * len(rows), MAX_RECORD_BYTES, key, self.where, "Save it smaller."
                )
                if feature.encoding == "zlib":
                    rows = [zlib.decompressobj().decompress(r, max(size.bytes, 1)) for r in rows]
                values = np.frombuffer(b"".join(rows), feature.dtype)
            else:
                stored = self.stored[key]
                values = np.array(stored.float_list.value or stored.int64_list.value)
            return values.astype(feature.dtype).reshape(-1, *feature.shape)
        except (KeyError, ValueError, TypeError, zlib.error):
            raise UserError(
                f"{self.where}: {key} does not fit {FEATURES_FILE}. Download the dataset again."
            ) from None

    def texts(self, name: str) -> list[str]:
        """The different texts of the features of this name, in order."""
        texts: list[str] = []
        for key in self.keys_named([name]):
            if self.features[key].kind == "text":
                texts += map(common.as_text, self.byte_strings(key))
            elif name == "instruction" and self.features[key].dtype == "int32":
                # Language Table stores the bytes of the text as numbers.
                texts += (common.as_text(r.astype(np.uint8).tobytes()) for r in self.numbers(key))
        return list(dict.fromkeys(filter(None, texts)))

    def keys_named(self, names: Sequence[str]) -> list[str]:
        return [key for name in names for key in self.features if key.split("/")[-1] == name]

    def image_spans(self, key: str) -> Array:
        """[frames, 2]: each image's offset in the shard, and its size."""
        spans, position = [], 0
        for image in self.byte_strings(key):
            # An earlier place with the same bytes serves as well as the image's own.
            position = self.record.index(image, position)
            spans.append((self.offset + _RECORD_HEAD.size + position, len(image)))
            position += len(image)
        return np.array(spans, np.int64).reshape(-1, 2)


def _read_episode(
    found: Found, recording: Recording, episode: _Episode, joints: str | None
) -> None:
    features = {
        key.removeprefix(_OBSERVATION): feature
        for key, feature in episode.features.items()
        if key.startswith(_OBSERVATION) and feature.kind != "text"
    }
    headers = {name: _header(feature) for name, feature in features.items()}
    lengths = []
    for name in _real_cameras(episode, common.camera_names(headers)):
        key, where = _OBSERVATION + name, f"{episode.where}, {name}"
        if features[name].kind == "image":
            spans = episode.image_spans(key)
            lengths.append(len(spans))
            recording.cameras[name] = partial(_open_images, episode.shard, spans, where)
        else:
            frames = episode.numbers(key)
            lengths.append(len(frames))
            load = partial(_load_rows, episode.shard, episode.offset, key, features[name])
            header = Header(frames.shape, frames.dtype)
            recording.cameras[name] = partial(common.open_frames, load, header, where)
    if not lengths:
        raise UserError(f"{episode.where}: it has no colour frames. Give a dataset with images.")
    common.check_length(min(lengths), episode.where)
    chosen = common.joint_arrays(headers, joints, episode.shard)
    logs = {name: episode.numbers(_OBSERVATION + name) for name in chosen}
    common.set_joints(found, recording, logs, min(lengths), episode.where)
    recording.set_rate(None, _USUAL_FPS)
    _read_instruction(found, recording, episode)
    _read_outcome(found, recording, episode)
    takeovers = [
        k for k, f in episode.features.items() if f.kind == "tensor" and is_takeover_flag(k)
    ]
    common.set_assisted(found, recording, map(episode.numbers, takeovers))


def _real_cameras(episode: _Episode, cameras: Sequence[str]) -> list[str]:
    """Leave out the placeholders that Bridge stores for cameras that an episode did not have.

    `has_CAMERA` marks the real ones, but some copies have it false for all. So a camera with
    this flag is also a placeholder if its picture never changes, while another camera's does.
    """
    keys = {name: f"episode_metadata/has_{name}" for name in cameras}
    flags = {n: episode.numbers(key).all() for n, key in keys.items() if key in episode.features}
    changing = [name for name in flags if len({*episode.byte_strings(_OBSERVATION + name)}) > 1]
    marked = [name for name in flags if flags[name]]
    real = [name for name in marked if name in changing] or changing or marked
    return [name for name in cameras if name in real or name not in flags]


def _header(feature: _Feature) -> Header:
    """The header of one step. An image of no fixed size gets a size, to count as a camera."""
    shape = tuple(64 if size < 0 and feature.kind == "image" else size for size in feature.shape)
    try:
        return Header((1, *shape), np.dtype(feature.dtype if min(shape, default=0) >= 0 else "O"))
    except TypeError:
        return Header((1, *shape), np.dtype(object))


def _read_instruction(found: Found, recording: Recording, episode: _Episode) -> None:
    texts = next(filter(None, map(episode.texts, common.INSTRUCTION_NAMES)), [])
    if len(texts) > 1:
        found.add_note("Some episodes change their instruction. Each has its first.")
    others = episode.texts("language_instruction_2") + episode.texts("language_instruction_3")
    if texts or others:
        set_instruction(recording, texts[:1] + others)


def _read_outcome(found: Found, recording: Recording, episode: _Episode) -> None:
    if keys := episode.keys_named(common.SUCCESS_NAMES):
        is_text = episode.features[keys[0]].kind == "text"
        flag = list(episode.byte_strings(keys[0])) if is_text else episode.numbers(keys[0])
        common.set_success(found, recording, flag)
        return
    # DROID keeps its episodes in folders named success and failure.
    source = "/".join(episode.texts("file_path")).lower()
    outcomes = {"success", "failure"}.intersection(source.split("/"))
    if len(outcomes) == 1:
        recording.labels["success"] = outcomes == {"success"}
        found.add_note("Folders named success or failure in file_path give the outcomes.")
    elif hints_at_outcome(source) or hints_at_policy(source):
        found.holds_rollouts = True
        found.add_note("Some episodes' file_path hints at outcomes or rollouts.")


def _open_images(shard: Path, spans: Array, where: str) -> Stream:
    return same_size(LazyStream(len(spans), partial(_decode_images, shard, spans, where)))


def _decode_images(shard: Path, spans: Array, where: str, rows: Sequence[int]) -> list[Pixels]:
    return [decode_image(_read_at(shard, *spans[row]), f"{where}, frame {row}") for row in rows]


def _load_rows(shard: Path, offset: int, key: str, feature: _Feature, rows: Sequence[int]) -> Array:
    episode = _Episode(shard, offset, *_read_record(shard, offset), {key: feature})
    return episode.numbers(key)[list(rows)]


def _read_record(shard: Path, offset: int) -> tuple[bytes, bool]:
    """The record's bytes, and whether they match their checksum."""
    head = _read_at(shard, offset, _RECORD_HEAD.size)
    size, checksum = _RECORD_HEAD.unpack(head)
    if checksum != _masked_checksum(head[:8]):
        raise UserError(f"{shard}: it is broken from byte {offset:,}. Download it again.")
    check_bytes(size, MAX_RECORD_BYTES, "a record", shard, "Save shorter or smaller episodes.")
    record = _read_at(shard, offset + len(head), size)
    (checksum,) = _CHECKSUM.unpack(_read_at(shard, offset + len(head) + size, _CHECKSUM.size))
    return record, checksum == _masked_checksum(record)


def _masked_checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as the TFRecord format defines."""
    import google_crc32c

    checksum = int(google_crc32c.value(data))
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _size(shard: Path) -> int:
    try:
        return shard.stat().st_size
    except OSError as error:
        raise UserError(f"{shard}: {error.strerror}. Restore the file.") from None


def _read_at(shard: Path, offset: int, size: int) -> bytes:
    try:
        with shard.open("rb") as file:
            file.seek(offset)
            data = file.read(size)
    except OSError as error:
        raise UserError(f"{shard}: {error.strerror}. Restore the file.") from None
    if len(data) < size:
        raise UserError(f"{shard}: the file is cut short. Download it again.")
    return data


@cache
def _example_class() -> Any:
    """TensorFlow's `Example` message, declared here so that TensorFlow is not needed."""
    from google.protobuf import descriptor_pool, message_factory
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    one, many = Field.LABEL_OPTIONAL, Field.LABEL_REPEATED
    messages: dict[str, list[tuple[str, Any, Any]]] = {
        "Bytes": [("value", many, Field.TYPE_BYTES)],
        "Floats": [("value", many, Field.TYPE_FLOAT)],
        "Integers": [("value", many, Field.TYPE_INT64)],
        "Feature": [
            ("bytes_list", one, "Bytes"),
            ("float_list", one, "Floats"),
            ("int64_list", one, "Integers"),
        ],
        "Entry": [("key", one, Field.TYPE_STRING), ("value", one, "Feature")],
        "Features": [("feature", many, "Entry")],
        "Example": [("features", one, "Features")],
    }
    file = FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field, label, kind) in enumerate(fields, start=1):
            added = message.field.add(name=field, number=number, label=label)
            if isinstance(kind, str):
                added.type, added.type_name = Field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def _read_features(path: Path) -> dict[str, _Feature]:
    if not path.is_file():
        raise UserError(
            f"{path}: the file is missing. Copy it from the dataset, beside the shards."
        )
    try:
        features = dict(_flattened(read_json(path), ""))
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        features = {}
    if not any(key.startswith(_OBSERVATION) for key in features):
        raise UserError(
            f"{path}: it describes no steps with observations. Give an RLDS dataset, as a current "
            "TensorFlow Datasets writes it."
        )
    return features


def _flattened(node: dict[str, Any], key: str) -> Iterator[tuple[str, _Feature]]:
    if "featuresDict" in node:
        for name, inner in node["featuresDict"].get("features", {}).items():
            yield from _flattened(inner, f"{key}/{name}".lstrip("/"))
    elif "sequence" in node and key == "steps":  # sequences inside a step are not used
        yield from _flattened(node["sequence"]["feature"], key)
    for kind in node.keys() & {"image", "tensor", "text"}:
        details = node[kind]
        shape = tuple(map(int, details.get("shape", {}).get("dimensions", [])))
        dtype, encoding = details.get("dtype", "uint8"), details.get("encoding", "none").lower()
        yield key, _Feature("text" if dtype == "string" else kind, shape, dtype, encoding)


def _shard_lengths(path: Path) -> dict[tuple[str, int], int]:
    """How many episodes the dataset lists for each split and shard, if it lists them."""
    try:
        return {
            (split["name"], number): int(length)
            for split in read_json(path)["splits"]
            for number, length in enumerate(split["shardLengths"])
        }
    except (UserError, KeyError, TypeError, ValueError):
        return {}
