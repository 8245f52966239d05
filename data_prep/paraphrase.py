"""Write other wordings of the data's instructions, and keep those that every checker accepts.

A language model writes three types: lexical, syntactic and goal. The result is a table for
--wordings. What was rejected, and why, goes in a second table beside it.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from tqdm import tqdm

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING, Embedder
from densejudge.data_prep.language.loading import chosen_device
from densejudge.data_prep.language.output import require_new_table
from densejudge.data_prep.language.spelling import bare
from densejudge.data_prep.paraphrasing import checkers
from densejudge.data_prep.paraphrasing.selection import SHARED, Selection, with_splits
from densejudge.data_prep.paraphrasing.writer import TYPES, Writer
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.wordings import own_wordings
from densejudge.errors import UserError
from densejudge.settings import Settings

SHOWN = 3


class ParaphraseSettings(Settings):
    model: str = "Qwen/Qwen3-4B-Instruct-2507"
    """The chat model that writes, by Hub id or folder."""
    entailment_models: list[str] = Field(["MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"], min_length=1)
    """Models of natural language inference. Each must accept a wording."""
    entailment_threshold: float = Field(0.5, gt=0, lt=1)
    """The least probability of entailment, in each direction."""
    embedding_model: str = DEFAULT_EMBEDDING
    """The sentence embedding that measures similarity."""
    similarity_threshold: float = Field(0.6, ge=-1, lt=1)
    """The least cosine similarity of a wording to its instruction."""
    per_type: PositiveInt = 6
    """How many wordings of each type to keep for an instruction."""
    test_share: float = Field(1 / 3, ge=0, lt=1)
    """The share of them that is reserved for testing."""
    rounds: PositiveInt = 4
    """How many times the model is asked, at most, for one type of one instruction."""
    temperature: PositiveFloat = 0.9
    """Higher gives more varied wordings, and more that are rejected."""
    batch_size: PositiveInt = 12
    """How many requests the model answers at once."""
    device: str | None = None
    """Such as cpu or cuda:1. By default a GPU if there is one."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the writing and the split."""


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Episodes with instructions.")
    parser.add_argument("--output", type=Path, required=True, help="The new CSV file to write.")
    ParaphraseSettings.add_flags(parser)
    ReadSettings.add_flags(parser)
    args = parser.parse_args(argv)
    settings = ParaphraseSettings.taken_from(vars(args))
    require_new_table(args.output)
    rejected_file = require_new_table(args.output.with_suffix(".rejected.csv"))

    episodes = ReadSettings.taken_from(vars(args)).read(args.paths)
    tasks = checkers.Tasks(episodes)
    if not tasks.instructions:
        raise UserError(
            f"{args.paths[0]}: no episode has an instruction. Give them in the label table's "
            "instruction column."
        )
    if silent := sum(not bare(episode.instruction) for episode in episodes):
        console.print(f"{silent} episode(s) have no instruction, and get no wordings.")
    known = own_wordings(episodes)

    device, threshold = chosen_device(settings.device), settings.entailment_threshold
    embedder = Embedder(settings.embedding_model, device)
    panel: list[checkers.Checker] = [
        checkers.OtherTask(tasks, known),
        checkers.SameDetails(),
        checkers.Similarity(embedder, settings.similarity_threshold),
        *(checkers.Entailment(m, device, threshold, tasks) for m in settings.entailment_models),
    ]
    selection = Selection(tasks, panel, settings.per_type)
    _fill(selection, Writer(settings.model, device, settings.temperature), settings)
    _show(selection)

    author = f"model-written ({Path(settings.model).name})"
    if selection.rejected:
        # It has no column `wording`, so it cannot be given as --wordings by mistake.
        rows = [
            {"instruction": w.instruction, "rejected": w.text, "type": w.type}
            | {"checker": checker, "reason": reason, "author": author}
            for w, checker, reason in selection.rejected
        ]
        write_table(require_new_table(rejected_file), rows)
        console.print(f"Every rejection is in {rejected_file}.")
    if not selection.kept:
        raise UserError("no wording passed the checkers. Try a stronger --model or more --rounds.")
    wordings = with_splits(selection.kept, settings.test_share, known, settings.seed)
    write_table(require_new_table(args.output), [_row(w, author) for w in wordings])
    console.print(
        f"Wrote {len(wordings)} model-written wordings to {args.output}, "
        f"{sum(w.use == 'test' for w in wordings)} of them reserved for testing. "
        "Read them before you train: the checkers miss things."
    )


def _fill(selection: Selection, writer: Writer, settings: ParaphraseSettings) -> None:
    torch.manual_seed(settings.seed)
    empty = 0
    for number in range(1, settings.rounds + 1):
        if not (requests := selection.unfilled()):
            break
        for first in tqdm(range(0, len(requests), settings.batch_size), f"Round {number}"):
            batch = requests[first : first + settings.batch_size]
            for request, texts in zip(batch, writer.write(batch), strict=True):
                empty += not texts
                for text in texts:
                    selection.consider(Wording(request.instruction, text, request.type))
    if empty:
        console.print(f"{empty} of the model's replies held no list of wordings.")


def _show(selection: Selection) -> None:
    kept, rejected = Counter(wording.type for wording in selection.kept), selection.rejected
    console.print(
        f"Of {kept.total() + len(rejected) + selection.repeats + selection.surplus} candidates, "
        f"{selection.repeats} were repeats, {selection.surplus} were not needed, {len(rejected)} "
        f"were rejected and {kept.total()} were kept "
        f"({', '.join(f'{kept[type]} {type}' for type in TYPES)})."
    )
    for name in [*(checker.name for checker in selection.checkers), SHARED]:
        its = [rejection for rejection in rejected if rejection.checker == name]
        console.print(f"{name}: {len(its)} rejected")
        for wording, _, reason in its[:SHOWN]:
            console.print(f"  {wording.text!r} for {wording.instruction!r}: {reason}")
    if short := selection.unfilled():
        console.print(
            f"{len(short)} of {len(selection.tasks.instructions) * len(TYPES)} sets have fewer "
            f"than {selection.count} wordings, such as the {short[0].type} ones of "
            f"{short[0].instruction!r}. More --rounds or a stronger --model gives more."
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
