"""Write other wordings of the data's instructions, and keep those that every checker accepts.

A language model writes three types: lexical, syntactic and goal. The result is a table for
--wordings. What was rejected, and why, goes in a second table beside it.
"""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from densejudge.command import add_threads_flag, console, new_parser, run
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.paraphrasing.settings import ParaphraseSettings
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.output import require_new_table
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.wordings import own_wordings
from densejudge.errors import UserError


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
    from densejudge.data_prep.paraphrasing.rounds import generate_and_filter
    from densejudge.data_prep.paraphrasing.selection import with_splits

    use_threads(args.threads)
    selection = generate_and_filter(episodes, settings)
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
    write_table(require_new_table(args.output), [_row(w, author) for w in wordings])
    console.print(
        f"Wrote {len(wordings)} model-written wordings to {args.output}, "
        f"{sum(w.use == 'test' for w in wordings)} of them reserved for testing. "
        "Read them before you train: the checkers miss things."
    )


def _row(wording: Wording, author: str) -> dict[str, str]:
    return {
        "instruction": wording.instruction,
        "wording": wording.text,
        "type": wording.type,
        "split": wording.use,
        "author": author,
    }


if __name__ == "__main__":
    run(main)
