"""Training and auditing with ten times the episodes, and with ten times their length."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import av
import numpy as np

from benchmarking.bench import Bench, Line, in_new_process, peak_gigabytes, quietly, seconds

EPISODES, FRAMES, FPS, SIDE = 8, 50, 10, 256


def measure(bench: Bench) -> Iterator[Line]:
    episodes, frames, factor = (4, 3, 2) if bench.quick else (EPISODES, FRAMES, 10)
    usual = _costs(bench, episodes, frames)
    larger = {"episodes": (factor * episodes, frames), "length": (episodes, factor * frames)}
    for name, size in larger.items():
        for work, costs in _costs(bench, *size).items():
            kinds = zip(("time", "memory"), ("s", "GB"), ("≤ 11", "≤ 1.3"), strict=True)
            for (kind, unit, goal), more, less in zip(kinds, costs, usual[work], strict=True):
                detail = f"{more:.2f} {unit} against {less:.2f} {unit}"
                yield Line(f"{factor}× the {name}: {work}, {kind}", more / less, goal, detail)


def _costs(bench: Bench, episodes: int, frames: int) -> dict[str, tuple[float, float]]:
    """With one layer of each stack, so that the model's cost hides none of ours."""
    data, judge = write_videos(bench.new_folder(), episodes, frames), bench.new_folder()
    training = bench.flags(
        config="smolvlm2_cpu",
        vision_layers=1,
        language_layers=1,
        data=data,
        output_dir=judge,
        num_train_epochs=1,
        max_train_images=None,
        max_scored_episodes=None,
    )
    audit = [data, "--judge", judge, "--rate", FPS, "--output_dir", bench.new_folder()]
    audit += ["--held_out", "false"]
    commands = {"an epoch": ("train.prm", training), "every frame audited": ("eval.audit", audit)}
    return {
        work: in_new_process(_cost, module, list(map(str, words)), cache=bench.new_folder())
        for work, (module, words) in commands.items()
    }


def _cost(module: str, words: list[str]) -> tuple[float, float]:
    """Seconds, and the most gigabytes that this process has held."""
    import_module("densejudge.models.loading")  # the audit would import it on the clock
    main = import_module(f"densejudge.{module}").main
    with quietly():
        taken = seconds(lambda: main(words))
    return taken, peak_gigabytes()


def write_videos(folder: Path, episodes: int, frames: int) -> Path:
    """A drifting pattern, in which no two frames are alike."""
    for number in range(episodes):
        blocks = np.random.default_rng(number).integers(0, 256, (16, 16, 3), np.uint8)
        pattern = blocks.repeat(SIDE // 16, 0).repeat(SIDE // 16, 1)
        with av.open(folder / f"{number}.mp4", "w") as file:
            stream = file.add_stream("libx264", FPS, width=SIDE, height=SIDE)
            for at in range(frames):
                pixels = np.roll(pattern, (at, 7 * (at // SIDE)), (0, 1))
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            file.mux(stream.encode())
    rows = [f"{number},move the pattern,yes,{1 + number % 10}" for number in range(episodes)]
    (folder / "labels.csv").write_text("\n".join(["episode,instruction,success,score", *rows]))
    return folder
