"""Rank policies by their rollouts, and write a report that shows where each run went wrong.

With no --judge, the audit uses the curves that the input has, or else its labels alone. Run again
with the same --output_dir, it goes on from the episodes that it had finished.
"""

from collections.abc import Sequence
from pathlib import Path

from densejudge.command import console, new_parser, run
from densejudge.data_prep.readers import locate
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.rollouts.findings import findings
from densejudge.eval.rollouts.output import RECORD_FILE, REPORT_FILE, Subject, claim, write_tables
from densejudge.eval.rollouts.panel import Panel
from densejudge.eval.rollouts.rabc import frame_numbers, write_rabc
from densejudge.eval.rollouts.reading import dataset_paths, read_rollouts
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.report.filmstrips import with_filmstrip
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.sheet import SHEET_FILE, Sheet, offer_sheet, worth_labelling
from densejudge.eval.rollouts.store import Store
from densejudge.eval.rollouts.terminal import print_findings
from densejudge.folders import new_run_folder
from densejudge.processes import from_each_process, is_first_process


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Rollouts, or a label table.")
    parser.add_argument(
        "--judge",
        action="append",
        default=[],
        metavar="CHECKPOINT",
        help="A PRM or a grader. Give the flag twice for one of each.",
    )
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    AuditSettings.add_flags(parser)
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)

    sheet = Sheet.given_as(vars(args).get("labels"), args.output_dir)
    flags = {"recalibrate": True, **vars(args), "labels": sheet.adds_to} if sheet else vars(args)
    reading, settings = ReadSettings.taken_from(flags), AuditSettings.taken_from(flags)
    paths, panel = dataset_paths(args.paths), Panel.of(args.judge)
    if settings.rabc and panel.grader and not panel.prm:
        raise UserError("--rabc needs progress curves. Give a PRM as --judge.")
    subject = Subject([str(locate(path).resolve()) for path in paths], panel.identities)
    earlier_dir = (
        sheet.path.parent if sheet and sheet.path.with_name(RECORD_FILE).exists() else None
    )
    output_dir = from_each_process(args.output_dir or earlier_dir or new_run_folder("audit"))[0]
    claim(output_dir, subject)

    rollouts = read_rollouts(paths, reading)
    if sheet:
        rollouts = sheet.label(rollouts)
    numbers = frame_numbers(paths) if settings.rabc else None

    console.print(
        f"Finished episodes are kept. If this stops, run it with --output_dir {output_dir}"
    )
    store = Store(output_dir, earlier_dir)
    rollouts, curves = panel.judge(rollouts, settings, store)
    rollouts = rollouts.each(lambda r: with_filmstrip(r, settings.frame_size, store), "Filming")
    if not is_first_process():
        return

    found = findings(rollouts, curves, panel.calibration, settings)
    write_tables(found, subject, output_dir)
    doubtful = worth_labelling(found.episodes, settings.sustain) if found.needs_labels else []
    to_label = offer_sheet(output_dir / SHEET_FILE, doubtful, reading.labels) if doubtful else ()
    write_report(found, args.judge, to_label, output_dir / REPORT_FILE)

    print_findings(found)
    if to_label:
        console.print(
            f"No success label checks these verdicts. Fill in {output_dir / SHEET_FILE}, and run "
            "this again with it as --labels."
        )
    for account in write_rabc(found, numbers, output_dir) if numbers else ():
        console.print(f"Wrote {account}.")
    console.print(f"\nOpen {output_dir / REPORT_FILE}")


if __name__ == "__main__":
    run(main)
