"""Run by LeRobot's own Python, with the client installed: DATASET EPISODES_JSON URL."""

import json
import sys
from pathlib import Path

import numpy as np

from densejudge import load_judge

root, listing, url = sys.argv[1:]
judge = load_judge(url)
assert "torch" not in sys.modules


def write_subtasks(root, fps):
    from lerobot.annotations.steerable_pipeline import executor, reader, staging, writer

    subtasks = [
        {"role": "assistant", "style": "subtask", "content": name, "timestamp": frame / fps}
        for frame, name in [(0, "reach"), (12, "grasp"), (25, "place")]
    ]
    staging.EpisodeStaging(root.parent / "staged", 1).write("plan", subtasks)
    records = list(reader.iter_episodes(root))
    writer.LanguageColumnsWriter().write_all(records, root.parent / "staged", root)
    executor.Executor._ensure_annotation_metadata_in_info(root)


def main():
    import draccus
    import torch
    from lerobot.configs.default import DatasetConfig
    from lerobot.datasets import LeRobotDataset
    from lerobot.rewards import RABCWeights
    from lerobot.rewards.scoring import FrameSignals, SignalDescriptor, score_dataset

    class Clock:
        name, provenance = "clock", {}
        descriptors = {"clock.progress": SignalDescriptor("Time", True, (0, 1))}

        def score_episode(self, dataset, episode_index):
            length = dataset.meta.episodes[episode_index]["length"]
            return FrameSignals(np.arange(length), {"clock.progress": np.linspace(0, 1, length)})

    flags = ["--repo_id=lab/stamped", f"--episodes={Path(listing).read_text()}"]
    config = draccus.parse(DatasetConfig, args=flags)
    whole = LeRobotDataset(config.repo_id, root, video_backend="pyav")
    kept = LeRobotDataset(config.repo_id, root, config.episodes, video_backend="pyav")
    weighter = RABCWeights(whole, "densejudge", "densejudge.progress", chunk_size=5)
    weights, _ = weighter.compute_batch_weights({"index": torch.arange(len(whole))})
    score_dataset(whole, Clock())

    live, camera = judge.watch("Count."), whole.meta.camera_keys[0]
    frames = [(255 * whole[at][camera]).round().byte().permute(1, 2, 0).numpy() for at in (0, 20)]
    write_subtasks(Path(root), whole.fps)
    return {
        "kept_frames": len(kept),
        "progress": [weighter.progress_lookup[at] for at in range(len(whole))],
        "weights_are_finite": bool(weights.isfinite().all()),
        "watched": [live.step(frame).progress for frame in frames],
    }


print(json.dumps(main()))
