"""Check the audit's corrected success rates against the truth, on a simulated judge.

Each trial draws outcomes, the judge's chances of success, and labels for some of the episodes. The
audit's own code then gives the verdicts, fits any threshold, and corrects the rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist

import numpy as np
from rich.table import Table
from scipy.special import expit

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import LabelOrder, Labels
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.success_rates import SuccessRate, checked_outcomes
from densejudge.eval.rollouts.verdicts import with_verdicts
from densejudge.intervals import wilson_interval
from densejudge.models.verdict import Grade, Withheld, decide

SIZES = [(100, 20), (300, 60)]  # episodes, and random labels
RATES = [0.2, 0.5, 0.85]

Interval = tuple[float, float]


@dataclass(frozen=True)
class Case:
    """How the simulated judge behaves, and what the audit is asked to do with the labels."""

    recalibrate: bool = False
    logit_offset: float = 0.0  # how far the judge's own threshold is from the best one
    doubtful_share: float = 0.0  # more labels, nearest the threshold, as a share of the random ones
    failures_withheld: float = 0.0  # the share of failures that get no verdict


CASES = {
    "unfitted": Case(),
    "fitted": Case(recalibrate=True, logit_offset=1.0),
    "doubtful": Case(recalibrate=True, logit_offset=1.0, doubtful_share=0.5),
    "withheld": Case(recalibrate=True, logit_offset=1.0, failures_withheld=0.4),
}
_UNLABELLED = Labels()


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument(
        "--errors", type=float, default=0.15, help="The judge's share of errors at its best."
    )
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=list(CASES),
        help="unfitted keeps the judge's threshold. The others fit it to the same labels: doubtful "
        "adds half as many again near the threshold, and withheld judges only 60%% of failures.",
    )
    args = parser.parse_args(argv)

    console.print("How often each 95% interval covers the true rate, and its mean width.")
    columns = ("episodes", "labels", "true rate", "corrected", "labels alone", "judge alone")
    for title in args.cases:
        case, random = CASES[title], np.random.default_rng(0)
        table = Table(*columns, title=title)
        for (episodes, labels), rate in product(SIZES, RATES):
            trials = [
                trial(random, case, episodes, labels, rate, args.errors) for _ in range(args.trials)
            ]
            low, high = np.moveaxis(trials, -1, 0)
            covered = ((low <= rate) & (rate <= high)).mean(axis=0)
            widths = (high - low).mean(axis=0)
            cells = [
                f"{share:.1%}, {size:.3f}" for share, size in zip(covered, widths, strict=True)
            ]
            table.add_row(str(episodes), str(labels), str(rate), *cells)
        console.print(table)


def trial(
    random: np.random.Generator, case: Case, episodes: int, labels: int, rate: float, errors: float
) -> list[Interval]:
    """The audit's interval, that of the random labels alone, and that of the judge alone."""
    truth = random.random(episodes) < rate
    separation = NormalDist().inv_cdf(1 - errors)
    logits = random.normal(np.where(truth, separation, -separation)) + case.logit_offset
    withheld = ~truth & (random.random(episodes) < case.failures_withheld)
    orders: dict[int, LabelOrder] = dict.fromkeys(range(labels), "random")
    nearest_first = labels + np.argsort(np.abs(logits[labels:]))
    for index in nearest_first[: round(labels * case.doubtful_share)].tolist():
        orders[index] = "doubtful"

    chances = expit(logits).tolist()
    rollouts = [
        _rollout(index, chances[index], withheld[index], bool(truth[index]), orders.get(index))
        for index in range(episodes)
    ]
    settings = AuditSettings(recalibrate=case.recalibrate)
    judged, source = with_verdicts(Rollouts("simulated", rollouts), settings)
    outcomes, _ = checked_outcomes(judged.kept, source)
    audited = SuccessRate.of(list(outcomes.values()))
    mean = audited.mean() if audited else None
    return [
        (mean.low, mean.high) if mean else (0, 1),
        wilson_interval(truth[:labels].mean(), labels),
        wilson_interval((logits[~withheld] >= 0).mean(), (~withheld).sum()),
    ]


def _rollout(
    index: int, p_success: float, is_withheld: bool, success: bool, order: LabelOrder | None
) -> Rollout:
    reason = Withheld.BROKEN_PICTURES if is_withheld else None
    return Rollout(
        id=str(index),
        dataset="simulated",
        policy="policy",
        task="task",
        instruction="task",
        labels=Labels(success=success, label_order=order) if order else _UNLABELLED,
        episode=None,
        input_curve=None,
        grade=decide(Grade(p_success=p_success, success_threshold=0.5), reason),
    )


if __name__ == "__main__":
    run(main)
