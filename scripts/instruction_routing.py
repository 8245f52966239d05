"""Measure the routing of instructions alone, with no judge, on a table of wordings.

Each text is routed with its instruction as the only one known.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.tables.wordings import read_wordings
from densejudge.models.hardware import use_cpu_threads
from densejudge.models.instructions import KnownInstructions


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--show_errors", action="store_true")
    add_threads_flag(parser)
    args = parser.parse_args(argv)
    use_cpu_threads(args.threads)
    routed = defaultdict(list)
    for wording in read_wordings(args.table):
        is_routed = bool(KnownInstructions(wordings={wording.instruction: []}).route(wording.text))
        group = "rewordings" if wording.same_task else "near misses"
        routed[group, ""].append(is_routed)
        routed[group, wording.type].append(is_routed)
        if args.show_errors and is_routed != wording.same_task:
            console.print(f"Wrong among the {group} of {wording.instruction!r}: {wording.text}")
    for (group, type), rows in sorted(routed.items()):
        console.print(f"{f'  {type}' if type else group}: {sum(rows)} of {len(rows)} are routed")


if __name__ == "__main__":
    run(main)
