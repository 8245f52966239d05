"""Rank policies by their rollouts, and write a report that shows where each run went wrong.

With no --judge, the audit uses the curves that the input has, or else the bundled general judge.
Run again with the same --output_dir, it does not judge any episode a second time.
"""

from collections.abc import Sequence
from pathlib import Path

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.readers import locate
from densejudge.data_prep.readers.lerobot_scores import is_score_file
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.judges import AuditJudges, default_judges
from densejudge.eval.rollouts.output import (
    RECORD_FILE,
    REPORT_FILE,
    AuditInputs,
    check_output_dir,
    replacing_results,
    sole_use_of,
    write_tables,
)
from densejudge.eval.rollouts.rabc import read_frame_tables, write_rabc
from densejudge.eval.rollouts.reading import dataset_paths, read_rollouts, with_stored_scores
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.report.filmstrips import with_filmstrips
from densejudge.eval.rollouts.results import AuditResults, compute_results
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.terminal import print_results
from densejudge.eval.rollouts.to_label import (
    TO_LABEL_FILE,
    ToLabelFile,
    select_for_labelling,
    write_to_label_file,
)
from densejudge.folders import new_run_folder
from densejudge.processes import all_gather, is_first_process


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

    filled_in = ToLabelFile.from_labels_flag(vars(args).get("labels"), args.output_dir)
    flags, earlier_dir = vars(args), None
    if filled_in:
        flags = {"recalibrate": True, **flags, "labels": filled_in.adds_to}
        if filled_in.path.with_name(RECORD_FILE).exists():
            earlier_dir = filled_in.path.parent  # that audit's judgements are used again
    read_settings, settings = ReadSettings.taken_from(flags), AuditSettings.taken_from(flags)
    score_files = [name for name in args.judge if is_score_file(name)]
    paths = dataset_paths(args.paths)
    judges = AuditJudges.from_checkpoints([name for name in args.judge if name not in score_files])
    if score_files[1:] or (score_files and judges.prm):
        raise UserError("--judge: two of these give curves. Give one PRM, or one score file.")
    if settings.rabc and judges.grader and not (judges.prm or score_files):
        raise UserError("--rabc needs progress curves. Give a PRM as --judge.")

    rollouts = read_rollouts(paths, read_settings, settings.instruction)
    if filled_in:
        rollouts = filled_in.apply(rollouts)
    console.print(rollouts.describe_outcomes())
    for name in score_files:
        rollouts = with_stored_scores(rollouts, name)
    if not args.judge:
        judges, rollouts = default_judges(rollouts)
    if args.threads and judges.present:
        from densejudge.models.hardware import use_cpu_threads  # torch is loaded by now

        use_cpu_threads(args.threads)
    inputs = AuditInputs([str(locate(path).resolve()) for path in paths], judges.names_by_digest)
    output_dir = all_gather(args.output_dir or earlier_dir or new_run_folder("audit"))[0]
    check_output_dir(output_dir, inputs)
    frame_tables = read_frame_tables(paths) if settings.rabc else {}

    with sole_use_of(output_dir):
        check_output_dir(output_dir, inputs)  # again: another audit may have ended meanwhile
        console.print(f"If this stops, run it again with --output_dir {output_dir} to go on.")
        cache = ResultCache(output_dir, earlier_dir)
        rollouts, curves = judges.judge(rollouts, settings, cache)
        rollouts = with_filmstrips(rollouts, settings.frame_size, cache)
        if not is_first_process():
            return
        levels = judges.prm.card.training.stage_levels if judges.prm else {}
        results = compute_results(
            rollouts, curves, judges.calibration, settings, judges.trust, levels
        )
        write_results(results, inputs, read_settings.labels, output_dir)
        for summary in write_rabc(results, frame_tables, settings.repo_id, output_dir):
            console.print(summary)
    console.print(f"\nOpen {output_dir / REPORT_FILE}")


def write_results(
    results: AuditResults, inputs: AuditInputs, labels: str | None, output_dir: Path
) -> None:
    to_label: set[str] = set()
    picks = select_for_labelling(results.episodes, results.metric_settings.threshold)
    if results.needs_labels and picks:
        to_label = write_to_label_file(output_dir / TO_LABEL_FILE, picks, labels)
    with replacing_results(output_dir) as scratch:
        write_tables(results, inputs, scratch)
        write_report(results, inputs.data, to_label, scratch / REPORT_FILE)

    print_results(results)
    if to_label:
        console.print(
            "No label checks these verdicts. Label some episodes in the report, or fill in "
            f"{output_dir / TO_LABEL_FILE}, and run this again with that table as --labels."
        )


if __name__ == "__main__":
    run(main)
