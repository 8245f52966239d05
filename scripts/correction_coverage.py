"""Check the audit's corrected success rates against the truth, on simulated verdicts.

Each trial draws outcomes, a judge's verdicts on them, and labels for a random part.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from rich.table import Table

from densejudge.command import console, new_parser, run
from densejudge.eval.rollouts.correction import CorrectedRate, Outcome
from densejudge.intervals import wilson_interval

SIZES = [(100, 20), (300, 60)]  # episodes, and labels
RATES = [0.2, 0.5, 0.85]


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--errors", type=float, default=0.15, help="The judge's share of errors.")
    parser.add_argument("--trials", type=int, default=2000)
    args = parser.parse_args(argv)

    random = np.random.default_rng(0)
    table = Table("episodes", "labels", "true rate", "corrected", "labels alone", "judge alone")
    for (episodes, labels), rate in product(SIZES, RATES):
        trials = [_trial(random, episodes, labels, rate, args.errors) for _ in range(args.trials)]
        low, high = np.moveaxis(trials, -1, 0)
        covered, width = ((low <= rate) & (rate <= high)).mean(axis=0), (high - low).mean(axis=0)
        cells = [f"{share:.1%}, {size:.3f}" for share, size in zip(covered, width, strict=True)]
        table.add_row(str(episodes), str(labels), str(rate), *cells)
    console.print("How often each 95% interval covers the true rate, and its mean width:", table)


def _trial(
    random: np.random.Generator, episodes: int, labels: int, rate: float, errors: float
) -> list[tuple[float, float]]:
    truth = random.random(episodes) < rate
    verdicts = truth ^ (random.random(episodes) < errors)
    corrected = CorrectedRate.of(
        [
            Outcome(n, bool(verdicts[n]), bool(truth[n]) if n < labels else None, n < labels)
            for n in range(episodes)
        ]
    )
    assert corrected is not None
    mean = corrected.mean()
    return [
        (mean.low, mean.high),
        wilson_interval(truth[:labels].mean(), labels),
        wilson_interval(verdicts.mean(), episodes),
    ]


if __name__ == "__main__":
    run(main)
