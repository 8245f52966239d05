"""Find which of a few instructions a text means, from one wording of each.

A sentence embedding names the nearest few. It cannot tell "on the plate" from "next to the plate",
so a lookup of details and a multilingual entailment model choose among them. That model overlooks
swapped roles and other places, so a larger one may then veto its choice.
"""

import logging
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.language.details import Details
from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING, Embedder
from densejudge.data_prep.language.entailment import Entailment
from densejudge.errors import UserError
from densejudge.hub import after_moving

log = logging.getLogger(__name__)

ENTAILMENT_MODEL = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
VETO_MODEL = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"

# These were chosen on scripts/wordings/validation.csv.
_CANDIDATES = 3
_MIN_SIMILARITY = 0.4
# The chances of entailment are low, since a model often denies that "cup" follows from "mug", or an
# action from its goal, while it accepts the other direction.
_MIN_MEAN_ENTAILMENT = 0.2
_VETO_BELOW_ENTAILMENT = 0.005  # in either direction
_VETO_ABOVE_CONTRADICTION = 0.5


@cache
def text_models() -> tuple[Embedder, Entailment, Entailment] | None:
    """Every judge of a process shares these. None if they cannot be loaded, as with no network."""
    try:
        with torch.random.fork_rng(devices=[]):
            embedder = Embedder(after_moving(DEFAULT_EMBEDDING), "cpu")
            entailment, veto = (
                Entailment(after_moving(name), torch.device("cpu"))
                for name in (ENTAILMENT_MODEL, VETO_MODEL)
            )
            return embedder, entailment, veto
    except UserError as error:
        log.warning(f"The judge will know its instructions only by their exact words. {error}")
        return None


class MeaningMatcher:
    def __init__(
        self,
        instructions: Sequence[str],
        embedder: Embedder,
        entailment: Entailment,
        veto: Entailment,
    ) -> None:
        self._instructions, self._embedder = instructions, embedder
        self._entailment, self._veto = entailment, veto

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
        sentences = list(map(_as_sentence, candidates))
        chances = self._entailment.both_ways(_as_sentence(text), sentences).mean(axis=1)
        best = candidates[chances.argmax()]
        if chances.max() < _MIN_MEAN_ENTAILMENT or self._is_vetoed(text, best):
            return None
        return best

    def _is_vetoed(self, text: str, instruction: str) -> bool:
        chances = self._veto.chances(_as_sentence(text), [_as_sentence(instruction)])
        return bool(
            chances["entailment"].min() < _VETO_BELOW_ENTAILMENT
            or chances["contradiction"].max() > _VETO_ABOVE_CONTRADICTION
        )

    @cached_property
    def _vectors(self) -> FloatArray:
        return self._embedder.embed(self._instructions)


def _as_sentence(text: str) -> str:
    """The entailment model learned from whole sentences, and case must not change its answer."""
    text = " ".join(text.split()).capitalize()
    return f"{text}." if text[-1:].isalnum() else text
