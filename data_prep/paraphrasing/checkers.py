"""Check that a rewording means what its instruction does, and that a near miss does not.

Any one checker can reject it.
"""

from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Protocol

import torch

from densejudge.data_prep.episodes.episode import Episode, Wording
from densejudge.data_prep.language.details import Details
from densejudge.data_prep.language.embedding import Embedder
from densejudge.data_prep.language.entailment import Entailment
from densejudge.data_prep.language.normalisation import alphanumeric, normalise_text

_NEAREST_OTHERS = 2  # other tasks to check a wording against; each costs two entailment passes


class Checker(Protocol):
    name: str

    def rejection_reason(self, wording: Wording) -> str | None: ...


class TaskIndex:
    """The data's instructions. Two of them are one task only if some episodes' `task` says so."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        spellings: dict[str, str] = {}
        self._tasks: dict[str, set[str]] = defaultdict(set)
        for episode in episodes:
            if key := alphanumeric(episode.instruction):
                # Keyed as the wordings table is, so that every spelling gets its wordings.
                spellings.setdefault(normalise_text(episode.instruction), episode.instruction)
                self._tasks[key].add(episode.task)
        self.instructions = list(spellings.values())

    def is_same_task(self, instruction: str, text: str) -> bool:
        """Whether the text is an instruction of the same task."""
        return not self._tasks[alphanumeric(instruction)].isdisjoint(
            self._tasks.get(alphanumeric(text), ())
        )


class OtherTaskChecker:
    """Rejects a rewording that stands for another task, and a near miss that stands for its own."""

    name = "other task"

    def __init__(self, tasks: TaskIndex, known: Iterable[Wording]) -> None:
        self.tasks = tasks
        self._instruction_of = {alphanumeric(w.text): w.instruction for w in known if w.same_task}
        self._instruction_of |= {alphanumeric(text): text for text in tasks.instructions}

    def rejection_reason(self, wording: Wording) -> str | None:
        instruction = self._instruction_of.get(alphanumeric(wording.text))
        if instruction is None:
            return None
        if self.tasks.is_same_task(wording.instruction, instruction) == wording.same_task:
            return None
        return f"it stands for {instruction!r}"


class DetailsChecker:
    """Rejects a rewording that changes a colour, number or side, or reverses the meaning."""

    name = "details"

    def rejection_reason(self, wording: Wording) -> str | None:
        if not wording.same_task:
            return None
        return Details.of(wording.text).difference_from(Details.of(wording.instruction))


class SimilarityChecker:
    """Rejects a rewording whose embedding is far from the instruction's.

    Entailment alone has let "Release the box" pass for "Open the drawer".
    """

    name = "similarity"

    def __init__(self, embedder: Embedder, threshold: float) -> None:
        self.embedder, self.threshold = embedder, threshold

    def rejection_reason(self, wording: Wording) -> str | None:
        if not wording.same_task:
            return None
        instruction, text = self.embedder.embed([wording.instruction, wording.text])
        similarity = instruction @ text
        if similarity < self.threshold:
            return f"it is far from the instruction ({similarity:.2f})"
        return None


class EntailmentChecker:
    """Rejects a rewording unless entailment holds both ways, and better than for any other task.

    It rejects a near miss if entailment holds either way, unless its details clearly differ.
    """

    def __init__(
        self, model: str, device: torch.device, threshold: float, tasks: TaskIndex
    ) -> None:
        self.name, self.threshold, self.tasks = f"entailment by {model}", threshold, tasks
        self._entailment = Entailment(model, device)

    def rejection_reason(self, wording: Wording) -> str | None:
        return self._of_rewording(wording) if wording.same_task else self._of_near_miss(wording)

    def _of_near_miss(self, wording: Wording) -> str | None:
        details, meant = Details.of(wording.text), Details.of(wording.instruction)
        if details.negated != meant.negated or details.conflict_with(meant):
            return None
        chance = self._entailment.both_ways(wording.text, [wording.instruction]).max()
        return f"it may mean the same ({chance:.2f})" if chance >= self.threshold else None

    def _of_rewording(self, wording: Wording) -> str | None:
        [(follows, implies)] = self._entailment.both_ways(wording.text, [wording.instruction])
        if follows < self.threshold:
            return f"it does not follow from the instruction ({follows:.2f})"
        if implies < self.threshold:
            return f"the instruction does not follow from it ({implies:.2f})"
        others = [
            t
            for t in self.tasks.instructions
            if not self.tasks.is_same_task(wording.instruction, t)
        ]
        for other in get_close_matches(wording.text, others, _NEAREST_OTHERS, cutoff=0):
            if self._entailment.both_ways(wording.text, [other]).min() >= min(follows, implies):
                return f"it fits {other!r} as well"
        return None
