"""Rank policies by their rollouts, and write a report that shows where each run went wrong.

With no --judge, the audit uses the curves that the input has, or else the bundled general judge.
Run again with the same --output_dir, it does not judge any episode a second time.
"""

from collections.abc import Sequence
from pathlib import Path

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.rollouts.judges import GENERAL_CURVES_NOTE
from densejudge.eval.rollouts.output import REPORT_FILE
from densejudge.eval.rollouts.run import AuditRun
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.terminal import print_results
from densejudge.folders import new_run_folder
from densejudge.processes import all_gather


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Rollouts, or a label table.")
    parser.add_argument(
        "--judge",
        action="append",
        default=[],
        metavar="CHECKPOINT",
        help="A PRM, a grader, an untuned model, a score file of LeRobot's, `general` or `none`. "
        "Give it twice for curves and grades.",
    )
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    add_threads_flag(parser)
    AuditSettings.add_flags(parser)
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)

    audit = AuditRun.prepare(args.paths, args.judge, vars(args), args.output_dir)
    # A misread is better seen before minutes of judging. A learned judge may yet replace `general`.
    early_notes = [note for note in audit.rollouts.notes if note != GENERAL_CURVES_NOTE]
    for note in early_notes:
        console.print(f"Note: {note}")
    console.print(audit.rollouts.describe_outcomes())
    if args.threads and audit.judges.present:
        from densejudge.models.hardware import use_cpu_threads  # torch is loaded by now

        use_cpu_threads(args.threads)
    output_dir = args.output_dir or audit.earlier_dir or new_run_folder("audit", args.paths)
    output_dir = all_gather(output_dir)[0]
    console.print(f"If this stops, run it again with --output_dir {output_dir} to go on.")
    results, messages = audit.write(output_dir)

    print_results(results, early_notes)
    for message in messages:
        console.print(message)
    console.print(f"\nOpen {output_dir / REPORT_FILE}")


if __name__ == "__main__":
    run(main)
