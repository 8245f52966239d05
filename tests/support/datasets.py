"""Small datasets written on the spot, in each format that is read."""

import io
import json
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from multiprocessing import get_context

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

LEFT, RIGHT = "move the block to the left", "move the block to the right"


def numbered_frames(count, first=0):
    """Frames that show their own number, as eight bars."""
    bits = (np.arange(first, first + count)[:, None] >> np.arange(8)) & 1
    bars = np.repeat(bits * 255, 8, axis=1).astype(np.uint8)
    return np.broadcast_to(bars[:, None, :, None], (count, 32, 64, 3)).copy()


def numbers_on(frames):
    return ((frames[:, 16, 4::8, 0] > 127) << np.arange(8)).sum(axis=1).tolist()


def block_frames(positions, seed=0):
    """A bright block at each position from 0 (left) to 1 (right), on a faintly noisy table."""
    frames = np.random.default_rng(seed).integers(0, 24, (len(positions), 32, 32, 3), np.uint8)
    for frame, position in zip(frames, positions, strict=True):
        cover = np.clip(6.5 - np.abs(np.arange(32) - (6 + 19 * position)), 0, 1)
        frame[4:28] += (cover[None, :, None] * 230).astype(np.uint8)
    return frames


def write_video(
    path,
    frames,
    codec="libx264",
    options=None,
    milliseconds=None,
    rotation=0,
    index_first=False,
    *,
    pixel_format="yuv420p",
    mirrored=False,
):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={"movflags": "faststart"} if index_first else {}) as container:
        # x264's AVX-512 code encodes tiny frames differently each time, which would move splits.
        stream = container.add_stream(codec, rate=10, options=options or {"x264-params": "asm=0"})
        stream.height, stream.width = frames.shape[1:3]
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.pix_fmt = pixel_format
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = 100 * number if milliseconds is None else int(milliseconds[number])
            frame.time_base = Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_video_apart(*args, **kwargs):
    """Run by root, the AV1 encoder gives its caller real-time priority, which starves the rest."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(write_video, *args, **kwargs).result()


def write_lerobot(
    root, episodes, *, version="v2.1", cameras=("observation.images.top",), dtype="video"
):
    """An episode is a dict with `frames`, `task`, and any more columns of the data file."""
    extra = [key for key in episodes[0] if key not in ("frames", "task")]
    info = {
        "codebase_version": version,
        "fps": 10,
        "chunks_size": 1000,
        "total_episodes": len(episodes),
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/{episode_index:06d}.mp4",
        "features": {camera: {"dtype": dtype} for camera in cameras}
        | {key: {"dtype": "float32"} for key in extra},
    }
    listing = []
    for index, episode in enumerate(episodes):
        frames, at = episode["frames"], {"episode_chunk": 0, "episode_index": index}
        columns = {"episode_index": [index] * len(frames), "frame_index": range(len(frames))}
        columns |= {key: np.asarray(episode[key]).tolist() for key in extra}
        for camera in cameras:
            if dtype == "video":
                write_video(root / info["video_path"].format(video_key=camera, **at), frames)
            else:
                columns[camera] = [{"bytes": png(frame), "path": None} for frame in frames]
        data = root / info["data_path"].format(**at)
        data.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), data, row_group_size=70)
        listing.append({"episode_index": index, "tasks": [episode["task"]], "length": len(frames)})
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info))
    write_jsonl(root / "meta/episodes.jsonl", listing)
    return root


def write_packed_lerobot(root, lengths, per_file=2):
    """v3.0, with `per_file` episodes in each video. The frames are numbered right through."""
    info = {
        "codebase_version": "v3.0",
        "fps": 10,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/file-{file_index:03d}.mp4",
        "features": {"top": {"dtype": "video"}},
    }
    listing, starts = [], np.cumsum([0, *lengths])
    for index, length in enumerate(lengths):
        file, place = divmod(index, per_file)
        if not place:
            frames = numbered_frames(sum(lengths[index : index + per_file]), starts[index])
            write_video(root / info["video_path"].format(video_key="top", file_index=file), frames)
        start = sum(earlier / 10 for earlier in lengths[index - place : index])
        listing.append(
            {"episode_index": index, "tasks": [f"task {index}"], "length": length}
            | {"data/chunk_index": 0, "data/file_index": 0}
            | {"videos/top/chunk_index": 0, "videos/top/file_index": file}
            | {"videos/top/from_timestamp": start, "videos/top/to_timestamp": start + length / 10}
        )
    rows = pa.table({"episode_index": np.repeat(range(len(lengths)), lengths)})
    for folder, table in [("data", rows), ("meta/episodes", pa.Table.from_pylist(listing))]:
        (root / folder / "chunk-000").mkdir(parents=True)
        pq.write_table(table, root / folder / "chunk-000/file-000.parquet")
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def change_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return root


def change_column(path, name, values):
    pq.write_table(pa.table(pq.read_table(path).to_pydict() | {name: values}), path)


def write_blocks(root, count=16, length=10, seed=0):
    """Two tasks in one scene. A frame means opposite things under the two instructions."""
    episodes = []
    for index in range(count):
        task = [LEFT, RIGHT][index % 2]
        progress = np.linspace(0, 1, length)
        positions = 0.5 + progress * (0.5 if task == RIGHT else -0.5)
        frames = block_frames(positions, seed * 1000 + index)
        episodes.append({"frames": frames, "task": task, "progress": progress})
    return write_lerobot(root, episodes)


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def png(frame):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "png")
    return buffer.getvalue()


def damage_midway(path):
    """Spoil the last packet of a video, and leave its index and first frame whole."""
    with av.open(path) as container:
        start, size = [(p.pos, p.size) for p in container.demux(video=0) if p.size][-1]
    contents = bytearray(path.read_bytes())
    contents[start : start + size] = b"\xff" * size
    path.write_bytes(contents)


def graded_blocks(count, seed=0):
    """(frames, task, joints, labels). Only pictures show success, and only joints the source."""
    for index in range(count):
        random = np.random.default_rng([seed, index])
        task, success, teleop = [LEFT, RIGHT][index % 2], index % 4 < 2, index % 8 < 4
        positions = np.linspace(0.5, float((task == RIGHT) == success), 12)
        joints = random.normal(0, 0.05 if teleop else 0.002, (12, 3))
        labels = {"success": success, "source": "teleop" if teleop else "policy"}
        labels["score"] = 2 + 5 * success + 2 * (not teleop)
        yield block_frames(positions, seed * 1000 + index), task, joints, labels


def write_graded_blocks(root, count=32, seed=0):
    """Every fifth episode lacks one of its labels."""
    made, rows = [], []
    for index, (frames, task, joints, labels) in enumerate(graded_blocks(count, seed)):
        made.append({"frames": frames, "task": task, "observation.state": joints})
        blank = {list(labels)[index % 3]: None} if index % 5 == 0 else {}
        rows.append({"episode": index, "robot": "big" if index < 4 else "small"} | labels | blank)
    write_jsonl(write_lerobot(root, made) / "labels.jsonl", rows)
    (root / "wordings.csv").write_text(f"instruction,wording\n{LEFT},left\n{RIGHT},right\n")
    return root
