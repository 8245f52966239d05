"""Measure verdicts on real failures, over ten fixed splits of a dataset by policy.

Half of the policies give the examples, and the others are the test. With no --judge, a few-shot
judge is fitted to each kind of example. An episode with no verdict counts as failed.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from densejudge import Episode, Judge, load_judge, read_episodes
from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.eval.figures.metrics import auc, best_auc
from densejudge.eval.fitting.few_shot import FewShotFitter, load_parent
from densejudge.eval.fitting.tasks import without_outcome
from densejudge.models.hardware import use_cpu_threads

SPLITS = 10
SUCCESSES = 12  # of each task

Figures = dict[tuple[str, str], list[tuple[float, float, float]]]  # by method and task


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--task", help="Only the episodes whose task has this text.")
    parser.add_argument("--by_episode", action="store_true", help="Split episodes, not policies.")
    parser.add_argument("--judge", nargs="+", help="Judges that were trained on the first split.")
    parser.add_argument("--lists", type=Path, help="Only write the first split, for --episodes.")
    add_threads_flag(parser)
    args = parser.parse_args(argv)
    use_cpu_threads(args.threads)
    episodes = [e for e in read_episodes(args.data) if (args.task or "") in e.task]
    split = _split_by_episode if args.by_episode else _split_by_policy

    figures: Figures = defaultdict(list)
    if args.lists:
        _write_lists(split(episodes, 0)[0], args.lists)
    elif args.judge:
        for name in args.judge:
            judge = load_judge(name)
            for part, alone in {"": judge, **judge.parts()}.items():
                _measure(figures, f"{name} {part}", alone, split(episodes, 0)[1])
    else:
        _measure_few_shot(figures, [split(episodes, number) for number in range(SPLITS)])
    _print(figures)


def _split_by_policy(
    episodes: Sequence[Episode], number: int
) -> tuple[list[Episode], list[Episode]]:
    policies = sorted({episode.labels.policy or "" for episode in episodes})
    known = set(np.random.default_rng(number).permutation(policies)[: len(policies) // 2])
    return (
        [episode for episode in episodes if episode.labels.policy in known],
        [episode for episode in episodes if episode.labels.policy not in known],
    )


def _split_by_episode(
    episodes: Sequence[Episode], number: int
) -> tuple[list[Episode], list[Episode]]:
    """Of each task, 12 successes and half the failures are the examples."""
    known = []
    for task in _by_task(episodes):
        known += _drawn([e for e in task if e.labels.success], SUCCESSES, number)
        failures = [e for e in task if not e.labels.success]
        known += _drawn(failures, len(failures) // 2, number)
    return known, [episode for episode in episodes if episode not in known]


def _by_task(episodes: Sequence[Episode]) -> list[list[Episode]]:
    return [[e for e in episodes if e.task == task] for task in sorted({e.task for e in episodes})]


def _drawn(episodes: Sequence[Episode], count: int, seed: int) -> list[Episode]:
    return [episodes[at] for at in np.random.default_rng(seed).permutation(len(episodes))[:count]]


def _write_lists(known: Sequence[Episode], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    successes = [episode for episode in known if episode.labels.success]
    for name, chosen in {"successes": successes, "both": known}.items():
        (folder / f"{name}.json").write_text(json.dumps([episode.id for episode in chosen]))


def _measure_few_shot(
    figures: Figures, splits: Sequence[tuple[list[Episode], list[Episode]]]
) -> None:
    choices: dict[str, Callable[[list[Episode], int], list[Episode]]] = {
        f"{SUCCESSES} successes": lambda task, _: [e for e in task if e.labels.success],
        "10 random labels": lambda task, seed: _drawn(task, 10, seed),
        "20 random labels": lambda task, seed: _drawn(task, 20, seed),
    }
    parent, general = load_parent("general"), load_judge("general")
    at_own_threshold = load_judge("general", success_threshold=general.success_threshold)
    with at_own_threshold.reusing_answers():
        for seed, (known, test) in enumerate(splits):
            for name, choose in choices.items():
                examples = [e for task in _by_task(known) for e in choose(task, seed)]
                examples += map(without_outcome, test)  # they only name their instructions
                # The head gives progress and no verdict, so it is not tuned here.
                judge = FewShotFitter(parent, examples, Wordings(), most_steps=0).fit().judge
                _measure(figures, name, judge, test)
            _measure(figures, "general, at its own threshold", at_own_threshold, test)
            for task in _by_task(test):
                truth = np.array([episode.labels.success for episode in task], bool)
                by_length = best_auc(truth, np.array([len(episode) for episode in task], float))
                figures["length alone", task[0].task].append((by_length, np.nan, np.nan))
                figures['always "success"', task[0].task].append((0.5, 1, 1))


def _measure(figures: Figures, name: str, judge: Judge, test: Sequence[Episode]) -> None:
    for task in _by_task(test):
        grades = judge.success_many(task)
        truth = np.array([episode.labels.success for episode in task], bool)
        chances = np.array([0 if g.success is None else g.p_success for g in grades], float)
        passed = np.array([grade.success is True for grade in grades])
        row = auc(truth, chances), passed[truth].mean(), passed[~truth].mean()
        figures[name, task[0].task].append(row)


def _print(figures: Figures) -> None:
    def shown(rows: Iterable[tuple[float, float, float]]) -> str:
        means = np.mean(list(rows), axis=0)
        passes = ", passes {:.1%} of successes and {:.1%} of failures".format(*means[1:])
        return f"AUC {means[0]:.3f}{'' if np.isnan(means[1]) else passes}"

    for name in dict.fromkeys(name for name, _ in figures):
        by_task = {task: rows for (method, task), rows in figures.items() if method == name}
        console.print(f"{name}: {shown(row for rows in by_task.values() for row in rows)}")
        for task, rows in by_task.items():
            console.print(f"  {task}: {shown(rows)}")


if __name__ == "__main__":
    run(main)
