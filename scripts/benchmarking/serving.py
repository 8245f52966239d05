"""A frame that a server judges against a local one, and many clients against one."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import numpy as np

from benchmarking.bench import Bench, Line, load_with_empty_caches, now, quietly
from densejudge import Judge, load_judge, read_episodes
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.train import prm

CLIENTS = 8


def measure(bench: Bench) -> Iterator[Line]:
    count, rounds = (2, 1) if bench.quick else (6, 3)
    folder = bench.new_folder()
    small = {"max_steps": 1, "max_scored_episodes": 1, "scored_frames": 2, "max_train_images": 200}
    with quietly():
        prm.main(
            bench.flags(config="smolvlm2_cpu", comparison_model=None, output_dir=folder, **small)
        )
    local, episodes = load_with_empty_caches(folder, bench), iter(read_episodes(bench.data))

    def new_rollouts() -> list[tuple[str, Sequence[Pixels]]]:
        chosen = [next(episodes) for _ in range(CLIENTS)]
        return [(e.instruction, e.frames(range(5, 5 + 4 * count, 4))) for e in chosen]

    def watch(judge: Judge, rollouts: Sequence[tuple], clients: int) -> tuple[float, np.ndarray]:
        """The seconds for each frame, and the progress of all."""

        def follow(instruction: str, frames: Sequence[Pixels]) -> list[float]:
            return [moment.progress for moment in map(judge.watch(instruction).step, frames)]

        start = now()
        with ThreadPoolExecutor(clients) as pool:
            curves = np.array(list(pool.map(follow, *zip(*rollouts, strict=True))))
        return (now() - start) / curves.size, curves

    # Two servers, so that each side meets every image for the first time.
    with ExitStack() as servers:
        for_one = servers.enter_context(_server(folder, bench))
        for_many = for_one if bench.quick else servers.enter_context(_server(folder, bench))
        sides = [(local, 1), (for_one, 1), (for_many, CLIENTS)]
        times, difference = [], 0.0
        for _ in range(rounds + 1):  # the first round chooses kernels
            rollouts = new_rollouts()
            taken, curves = zip(*(watch(judge, rollouts, n) for judge, n in sides), strict=True)
            times.append(taken)
            difference = max(difference, np.ptp(curves, axis=0).max())
    in_process, one, many = map(median, zip(*times[1:], strict=True))
    yield Line(
        "A served frame, over a local one",
        one / in_process,
        "≤ 1.15",
        f"{one:.3f} s against {in_process:.3f} s",
    )
    yield Line(
        f"The throughput of {CLIENTS} clients, over that of one",
        one / many,
        "≥ 1",
        f"{many:.3f} s a frame; all answers are within {difference:.0e} of the local ones",
    )


@contextmanager
def _server(folder: Path, bench: Bench) -> Iterator[Judge]:
    command = [sys.executable, "-u", "-m", "densejudge.eval.serve", str(folder), "--port", "0"]
    environment = os.environ | {"DENSEJUDGE_CACHE": str(bench.new_folder())}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield load_judge(next(line for line in server.stdout if "http://" in line).split()[-1])
        finally:
            server.terminate()
