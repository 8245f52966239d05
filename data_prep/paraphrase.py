"""Write rewordings and near misses of the data's instructions, and check each of them.

The result is a table for --wordings. What was rejected, and why, goes in a second table beside it.
A training run does this itself, so the command is for reading the wordings before you train.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.paraphrasing.settings import ParaphraseSettings
from densejudge.data_prep.paraphrasing.types import TYPES
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.output import require_new_table
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.wordings import own_wordings, wording_row
from densejudge.errors import UserError

if TYPE_CHECKING:
    from densejudge.data_prep.paraphrasing.generator import Request
    from densejudge.data_prep.paraphrasing.selection import WordingFilter

_REJECTIONS_SHOWN = 3


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Episodes with instructions.")
    parser.add_argument("--output", type=Path, required=True, help="The new CSV file to write.")
    add_threads_flag(parser)
    ParaphraseSettings.add_flags(parser)
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)
    settings = ParaphraseSettings.taken_from(vars(args))
    require_new_table(args.output)

    episodes = ReadSettings.taken_from(vars(args)).read(args.paths)
    without_instruction = sum(not alphanumeric(episode.instruction) for episode in episodes)
    if without_instruction == len(episodes):
        raise UserError(
            f"{args.paths[0]}: no episode has an instruction. Give them in the label table's "
            "instruction column."
        )
    if without_instruction:
        console.print(f"{without_instruction} episode(s) have no instruction, and get no wordings.")

    # Imported late, so that --help and a bad path do not wait for torch.
    from densejudge.data_prep.language.loading import use_threads
    from densejudge.data_prep.paraphrasing.checkers import TaskIndex
    from densejudge.data_prep.paraphrasing.generator import Request
    from densejudge.data_prep.paraphrasing.rounds import generate_and_filter
    from densejudge.data_prep.paraphrasing.selection import with_splits

    use_threads(args.threads)
    types = [name for name, type in TYPES.items() if type.same_task or settings.near_misses]
    requests = [Request(text, type) for text in TaskIndex(episodes).instructions for type in types]
    selection = generate_and_filter(episodes, own_wordings(episodes), settings, requests)
    _print_summary(selection, requests)
    author = f"model-written ({Path(settings.model).name})"
    if selection.rejected:
        # It has no column `wording`, so it cannot be given as --wordings by mistake.
        rows = [
            {"instruction": w.instruction, "rejected": w.text, "type": w.type}
            | {"checker": checker, "reason": reason, "author": author}
            for w, checker, reason in selection.rejected
        ]
        # The rejections of an earlier try are kept, so this try may need another name.
        suffixes = (".rejected.csv" if n == 1 else f".rejected.{n}.csv" for n in count(1))
        rejected_file = next(p for p in map(args.output.with_suffix, suffixes) if not p.exists())
        write_table(rejected_file, rows)
        console.print(f"Every rejection is in {rejected_file}.")
    if not selection.kept:
        raise UserError("no wording passed the checkers. Try a stronger --model or more --rounds.")
    wordings = with_splits(
        selection.kept, settings.test_share, own_wordings(episodes), settings.seed
    )
    write_table(require_new_table(args.output), [wording_row(w, author) for w in wordings])
    console.print(
        f"Wrote {len(wordings)} model-written wordings to {args.output}, "
        f"{sum(w.use == 'test' for w in wordings)} of them reserved for testing. "
        "Read them before you train: the checkers miss things."
    )


def _print_summary(selection: "WordingFilter", requests: Sequence["Request"]) -> None:
    kept, rejected = Counter(wording.type for wording in selection.kept), selection.rejected
    console.print(
        f"Of {kept.total() + len(rejected) + selection.repeats + selection.surplus} candidates, "
        f"{selection.repeats} were repeats, {selection.surplus} were not needed, {len(rejected)} "
        f"were rejected and {kept.total()} were kept "
        f"({', '.join(f'{count} {type}' for type, count in kept.items())})."
    )
    for name in dict.fromkeys(rejection.checker for rejection in rejected):
        by_checker = [rejection for rejection in rejected if rejection.checker == name]
        console.print(f"{name}: {len(by_checker)} rejected")
        for wording, _, reason in by_checker[:_REJECTIONS_SHOWN]:
            console.print(f"  {wording.text!r} for {wording.instruction!r}: {reason}")
    if short := selection.unfilled(requests):
        console.print(
            f"{len(short)} of {len(requests)} sets have fewer than {selection.count} wordings, "
            f"such as the {short[0].type} ones of {short[0].instruction!r}. More --rounds or a "
            "stronger --model gives more."
        )


if __name__ == "__main__":
    run(main)
