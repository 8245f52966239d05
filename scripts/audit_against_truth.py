"""Compare a PRM's audit with the audit of true progress, on rollouts that have it.

The judge is given no success label, and episodes it was trained or chosen on are left out. The
audit's flags apply to its side; true progress is never smoothed.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich import box
from rich.table import Table

from densejudge.command import console, new_parser, run
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.figures.bootstrap import Undefined, estimate, statistic_of
from densejudge.eval.figures.metrics import accuracy, auc, srcc
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.judges import AuditJudges
from densejudge.eval.rollouts.reading import read_rollouts, with_input_curves
from densejudge.eval.rollouts.results import AuditResults, compute_results
from densejudge.eval.rollouts.rollout import Rollouts
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.verdicts import with_verdicts
from densejudge.eval.scoring.sampling import Curve

METRICS = {"success": accuracy, "MP": srcc, "PPL": srcc, "CRA": srcc, "STR": srcc}


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("path", help="Rollouts with true progress, such as the simulator's.")
    parser.add_argument("--judge", required=True, metavar="CHECKPOINT", help="A PRM.")
    parser.add_argument("--output_dir", type=Path, required=True, help="Keeps the judgements.")
    parser.add_argument("--operators", action="store_true", help="Include teleoperation.")
    AuditSettings.add_flags(parser)
    args = parser.parse_args(argv)
    settings = AuditSettings.taken_from(vars(args) | {"held_out": True})
    truth_settings = AuditSettings.checked(
        settings.model_dump(include={"opd_version", "rate", "sustain", "whole_curve"})
    )

    rollouts = read_rollouts([args.path], ReadSettings())
    unlabelled = [
        replace(rollout, labels=replace(rollout.labels, success=None))
        for rollout in rollouts.kept
        if rollout.labels.progress is not None
        and (args.operators or rollout.labels.source != "teleop")
    ]
    judges = AuditJudges.of([args.judge])
    if not unlabelled or judges.prm is None:
        raise UserError("this needs a PRM, and rollouts with true progress.")
    judged, _ = judges.judge(
        replace(rollouts, kept=unlabelled), settings, ResultCache(args.output_dir)
    )
    judged = only_with_verdicts(judged, settings)
    true, source = with_input_curves(judged, settings.rate, use_true_progress=True)

    for title, ours, theirs in [
        ("as recorded", judged, true),
        ("with idle tails", with_idle_tails(judged), with_idle_tails(true)),
    ]:
        results = compute_results(ours, "judge", settings, judges.trust)
        console.print(f"\n{results.data}, {title}: {len(results.episodes)} episodes", style="bold")
        compare(results, compute_results(theirs, source, truth_settings))
    console.print(f"\nMethod: {'; '.join(results.metric_settings.descriptions())}.")


def only_with_verdicts(rollouts: Rollouts, settings: AuditSettings) -> Rollouts:
    decided, _ = with_verdicts(rollouts, settings)
    kept = [r for r in decided.kept if r.verdict and r.verdict.success is not None]
    if not kept:
        raise UserError("the judge gives no verdict on these episodes. Give --success_threshold.")
    console.print(f"Left out, since the judge gives no verdict: {len(decided.kept) - len(kept)}")
    return replace(rollouts, kept=kept)


def with_idle_tails(rollouts: Rollouts) -> Rollouts:
    """The rollouts with their last point repeated, up to twice the length of the longest.

    A PRM reads one frame at a time, so the repeated frame needs no judging.
    """
    curves = {rollout: rollout.curve for rollout in rollouts.kept if rollout.curve}
    length = 2 * max(len(curve.progress) for curve in curves.values())

    def idle(curve: Curve) -> Curve:
        points = np.minimum(np.arange(length), len(curve.progress) - 1)
        return Curve(curve.readings.at(points.tolist()), None)

    return replace(rollouts, kept=[replace(r, curve=idle(curve)) for r, curve in curves.items()])


def compare(judged: AuditResults, true: AuditResults) -> None:
    rows = [results.leaderboard.rankings[0].rows for results in (judged, true)]
    policies = [row.policy for row in rows[1]]
    scenes = [episode.rollout.scene or episode for episode in true.episodes]
    table = Table("", "episodes (95%)", "order", *policies, box=box.SIMPLE_HEAD, show_edge=False)
    for name, metric in METRICS.items():
        # Rounded, so that values which are equal but for floating point tie.
        columns = [np.round([e.figures[name] for e in f.episodes], 9) for f in (true, judged)]
        figure = estimate(statistic_of(metric, *columns), scenes)
        interval = " ({:.2f}-{:.2f})".format(*figure["interval"]) if figure["interval"] else ""
        ours, theirs = ({s.policy: s.means[name].value for s in side} for side in rows)
        in_order = all(ours[a] > ours[b] for a in ours for b in ours if theirs[a] > theirs[b])
        table.add_row(
            name,
            figure.get("undefined") or f"{figure['value']:.3f}{interval}",
            "true" if in_order else "other",
            *(f"{100 * ours[policy]:.1f} / {100 * theirs[policy]:.1f}" for policy in policies),
        )
    console.print(table)
    console.print(
        "Per episode: accuracy for success, else SRCC. Means: judge / truth.", style="dim"
    )
    succeeded = np.array([episode.figures["success"] for episode in true.episodes], bool)
    p_success = np.array([episode.p_success for episode in judged.episodes])
    if (figure := estimate(statistic_of(auc, succeeded, p_success), scenes))["interval"]:
        console.print(
            "Success AUC: {:.3f} ({:.2f}-{:.2f})".format(figure["value"], *figure["interval"])
        )
    console.print(judged.familiarity)
    bit = np.array([episode.figures["success"] for episode in judged.episodes])
    with suppress(Undefined):
        alone = [
            f"{name} {abs(srcc(np.array([e.figures[name] for e in true.episodes]), bit)):.3f}"
            for name in ("MP", "PPL", "CRA")
        ]
        console.print(f"SRCC of the judge's success bit alone, with true {', '.join(alone)}")
    # True successes tie at an MP of 1, so that part of its SRCC only tells them from failures.
    failed = [at for at, episode in enumerate(true.episodes) if not episode.figures["success"]]
    peaks = [np.array([f.episodes[at].figures["MP"] for at in failed]) for f in (true, judged)]
    with suppress(Undefined):
        console.print(f"SRCC of MP among the {len(failed)} failures: {srcc(*peaks):.3f}")
    for side, order in zip(("the judge", "true progress"), rows, strict=True):
        console.print(f"Leaderboard by {side}: {' > '.join(s.policy for s in order)}")


if __name__ == "__main__":
    run(main)
