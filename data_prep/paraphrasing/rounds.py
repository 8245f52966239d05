"""Generate candidates, round after round, until the checkers have passed enough wordings."""

from collections import Counter
from collections.abc import Sequence

import torch
from tqdm import tqdm

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode, Wording
from densejudge.data_prep.language.embedding import Embedder
from densejudge.data_prep.paraphrasing import checkers
from densejudge.data_prep.paraphrasing.generator import TYPES, WordingGenerator
from densejudge.data_prep.paraphrasing.selection import SHARED, WordingFilter
from densejudge.data_prep.paraphrasing.settings import ParaphraseSettings
from densejudge.data_prep.tables.wordings import own_wordings
from densejudge.pretrained import chosen_device

_REJECTIONS_SHOWN = 3


def generate_and_filter(episodes: Sequence[Episode], settings: ParaphraseSettings) -> WordingFilter:
    tasks, threshold = checkers.TaskIndex(episodes), settings.entailment_threshold
    device = chosen_device(settings.device)
    embedder = Embedder(settings.embedding_model, settings.device)
    all_checkers: list[checkers.Checker] = [
        checkers.OtherTaskChecker(tasks, own_wordings(episodes)),
        checkers.DetailsChecker(),
        checkers.SimilarityChecker(embedder, settings.similarity_threshold),
        *(
            checkers.EntailmentChecker(m, device, threshold, tasks)
            for m in settings.entailment_models
        ),
    ]
    selection = WordingFilter(tasks, all_checkers, settings.per_type)
    _generate_rounds(
        selection, WordingGenerator(settings.model, device, settings.temperature), settings
    )
    _print_summary(selection)
    return selection


def _generate_rounds(
    selection: WordingFilter, generator: WordingGenerator, settings: ParaphraseSettings
) -> None:
    torch.manual_seed(settings.seed)
    empty = 0
    for number in range(1, settings.rounds + 1):
        if not (requests := selection.unfilled()):
            break
        for first in tqdm(range(0, len(requests), settings.batch_size), f"Round {number}"):
            batch = requests[first : first + settings.batch_size]
            for request, texts in zip(batch, generator.generate(batch), strict=True):
                empty += not texts
                for text in texts:
                    selection.add(Wording(request.instruction, text, request.type))
    if empty:
        console.print(f"{empty} of the model's replies held no list of wordings.")


def _print_summary(selection: WordingFilter) -> None:
    kept, rejected = Counter(wording.type for wording in selection.kept), selection.rejected
    console.print(
        f"Of {kept.total() + len(rejected) + selection.repeats + selection.surplus} candidates, "
        f"{selection.repeats} were repeats, {selection.surplus} were not needed, {len(rejected)} "
        f"were rejected and {kept.total()} were kept "
        f"({', '.join(f'{kept[type]} {type}' for type in TYPES)})."
    )
    for name in [*(checker.name for checker in selection.checkers), SHARED]:
        by_checker = [rejection for rejection in rejected if rejection.checker == name]
        console.print(f"{name}: {len(by_checker)} rejected")
        for wording, _, reason in by_checker[:_REJECTIONS_SHOWN]:
            console.print(f"  {wording.text!r} for {wording.instruction!r}: {reason}")
    if short := selection.unfilled():
        console.print(
            f"{len(short)} of {len(selection.tasks.instructions) * len(TYPES)} sets have fewer "
            f"than {selection.count} wordings, such as the {short[0].type} ones of "
            f"{short[0].instruction!r}. More --rounds or a stronger --model gives more."
        )
