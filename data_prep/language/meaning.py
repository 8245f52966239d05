"""Find which of a few instructions a text means, from one wording of each.

A sentence embedding names the nearest few. It cannot tell "on the plate" from "next to the plate",
so a lookup of details and an entailment model then decide.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import TypeVar

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.language.details import Details
from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING, Embedder
from densejudge.data_prep.language.entailment import Entailment
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.errors import UserError
from densejudge.hub import after_moving

log = logging.getLogger(__name__)

ModelT = TypeVar("ModelT")

# The English model is larger, and notices the swapped roles and other places that the other misses.
ENGLISH_MODEL = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
MULTILINGUAL_MODEL = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"

# These were chosen on scripts/wordings/validation.csv.
_CANDIDATES = 3
_MIN_SIMILARITY = 0.4
# In each direction. It is low, since a model often doubts that "mug" follows from "cup", or an
# action from its goal. For another object or an added step, the chance is lower still.
_MIN_ENTAILMENT = 0.01
_MAX_CONTRADICTION = 0.5

_PAIRS_KEPT = 4096


@cache
def embedding_model() -> Embedder | None:
    return _load(lambda: Embedder(after_moving(DEFAULT_EMBEDDING), "cpu"))


@cache
def entailment_model(name: str) -> Entailment | None:
    return _load(lambda: Entailment(after_moving(name), torch.device("cpu")))


def _load(build: Callable[[], ModelT]) -> ModelT | None:
    """None if the model cannot be loaded, as with no network."""
    try:
        with torch.random.fork_rng(devices=[]):
            return build()
    except UserError as error:
        log.warning(f"The judge will know its instructions only by their exact words. {error}")
        return None


class MeaningMatcher:
    def __init__(self, instructions: Sequence[str], embedder: Embedder) -> None:
        self._instructions, self._embedder = instructions, embedder

    def match(self, text: str) -> str | None:
        """The instruction that means the same as the text, or None."""
        details, similarities = Details.of(text), self._vectors @ self._embedder.embed([text])[0]
        nearest = (at for at in np.argsort(-similarities) if similarities[at] >= _MIN_SIMILARITY)
        candidates = [
            self._instructions[at]
            for at in nearest
            if details.difference_from(Details.of(self._instructions[at])) is None
        ][:_CANDIDATES]
        if not candidates:
            return None
        is_english = alphanumeric("".join([text, *candidates])).isascii()
        model = entailment_model(ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL)
        if model is None:
            return None
        agreement = {candidate: _agreement(model, text, candidate) for candidate in candidates}
        return max(candidates, key=agreement.__getitem__) if any(agreement.values()) else None

    @cached_property
    def _vectors(self) -> FloatArray:
        return self._embedder.embed(self._instructions)


@lru_cache(_PAIRS_KEPT)  # a run asks the same of each of its checkpoints
def _agreement(model: Entailment, text: str, instruction: str) -> float:
    """The mean chance that each follows from the other, or 0 if their meanings differ."""
    chances = model.chances(_as_sentence(text), [_as_sentence(instruction)])
    entailment, contradiction = chances["entailment"], chances["contradiction"]
    if entailment.min() < _MIN_ENTAILMENT or contradiction.max() > _MAX_CONTRADICTION:
        return 0.0
    return float(entailment.mean())


def _as_sentence(text: str) -> str:
    """The entailment model learned from whole sentences, and case must not change its answer."""
    text = " ".join(text.split()).capitalize()
    return f"{text}." if text[-1:].isalnum() else text
