"""Simulate robot episodes whose true progress, success and quality are known.

Two simulated operators and three cloned policies try four tabletop tasks on the same scenes. The
result is a LeRobot v3.0 folder with labels.csv and wordings.csv. It needs the `sim` extra.

    densejudge data simulate --output_dir simulated --episodes 120 --seed 1
"""

import argparse
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path

from rich.progress import track

from densejudge.command import console, new_parser, run
from densejudge.data_prep.simulation.lerobot_writer import Recording, write_csv, write_dataset
from densejudge.data_prep.simulation.tasks import LARGEST_SEED, SCENES_PER_SEED
from densejudge.data_prep.simulation.wordings import wording_rows
from densejudge.data_prep.simulation.workers import start_workers
from densejudge.errors import UserError
from densejudge.folders import require_empty
from densejudge.staging import staged


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    require_empty(args.output_dir)

    with start_workers(args.workers) as pool:
        record_suite = record_lookalike if args.suite == "lookalike" else record_tabletop
        recordings = list(track(record_suite(pool, args), "Recording", total=args.episodes))

    with staged(args.output_dir, last="meta") as scratch:
        if args.suite == "tabletop":
            write_csv(wording_rows(), scratch / "wordings.csv")
        write_dataset(scratch, recordings)
    from densejudge.data_prep.simulation.summary import summary_table  # sklearn is slow to import

    console.print(summary_table(args.output_dir))
    console.print(f"Wrote {len(recordings)} simulated episodes to {args.output_dir}.")


def record_tabletop(pool: Executor, args: argparse.Namespace) -> Iterator[Recording]:
    # Imported late, so that a missing MuJoCo is a one-line error.
    from densejudge.data_prep.simulation.operators import OPERATORS
    from densejudge.data_prep.simulation.policies import POLICY_CONFIGS, train_policy
    from densejudge.data_prep.simulation.recording import plan_trials, record

    console.print(f"Cloning {len(POLICY_CONFIGS)} policies from the scripted expert.")
    policies = pool.map(train_policy, POLICY_CONFIGS)
    return pool.map(record, plan_trials([*OPERATORS, *policies], args.episodes, args.seed))


def record_lookalike(pool: Executor, args: argparse.Namespace) -> Iterator[Recording]:
    from densejudge.data_prep.simulation.lookalike.recording import plan_trials, record

    return pool.map(record, plan_trials(args.episodes, args.seed))


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = new_parser(__doc__)
    parser.add_argument("--output_dir", type=Path, required=True, help="a new or empty folder")
    parser.add_argument(
        "--suite",
        choices=("tabletop", "lookalike"),
        default="tabletop",
        help="default tabletop; lookalike has three tasks of repetitions, for a judge with memory",
    )
    parser.add_argument(
        "--episodes",
        type=int,
        default=240,
        help="default 240; a multiple of 20 (lookalike: 9) gives every actor every task equally",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        help="default 0, the bundled sample's; two seeds have no scene in common",
    )
    parser.add_argument(
        "--workers", type=int, default=1, help="processes, default 1; the result is the same"
    )
    args = parser.parse_args(argv)
    limits = {"episodes": (1, SCENES_PER_SEED), "seed": (0, LARGEST_SEED), "workers": (1, 256)}
    for flag, (lowest, highest) in limits.items():
        if not lowest <= (value := getattr(args, flag)) <= highest:
            raise UserError(f"--{flag} is {value}, but it runs from {lowest} to {highest}.")
    return args


if __name__ == "__main__":
    run(main)
