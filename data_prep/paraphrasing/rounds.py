"""Generate candidates, round after round, until the checkers have passed enough wordings."""

from collections.abc import Sequence

import torch
from tqdm import tqdm

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode, Wording
from densejudge.data_prep.language.embedding import Embedder
from densejudge.data_prep.paraphrasing import checkers
from densejudge.data_prep.paraphrasing.generator import Request, WordingGenerator
from densejudge.data_prep.paraphrasing.selection import WordingFilter
from densejudge.data_prep.paraphrasing.settings import ParaphraseSettings
from densejudge.data_prep.paraphrasing.types import TYPES
from densejudge.pretrained import chosen_device


def generate_and_filter(
    episodes: Sequence[Episode],
    known: Sequence[Wording],
    settings: ParaphraseSettings,
    requests: Sequence[Request],
) -> WordingFilter:
    """No candidate may be confused with the episodes' other instructions, or a `known` wording."""
    tasks, threshold = checkers.TaskIndex(episodes), settings.entailment_threshold
    device = chosen_device(settings.device)
    embedder = Embedder(settings.embedding_model, settings.device)
    all_checkers: list[checkers.Checker] = [
        checkers.OtherTaskChecker(tasks, known),
        checkers.DetailsChecker(),
        checkers.SimilarityChecker(embedder, settings.similarity_threshold),
        *(
            checkers.EntailmentChecker(m, device, threshold, tasks)
            for m in settings.entailment_models
        ),
    ]
    selection = WordingFilter(tasks, all_checkers, settings.per_type)
    generator = WordingGenerator(settings.model, device, settings.temperature, settings.dtype)
    _generate_rounds(selection, generator, settings, requests)
    return selection


def _generate_rounds(
    selection: WordingFilter,
    generator: WordingGenerator,
    settings: ParaphraseSettings,
    wanted: Sequence[Request],
) -> None:
    torch.manual_seed(settings.seed)
    empty = 0
    for number in range(1, settings.rounds + 1):
        if not (requests := selection.unfilled(wanted)):
            break
        for first in tqdm(
            range(0, len(requests), settings.batch_size),
            f"Writing wordings, round {number}",
            leave=False,
        ):
            batch = requests[first : first + settings.batch_size]
            for request, texts in zip(batch, generator.generate(batch), strict=True):
                empty += not texts
                for text in texts:
                    same_task = TYPES[request.type].same_task
                    selection.add(
                        Wording(request.instruction, text, request.type, same_task=same_task)
                    )
    if empty:
        console.print(f"{empty} of the model's replies held no list of wordings.")
