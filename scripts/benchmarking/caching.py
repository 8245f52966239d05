"""PRM training after its first epoch, with the feature cache and with none."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarking.bench import Bench, Line, script, step_seconds, with_caches
from densejudge.data_prep.readers import read_episodes
from densejudge.data_prep.tables.rows import write_table
from densejudge.models.backbone.feature_cache import FeatureCache
from densejudge.train.runs.supervised import SupervisedTrainer

# The CPU recipe in small: as many epochs and frames of each episode, and a step for an epoch.
EPOCHS, EPISODES, IMAGES = 11, 3, 36


def measure(bench: Bench) -> Iterator[Line]:
    shortened = bench.backbone.model_copy(update={"vision_layers": 6, "language_layers": 4})
    yield _compare("the CPU recipe's layers", replace(bench, backbone=shortened))
    yield _compare("the layers asked for", bench)


def _compare(layers: str, bench: Bench) -> Line:
    epochs = 2 if bench.quick else EPOCHS
    cached, losses = _train(bench, epochs, bench.empty_cache)
    plain, plain_losses = _train(bench, epochs, lambda: FeatureCache(memory_bytes=0))
    apart = max(abs(a - b) for a, b in zip(losses, plain_losses, strict=True))
    return Line(
        f"Training with no cache, {layers}",
        plain / cached,
        "≥ 3",
        f"{plain:.1f} s against {cached:.1f} s for epochs 2 to {epochs}; the losses differ by at "
        f"most {apart:.1g}",
    )


def _train(
    bench: Bench, epochs: int, new_cache: Callable[[], FeatureCache]
) -> tuple[float, list[float]]:
    losses, compute_loss = [], SupervisedTrainer.compute_loss

    def recorded(*args: Any, **kwargs: Any) -> Any:
        loss = compute_loss(*args, **kwargs)
        losses.append(loss.item())
        return loss

    flags = bench.flags(
        config="smolvlm2_cpu",
        labels=_training_on_a_few(bench),
        max_train_images=IMAGES,
        per_device_train_batch_size=EPISODES,
    )
    with (
        with_caches(new_cache),
        patch.object(SupervisedTrainer, "compute_loss", recorded),
    ):
        return sum(step_seconds(script("prm", flags), epochs - 1)), losses


def _training_on_a_few(bench: Bench) -> Path:
    """A label table that leaves only a success of each of a few tasks to train on."""
    episodes, path = read_episodes(bench.data), bench.new_folder() / "labels.csv"
    few = list({e.task: e for e in episodes if e.labels.success}.values())[:EPISODES]
    rows = [
        {
            "episode": e.id,
            "success": e.labels.success,
            "split": "train" if e in few else "validation",
        }
        for e in episodes
    ]
    write_table(path, rows)
    return path
