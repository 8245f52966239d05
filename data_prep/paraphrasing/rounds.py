"""Ask the writer, round after round, until the checkers have passed enough wordings."""

from collections import Counter
from collections.abc import Sequence

import torch
from tqdm import tqdm

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode, Wording
from densejudge.data_prep.language.embedding import Embedder
from densejudge.data_prep.paraphrasing import checkers
from densejudge.data_prep.paraphrasing.selection import SHARED, Selection
from densejudge.data_prep.paraphrasing.settings import ParaphraseSettings
from densejudge.data_prep.paraphrasing.writer import TYPES, Writer
from densejudge.data_prep.tables.wordings import own_wordings
from densejudge.pretrained import chosen_device

_REJECTIONS_SHOWN = 3


def write_and_check(episodes: Sequence[Episode], settings: ParaphraseSettings) -> Selection:
    tasks, threshold = checkers.Tasks(episodes), settings.entailment_threshold
    device = chosen_device(settings.device)
    embedder = Embedder(settings.embedding_model, settings.device)
    panel: list[checkers.Checker] = [
        checkers.OtherTask(tasks, own_wordings(episodes)),
        checkers.SameDetails(),
        checkers.Similarity(embedder, settings.similarity_threshold),
        *(checkers.Entailment(m, device, threshold, tasks) for m in settings.entailment_models),
    ]
    selection = Selection(tasks, panel, settings.per_type)
    _fill(selection, Writer(settings.model, device, settings.temperature), settings)
    _show(selection)
    return selection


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
        for wording, _, reason in its[:_REJECTIONS_SHOWN]:
            console.print(f"  {wording.text!r} for {wording.instruction!r}: {reason}")
    if short := selection.unfilled():
        console.print(
            f"{len(short)} of {len(selection.tasks.instructions) * len(TYPES)} sets have fewer "
            f"than {selection.count} wordings, such as the {short[0].type} ones of "
            f"{short[0].instruction!r}. More --rounds or a stronger --model gives more."
        )
