"""Check that a PRM with memory counts, and is no clock, on episodes of the lookalike suite.

python scripts/memory_checks.py LOOKALIKE --judge runs/memory
"""

from collections.abc import Sequence

import numpy as np

from densejudge import Episode, Judge, load_judge, read_episodes
from densejudge.command import console, new_parser, run
from densejudge.intervals import wilson_interval
from densejudge.train.runs.data import stable_subset

IDLE_FRAMES = 200


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="A folder that simulate.py --suite lookalike wrote.")
    parser.add_argument("--judge", required=True)
    parser.add_argument("--retimed", type=int, default=18, help="How many episodes to retime.")
    args = parser.parse_args(argv)
    judge, episodes = load_judge(args.judge), list(read_episodes(args.data))

    two_or_three = [
        e for e in episodes if e.labels.success or abs(final_progress(e) - 2 / 3) < 0.05
    ]
    grades = judge.grade_many(two_or_three)
    right = sum(g.success == e.labels.success for e, g in zip(two_or_three, grades, strict=True))
    threes = sum(bool(episode.labels.success) for episode in two_or_three)
    low, high = wilson_interval(right / len(grades), len(grades))
    console.print(
        f"Two repetitions ({len(grades) - threes}) or three ({threes}): right on "
        f"{right / len(grades):.3f} [{low:.3f}, {high:.3f}]"
    )

    idle = [judge.progress(episode.select([0] * IDLE_FRAMES), [-1])[0] for episode in episodes]
    console.print(
        f"After {IDLE_FRAMES} idle frames: mean {np.mean(idle):.3f}, most {max(idle):.3f}"
    )
    for speed in (0.5, 2):
        moves = [moved_by(speed, judge, e) for e in stable_subset(episodes, args.retimed)]
        console.print(f"At speed {speed}, progress moves by {np.mean(moves):.3f} on average")


def final_progress(episode: Episode) -> float:
    assert episode.labels.progress is not None
    return float(episode.labels.progress[-1])


def moved_by(speed: float, judge: Judge, episode: Episode) -> float:
    """The mean change in the progress of the same frames, when the video plays at this speed."""
    played = np.arange(0, len(episode), speed).astype(int)
    places = np.linspace(0, len(played) - 1, 12).round().astype(int)
    retimed = judge.progress(episode.select(played.tolist()), places.tolist())
    return float(np.abs(retimed - judge.progress(episode, played[places].tolist())).mean())


if __name__ == "__main__":
    run(main)
