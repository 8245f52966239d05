"""Print a dry run."""

from collections import Counter
from collections.abc import Sequence

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.checkpoint import trained_weights
from densejudge.models.hardware import memory_bytes
from densejudge.models.readout import JudgeModel
from densejudge.train.estimating.costs import estimate
from densejudge.train.estimating.workloads import Workload
from densejudge.train.runs.data import RunData

_PARTS = {
    "backbone.language": "language model",
    "backbone.tower": "vision tower",
    "comparison": "comparison",
}


def print_dry_run(model: JudgeModel, data: RunData, workloads: Sequence[Workload]) -> None:
    console.print("\nDry run: nothing is trained or written, and no backbone weights are fetched.")
    console.print(f"\nData: {data.name}, with {len(data.skipped)} episodes skipped")
    for part in ("train", "validation", "test"):
        console.print(f"  {part:<12}{_describe_episodes(getattr(data.split, part))}")
    console.print(f"\nTrainable weights: {_describe_weights(model)}")

    device = model.pretrained.device
    for workload in workloads:
        memory, seconds = estimate(model, workload)
        peak, available = sum(memory.values()), memory_bytes(device)
        listed = ", ".join(f"{name} {size / 1e9:.1f}" for name, size in memory.items())
        console.print(f"\n{workload.name}: {workload.steps:,} steps on {device}")
        console.print(
            f"  Peak memory about {peak / 1e9:.1f} GB of the {available / 1e9:.0f} GB there is "
            f"({listed})" + (". It will not fit." if peak > available else "")
        )
        console.print(
            f"  Time        about {_duration(seconds)}, or {seconds / workload.steps:.3g} s a "
            "step. Validation, scorecards, and fitting a connector or a memory come on top."
        )


def _describe_episodes(episodes: Sequence[Episode]) -> str:
    outcomes = Counter(episode.labels.success for episode in episodes)
    return (
        f"{len(episodes):,} episodes, {sum(map(len, episodes)):,} frames, "
        f"{len({episode.task for episode in episodes}):,} tasks; {outcomes[True]:,} successes, "
        f"{outcomes[False]:,} failures, {outcomes[None]:,} with no outcome"
    )


def _describe_weights(model: JudgeModel) -> str:
    counts: Counter[str] = Counter()
    for name, weight in trained_weights(model).items():
        part = next((part for prefix, part in _PARTS.items() if name.startswith(prefix)), "heads")
        counts[part] += weight.numel()
    everything = {*model.parameters(), *model.pretrained.model.parameters()}
    listed = ", ".join(f"{part} {count:,}" for part, count in counts.items())
    return f"{counts.total():,} of {sum(weight.numel() for weight in everything):,} ({listed})"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
