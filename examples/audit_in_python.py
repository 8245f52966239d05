"""Audit rollouts from Python, and look into the result with pandas.

python examples/audit_in_python.py                      # the simulated sample, by its true progress
python examples/audit_in_python.py rollouts --judge runs/prm --labels labels.csv
"""

import argparse
from collections.abc import Sequence

import densejudge


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Audit rollouts from Python.")
    parser.add_argument("paths", nargs="*", default=["sample"], help="The rollouts.")
    parser.add_argument("--judge", help="A checkpoint. By default, the input's own curves.")
    parser.add_argument("--labels", help="A label table.")
    args = parser.parse_args(argv)

    result = densejudge.audit(args.paths, judge=args.judge, labels=args.labels)
    print(result)

    print("\nSuccess on each task:")
    by_task = result.leaderboard.query("scope == 'task'")
    print(by_task[["task", "policy", "step", "episodes", "success"]].to_string(index=False))

    print("\nThe differences that are real, over all tasks:")
    real = result.differences.query("scope == 'overall' and is_real")
    print(real[["figure", "policy", "other", "difference", "p"]].to_string(index=False))

    print("\nThe failures that came nearest, which are the first to watch:")
    failures = result.episodes.query("success == False").nlargest(5, "MP")
    print(failures[["episode", "policy", "MP", "diagnosis"]].to_string(index=False))


if __name__ == "__main__":
    main()
