"""Does curating a dataset with a judge give a better policy? Find out in the simulator.

The judge curates simulated episodes with their outcomes hidden. A small network that reads the
state is then cloned from each choice of episodes, and tried in new scenes.

    densejudge data simulate --output_dir new --episodes 120 --seed 3
    python examples/curate_then_clone.py new --judge runs/prm --output_dir runs/cloning
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy import stats
from sklearn.neural_network import MLPRegressor

from densejudge import Episode, UserError, read_episodes
from densejudge.command import console, new_parser, run
from densejudge.data_prep.simulation.expert import CLOSE, OPEN
from densejudge.data_prep.simulation.policies import (
    FIRST_DEMONSTRATION_SEED,
    Step,
    fit_network,
    state_features,
)
from densejudge.data_prep.simulation.rollout import Slip
from densejudge.data_prep.simulation.tasks import STEP_CAP, TASKS, distance_to_success
from densejudge.data_prep.simulation.world import shared_world
from densejudge.data_prep.tables.rows import write_table
from densejudge.eval import curate

TASK_BY_NAME = {task.name: task for task in TASKS}
EVERYTHING = "all episodes"


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path, help="A folder from `densejudge data simulate`.")
    parser.add_argument("--judge", required=True, help="A PRM that has not seen these episodes.")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5, help="Policies for each choice: 5.")
    parser.add_argument("--epochs", type=int, default=40, help="By default 40.")
    parser.add_argument("--scenes", type=int, default=100, help="To try each policy in: 100.")
    args = parser.parse_args(argv)
    if args.seeds < 2 or min(args.epochs, args.scenes) < 1:
        raise UserError("give at least 2 --seeds, 1 epoch and 1 scene.")

    episodes = read_episodes(args.data)
    if any(e.task not in TASK_BY_NAME or e.labels.seed is None for e in episodes):
        raise UserError(f"{args.data}: this needs episodes from `densejudge data simulate`.")
    successes = {episode.id for episode in episodes if episode.labels.success}
    kept = curate_without_outcomes(args.data, episodes, args.judge, args.output_dir)
    if not kept:
        raise UserError(f"{args.judge} keeps no episode, so there is nothing to clone.")
    console.print(
        f"\nThe judge keeps {len(kept & successes)} of {len(successes)} successes, and "
        f"{len(kept - successes)} of {len(episodes) - len(successes)} failures."
    )

    steps = {episode.id: replay(args.data, episode) for episode in episodes}
    rates: dict[str, list[float]] = {}
    for seed in range(args.seeds):
        choices = {
            EVERYTHING: set(steps),
            "as many at random": np.random.default_rng(seed).choice([*steps], len(kept), False),
            "curated by the judge": kept,
            "curated by the truth": successes,
        }
        for name, chosen in choices.items():
            data = [step for id in sorted(chosen) for step in steps[id]]
            network = fit_network(data, args.epochs, seed)
            rates.setdefault(name, []).append(success_rate(network, args.scenes))

    console.print(f"Success in {args.scenes} new scenes, with 95% intervals over the seeds:")
    for name, by_seed in rates.items():
        gain = np.subtract(by_seed, rates[EVERYTHING])
        against = "" if name == EVERYTHING else f", a gain of {mean_with_interval(gain)}"
        console.print(f"  {name}: {mean_with_interval(by_seed)}{against}")


def curate_without_outcomes(
    data: Path, episodes: Sequence[Episode], judge: str, output_dir: Path
) -> set[str]:
    """The ids of the episodes that `densejudge eval curate` keeps."""
    output_dir.mkdir(parents=True, exist_ok=True)
    table = output_dir / "no_outcomes.csv"
    write_table(table, [{"episode": episode.id, "task": episode.task} for episode in episodes])
    reading = ["--labels", str(table), "--outcomes", "unknown"]
    curate.main([str(data), "--judge", judge, "--output_dir", str(output_dir), *reading])
    return set(map(str, json.loads((output_dir / curate.EPISODES_FILE).read_text())))


def replay(data: Path, episode: Episode) -> list[Step]:
    """The recordings hold no object positions, so their actions are played again to get them."""
    task, seed = TASK_BY_NAME[episode.task], int(episode.labels.seed)
    rows = pq.read_table(data / "data", filters=[("episode_index", "=", int(episode.id))])
    world = shared_world(task.scene, with_carton=True)
    world.reset(seed)
    slip, steps = Slip(task, seed, world), []
    for action in np.array(rows["action"].to_pylist()):
        state = world.state(task)
        steps.append((state_features(task, state), action))
        world.step(slip.apply(state, action))
    if (distance_to_success(task, state) <= 0) != episode.labels.success:
        console.print(f"Note: episode {episode.id} ends differently when it is played again.")
    return steps


def success_rate(network: MLPRegressor, scenes: int) -> float:
    """The share of new scenes in which the task is done when time runs out."""
    done = 0
    for scene in range(scenes):
        task = TASKS[scene % len(TASKS)]
        world = shared_world(task.scene, with_carton=True)
        world.reset(FIRST_DEMONSTRATION_SEED - 1 - scene)  # a seed that no recording has
        for _ in range(STEP_CAP):
            *velocity, grip = network.predict(state_features(task, world.state(task))[None])[0]
            world.step(np.array([*np.clip(velocity, -1, 1), CLOSE if grip > 0 else OPEN]))
        done += distance_to_success(task, world.state(task)) <= 0
    return done / scenes


def mean_with_interval(values: Sequence[float]) -> str:
    mean, half = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{mean:.1%} [{mean - half:.1%}, {mean + half:.1%}]"


if __name__ == "__main__":
    run(main)
