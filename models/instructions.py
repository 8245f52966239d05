"""The instructions of a judge that cannot read others, and the routing of a new text to one.

A few-shot judge reads no instruction, and a cut backbone knows only the sentences that it was
trained on. So each is shown the instruction of its own that a text means. If the text means none of
them, the judge gives no verdict.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

from pydantic import BaseModel

from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.models.judge import UNNAMED_TASK

_TEXTS_KEPT = 4096


class KnownInstructions(BaseModel):
    """It holds the user's text, so an export leaves it out."""

    wordings: dict[str, list[str]]  # by instruction
    near_misses: list[str] = []  # texts that mean none of them

    @classmethod
    def of(
        cls, instructions: Iterable[str], wordings: Wordings, parent: "KnownInstructions | None"
    ) -> "KnownInstructions | None":
        """These instructions and the parent's. None if no task has a name."""
        named = sorted(set(instructions) - {UNNAMED_TASK})
        known = {text: [w.text for w in wordings.of(text, "train")] for text in named}
        near_misses = {w.text for text in named for w in wordings.near_misses(text, "train")}
        if parent is not None:
            known, near_misses = parent.wordings | known, near_misses.union(parent.near_misses)
        return cls(wordings=known, near_misses=sorted(near_misses)) if known else None

    def route(self, text: str) -> str | None:
        """The instruction that the text means, or None. Only a new text needs a model."""
        if text in self.wordings or text == UNNAMED_TASK:
            return text
        spelling = alphanumeric(text)
        return self._listed[spelling] if spelling in self._listed else self._by_meaning(text)

    @cached_property
    def _listed(self) -> dict[str, str | None]:
        """A near miss of one task may be a wording or the instruction of another, which wins."""
        listed: dict[str, str | None] = dict.fromkeys(map(alphanumeric, self.near_misses))
        listed |= {alphanumeric(w): text for text, others in self.wordings.items() for w in others}
        return listed | {alphanumeric(text): text for text in self.wordings}

    @cached_property
    def _by_meaning(self) -> Callable[[str], str | None]:
        # Imported late, since sentence-transformers is slow to import and seldom needed.
        from densejudge.data_prep.language import meaning

        if (embedder := meaning.embedding_model()) is None:
            return lambda _: None
        return lru_cache(_TEXTS_KEPT)(meaning.MeaningMatcher(list(self.wordings), embedder).match)
