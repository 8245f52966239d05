"""Find which of a few instructions a text means, from one wording of each.

A sentence embedding names the nearest few. It cannot tell "on the plate" from "next to the plate",
so a lookup of details and an entailment model then decide.
"""

import logging
import re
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

# These were chosen on scripts/wordings/validation.csv.
_CANDIDATES = 3
_MIN_SIMILARITY = 0.4
# Of the mean over both directions. It is under a half, since the model often denies that "cup"
# follows from "mug", or an action from its goal, while it accepts the other direction.
_MIN_ENTAILMENT = 0.4
_BEFORE_LAST_STEP = re.compile(r"(.+)(?: and | then |然后|并且|再)")


@cache
def text_models() -> tuple[Embedder, Entailment] | None:
    """Every judge of a process shares these. None if they cannot be loaded, as with no network."""
    try:
        with torch.random.fork_rng(devices=[]):
            embedder = Embedder(after_moving(DEFAULT_EMBEDDING), "cpu")
            return embedder, Entailment(after_moving(ENTAILMENT_MODEL), torch.device("cpu"))
    except UserError as error:
        log.warning(f"The judge will know its instructions only by their exact words. {error}")
        return None


class MeaningMatcher:
    def __init__(self, instructions: Sequence[str], embedder: Embedder, entailment: Entailment):
        self._instructions, self._embedder, self._entailment = instructions, embedder, entailment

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
        if chances.max() < _MIN_ENTAILMENT:
            return None
        return None if self._goes_beyond(text, best) or self._goes_beyond(best, text) else best

    def _goes_beyond(self, text: str, other: str) -> bool:
        """Whether the text has done the other before its last step: "fold it and stow it"."""
        if (earlier := _BEFORE_LAST_STEP.match(text)) is None:
            return False
        steps = _as_sentence(earlier[1].removesuffix(" and").rstrip(" ,，"))
        [(_, implies)] = self._entailment.both_ways(steps, [_as_sentence(other)])
        return bool(implies >= 0.5)

    @cached_property
    def _vectors(self) -> FloatArray:
        return self._embedder.embed(self._instructions)


def _as_sentence(text: str) -> str:
    """The entailment model learned from whole sentences, and case must not change its answer."""
    text = " ".join(text.split()).capitalize()
    return f"{text}." if text[-1:].isalnum() else text
