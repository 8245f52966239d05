"""What a new frame costs a PRM with memory, early and late in a rollout, against one without."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarking.bench import Bench, Line, load_with_empty_caches, quietly, seconds
from densejudge import read_episodes
from densejudge.train import prm


def measure(bench: Bench) -> Iterator[Line]:
    count, places = (1, (2, 5)) if bench.quick else (30, (10, 1000))
    folder = bench.new_folder()
    small = {"max_steps": 1, "max_scored_episodes": 1, "scored_frames": 2, "max_train_images": 200}
    small |= {"memory_steps": 1, "memory_frames": 1}
    with quietly():
        prm.main(bench.flags(config="memory_cpu", output_dir=folder, **small))
    judges = [load_with_empty_caches(path, bench) for path in (folder, folder / "checkpoint-1")]
    episodes = read_episodes(bench.data)

    # At this rate every frame is remembered, which is the most work.
    watchers, watched = [judge.watch(episodes[0].instruction, fps=1) for judge in judges], 0
    for place, episode in zip(places, episodes, strict=False):
        first, *frames = episode.frames(range(count + 1))
        with quietly():
            for _ in range(place - 1 - watched):
                for live in watchers:
                    live.step(first)
            times = [[seconds(partial(live.step, frame)) for live in watchers] for frame in frames]
        watched = place - 1 + count
        with_memory, without = map(median, zip(*times, strict=True))
        yield Line(
            f"Frame {place:,} with memory, over one without",
            with_memory / without,
            "≤ 1.1",
            f"{with_memory:.3f} s against {without:.3f} s",
        )
