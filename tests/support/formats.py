"""Small datasets in HDF5, Zarr, RLDS, images and GIFs, whose frames show their own numbers."""

import io
import json
import struct

import google_crc32c
import h5py
import numpy as np
import zarr
from PIL import Image

from tests.support.datasets import numbered_frames, numbers_on

LENGTH = 6


def frames_of(episode):
    return numbered_frames(LENGTH, 10 * episode)


def expected(episode):
    return list(range(10 * episode, 10 * episode + LENGTH))


def shown(episode, camera=None):
    return numbers_on(episode.frames(range(len(episode)), camera))


def joints_of(episode, width=7):
    return np.repeat(np.array(expected(episode), np.float32)[:, None], width, axis=1)


def encoded(frame, format="JPEG"):
    Image.fromarray(frame).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def write_robomimic(path, count=3, rewards=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        settings = {"env_name": "PickPlaceCan", "env_kwargs": {"control_freq": 25}}
        data.attrs["env_args"] = json.dumps(settings)
        for number in range(count):
            demo = data.create_group(f"demo_{number}")
            demo["obs/agentview_depth"] = np.ones((LENGTH, 32, 64, 3), np.uint8)
            demo["obs/agentview_image"] = frames_of(number)
            demo["obs/robot0_eye_in_hand_image"] = frames_of(number + 1)
            demo["obs/robot0_joint_pos"] = joints_of(number)
            demo["obs/robot0_joint_pos_cos"] = demo["obs/robot0_joint_vel"] = -joints_of(number)
            demo["next_obs/agentview_image"] = frames_of(number + 2)
            if rewards is not None:
                demo["rewards"] = np.array(rewards[number], float)
    return path


def write_aloha(path, frames, compress=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if compress:  # OpenCV's encoder takes the recorder's RGB for BGR
            images = [encoded(frame[..., ::-1]) for frame in frames]
            size = max(map(len, images)) + 9
            frames = np.array([list(image.ljust(size, b"\0")) for image in images], np.uint8)
        file.attrs["compress"] = compress
        for camera in ("cam_left_wrist", "cam_low", "cam_high"):
            file[f"observations/images/{camera}"] = frames
        file["observations/qpos"] = joints_of(0, 14)
        file["observations/qvel"] = -joints_of(0, 14)
    return path


def write_zarr(path, count=3, version=2, camera="img", dtype=np.uint8, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    zipped = path.suffix == ".zip"
    store = zarr.storage.ZipStore(path, mode="w") if zipped else zarr.storage.LocalStore(path)
    group = zarr.create_group(store, zarr_format=version)
    data, meta = group.create_group("data"), group.create_group("meta")
    frames = np.concatenate([frames_of(number) for number in range(count)]).astype(dtype)
    options = {"chunks": (4, 32, 64, 3), "config": {"write_empty_chunks": True}} | options
    data.create_array(camera, data=frames, **options)
    data.create_array("state", data=np.concatenate([joints_of(n) for n in range(count)]))
    meta.create_array("episode_ends", data=np.arange(1, count + 1) * LENGTH)
    store.close()
    return path


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _feature(values):
    if isinstance(values, list):
        return _field(1, b"".join(_field(1, value) for value in values))
    if values.dtype.kind == "f":
        return _field(2, _field(1, values.astype("<f4").tobytes()))
    return _field(3, _field(1, b"".join(_varint(int(value)) for value in values.ravel())))


def checksum(data):
    value = google_crc32c.value(data)
    return struct.pack("<I", ((value >> 15 | value << 17) + 0xA282EAD8) % 2**32)


def _described(name, values):
    if isinstance(values, list) and "image" in name:
        return {"image": {"shape": {"dimensions": ["32", "64", "3"]}, "dtype": "uint8"}}
    if isinstance(values, list):
        return {"text": {}}
    shape = {"dimensions": list(map(str, values.shape[1:]))}
    return {"tensor": {"shape": shape, "dtype": values.dtype.name, "encoding": "none"}}


def write_rlds(folder, count=3, extra=lambda number: {}):
    """`extra` gives an episode's other features: lists of bytes, or arrays. Returns the shard."""
    folder.mkdir(parents=True)
    shard, features = folder / "pens-train.tfrecord-00000-of-00001", {}
    with shard.open("wb") as file:
        for number in range(count):
            values = {
                "steps/observation/wrist_image": [encoded(f) for f in frames_of(number + 1)],
                "steps/observation/image": [encoded(f) for f in frames_of(number)],
                "steps/observation/depth_image": [encoded(f) for f in frames_of(9)],
                "steps/observation/state": joints_of(number),
                "steps/language_instruction": [b"lift the pen"] * LENGTH,
            } | extra(number)
            entries = (_field(1, k.encode()) + _field(2, _feature(v)) for k, v in values.items())
            record = _field(1, b"".join(_field(1, entry) for entry in entries))
            size = struct.pack("<Q", len(record))
            file.write(size + checksum(size) + record + checksum(record))
    for key, value in values.items():
        node = features
        for part in key.split("/"):
            node = node.setdefault("featuresDict", {"features": {}})["features"]
            node = node.setdefault(part, {})
            if part == "steps":
                node = node.setdefault("sequence", {"feature": {}})["feature"]
        node |= _described(key, value)
    (folder / "features.json").write_text(json.dumps(features))
    splits = [{"name": "train", "shardLengths": [str(count)]}]
    (folder / "dataset_info.json").write_text(json.dumps({"splits": splits}))
    return shard


def write_images(folder, frames, name="{}.png", first=7):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame).save(folder / name.format(number))
    return folder


def write_gif(path, frames, milliseconds=50):
    path.parent.mkdir(parents=True, exist_ok=True)
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=milliseconds)
    return path


def _each(write):
    return lambda root, count: [write(root, number) for number in range(count)]


# Each writes this many episodes into a folder. Episode n shows the numbers `expected(n)`.
WRITERS = {
    "robomimic": lambda root, count: write_robomimic(root / "can.hdf5", count),
    "aloha": _each(
        lambda root, n: write_aloha(root / f"lift_pen/episode_{n}.hdf5", frames_of(n), n % 2)
    ),
    "zarr 2": lambda root, count: write_zarr(root / "push.zarr", count, dtype=np.float32),
    "zarr 3": lambda root, count: write_zarr(root / "push", count, version=3),
    "zarr zip": lambda root, count: write_zarr(root / "push.zarr.zip", count),
    "rlds": lambda root, count: write_rlds(root / "1.0.0", count),
    "images": _each(lambda root, n: write_images(root / f"lift_pen_{n}", frames_of(n))),
    "gifs": _each(lambda root, n: write_gif(root / f"lift_pen_{n}.gif", frames_of(n))),
}
