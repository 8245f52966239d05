"""Print a dry run."""

from collections import Counter
from collections.abc import Sequence
from math import ceil
from typing import Any

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.checkpoint import trained_weights
from densejudge.models.readout import JudgeModel
from densejudge.train.estimating.costs import Costs
from densejudge.train.estimating.machine import SHARE_OF_PEAK, Machine
from densejudge.train.estimating.workloads import Fitting, Stage, Training
from densejudge.train.runs.data import RunData
from densejudge.train.runs.recipe import Recipe

_PARTS = {
    "backbone.language": "language model",
    "backbone.tower": "vision tower",
    "comparison": "comparison",
}


def print_dry_run(
    model: JudgeModel, data: RunData, recipe: Recipe[Any], stages: Sequence[Stage]
) -> None:
    console.print("\nDry run: nothing is trained or written, and no backbone weights are fetched.")
    console.print(f"\nData: {data.name}, with {len(data.skipped)} episodes skipped")
    for part in ("train", "validation", "test"):
        console.print(f"  {part:<12}{_describe_episodes(getattr(data.split, part))}")
    console.print(f"\nTrainable weights: {_describe_weights(model)}")

    machine = Machine(model.pretrained.runtime, recipe.gpus)
    costs, total = Costs(model, machine), 0.0
    for stage in stages:
        total += (seconds := max(costs.model_seconds(stage), costs.loading_seconds(stage)))
        if isinstance(stage, Training):
            console.print(f"\n{stage.name}: {stage.plan.describe()}")
            console.print(f"  Peak memory {_describe_memory(costs, stage)}")
            console.print(
                f"  Time        about {_duration(seconds)}, or {seconds / stage.plan.steps:.3g} s "
                f"a step.{_describe_waiting(costs, stage)}"
            )
        elif isinstance(stage, Fitting):
            console.print(f"\n{stage.name}: about {_duration(seconds)} for {stage.steps:,} steps")
        else:
            count = sum(len(prompt.branches) * count for prompt, count in stage.prompts)
            console.print(f"{stage.name}: about {_duration(seconds)} for {count:,.0f} judgements")
    console.print(f"\nIn all: about {_duration(total)} on {machine.name}, if no stage stops early.")
    if machine.gpus:
        console.print(
            f"That takes each GPU to reach {SHARE_OF_PEAK:.0%} of its nominal rate, which is a "
            "guess, and its node to decode as fast as this machine."
        )
    if getattr(recipe.settings, "few_shot_baseline", False):
        console.print("The few-shot baseline is not estimated, and adds some minutes at the end.")
    if getattr(recipe.settings, "route_instructions", False):
        console.print("The text models that route instructions add about 3.5 GB to the memory.")
    if getattr(recipe.settings, "use_vllm", False):
        console.print("vLLM's own memory and speed are not estimated.")


def _describe_memory(costs: Costs, stage: Training) -> str:
    machine, zero_stage = costs.machine, costs.machine.runtime.zero_stage or 0
    memory = costs.peak_bytes(stage, zero_stage)
    peak, available = sum(memory.values()), machine.memory_bytes
    listed = ", ".join(f"{name} {size / 1e9:.1f}" for name, size in memory.items())
    text = f"about {peak / 1e9:.1f} GB of the {available / 1e9:.0f} GB there is ({listed})"
    if peak <= available:
        return text
    for higher in (2, 3) if machine.processes > 1 else ():
        if (
            higher > zero_stage
            and (size := sum(costs.peak_bytes(stage, higher).values())) <= available
        ):
            return f"{text}. It fits only with zero{higher}.yaml, in about {size / 1e9:.1f} GB."
    return f"{text}. It will not fit."


def _describe_waiting(costs: Costs, stage: Training) -> str:
    times = costs.loading_seconds(stage) / costs.model_seconds(stage)
    if times <= 1:
        return ""
    if stage.generates:  # its one thread decodes a step ahead
        return " The model waits for frames."
    workers = ceil(times * max(1, stage.arguments.dataloader_num_workers))
    return f" The model waits for frames, unless you give --dataloader_num_workers {workers}."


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
