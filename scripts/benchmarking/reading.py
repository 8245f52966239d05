"""Opening many episodes, and the memory that checking, training on and auditing 4K video take."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarking.bench import Bench, Line, in_new_process, peak_gigabytes
from densejudge.data_prep.readers import read_episodes

EPISODES, EPISODES_IN_A_FILE, FRAMES, FPS = 10_000, 100, 100, 10
SIZE_4K, FRAMES_4K = (3840, 2160), 130

# A process from `in_new_process` imports the whole benchmark, whose memory is not the command's.
_COMMAND = """
import importlib, re, sys, time
importlib.import_module(sys.argv[1]).main(sys.argv[2:])
status = open("/proc/self/status").read()
print(time.process_time(), int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) * 1024 / 1e9)
"""


def measure(bench: Bench) -> Iterator[Line]:
    yield from measure_opening(bench)
    yield from measure_4k(bench)


def measure_opening(bench: Bench) -> Iterator[Line]:
    episodes, in_a_file = (4, 2) if bench.quick else (EPISODES, EPISODES_IN_A_FILE)
    root = write_lerobot(bench.new_folder(), episodes, in_a_file)
    wall, processor, gigabytes = in_new_process(_open, root, episodes, cache=bench.new_folder())
    what = f"opening {episodes:,} episodes"
    yield Line(f"{what}: seconds", wall, "", f"{processor:.1f} s of processor time")
    yield Line(f"{what}: GB", gigabytes, "", "beyond what the imports take")


def measure_4k(bench: Bench) -> Iterator[Line]:
    """With one layer of each stack, so that the model's memory hides none of ours."""
    size, frames = ((64, 36), 4) if bench.quick else (SIZE_4K, FRAMES_4K)
    data, judge = bench.new_folder(), bench.new_folder()
    _write_video(data / "0.mp4", size, frames)
    for number in (1, 2):  # small ones, so that there are enough to split
        _write_video(data / f"{number}.mp4", (64, 36), 4 + number)
    parts = enumerate(["train", "validation", "test"])
    rows = [f"{number},move the bar,yes,{part}" for number, part in parts]
    (data / "labels.csv").write_text("\n".join(["episode,instruction,success,split", *rows]))
    training = bench.flags(
        config="smolvlm2_cpu",
        vision_layers=1,
        language_layers=1,
        comparison_model=None,
        data=data,
        output_dir=judge,
        max_steps=2,
    )
    commands = {
        "checked": ("data_prep.check", [data, "--decode", "--output_dir", bench.new_folder()]),
        "trained on": ("train.prm", training),
        "audited": (
            "eval.audit",
            [
                *(data, "--judge", judge, "--rate", FPS, "--held_out", "false"),
                *("--output_dir", bench.new_folder()),
            ],
        ),
    }
    for work, (module, words) in commands.items():
        costs = _run(module, list(map(str, words)), cache=bench.new_folder())
        detail = f"{costs[0]:.1f} s, {costs[1]:.1f} s of processor time"
        yield Line(f"a {size[0]}×{size[1]} video {work}: GB", costs[2], "≤ 1.5", detail)


def _open(root: Path, expected: int) -> tuple[float, float, float]:
    """Seconds, seconds of processor time, and the gigabytes that were added to the peak."""
    wall, processor, gigabytes = time.perf_counter(), time.process_time(), peak_gigabytes()
    if (count := len(read_episodes(root))) != expected:
        raise RuntimeError(f"{count} of {expected} episodes were read")
    return time.perf_counter() - wall, time.process_time() - processor, peak_gigabytes() - gigabytes


def _run(module: str, words: list[str], cache: Path) -> tuple[float, float, float]:
    """A command's seconds, seconds of processor time and peak gigabytes, with its imports."""
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", _COMMAND, f"densejudge.{module}", *words],
        env=os.environ | {"DENSEJUDGE_CACHE": str(cache)},
    )
    processor, gigabytes = map(float, output.split()[-2:])
    return time.perf_counter() - start, processor, gigabytes


def write_lerobot(root: Path, episodes: int, in_a_file: int) -> Path:
    """A v3.0 dataset with one small camera. Its videos are copies, which are quick to make."""
    info = {
        "codebase_version": "v3.0",
        "fps": FPS,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/file-{file_index:03d}.mp4",
        "features": {"top": {"dtype": "video"}, "observation.state": {"dtype": "float32"}},
    }
    for folder in ("videos/top", "data/chunk-000", "meta/episodes/chunk-000"):
        (root / folder).mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    first = root / "videos/top/file-000.mp4"
    _write_video(first, (64, 48), in_a_file * FRAMES)
    for file in range(1, episodes // in_a_file):
        shutil.copyfile(first, first.with_name(f"file-{file:03d}.mp4"))
    index = np.arange(episodes)
    start = index % in_a_file * FRAMES / FPS
    joints = np.random.default_rng(0).random(episodes * FRAMES * 6, np.float32)
    tables = {
        "meta/tasks.parquet": {"task_index": [0], "task": ["move the bar"]},
        "meta/episodes/chunk-000/file-000.parquet": {
            "episode_index": index,
            "length": np.full(episodes, FRAMES),
            "videos/top/file_index": index // in_a_file,
            "videos/top/from_timestamp": start,
            "videos/top/to_timestamp": start + FRAMES / FPS,
        },
        "data/chunk-000/file-000.parquet": {
            "episode_index": index.repeat(FRAMES),
            "frame_index": np.tile(np.arange(FRAMES), episodes),
            "task_index": np.zeros(episodes * FRAMES, int),
            "observation.state": pa.FixedSizeListArray.from_arrays(pa.array(joints), 6),
        },
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), root / name)
    return root


def _write_video(path: Path, size: tuple[int, int], frames: int) -> None:
    """A bar that moves down a grey picture."""
    width, height = size
    with av.open(path, "w") as file:
        options = {"preset": "ultrafast", "g": "10"}
        stream = file.add_stream("libx264", FPS, options, width=width, height=height)
        for at in range(frames):
            planes = np.full((height * 3 // 2, width), 128, np.uint8)
            planes[height * at // frames :][: height // 8] = 230
            file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        file.mux(stream.encode())
