"""Reasons to doubt that a wording means what its instruction does. One objection removes it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Protocol

import torch
from transformers import AutoModelForSequenceClassification

from densejudge.data_prep.episodes.episode import Episode, Wording
from densejudge.data_prep.language.details import NAMING_KINDS, Details
from densejudge.data_prep.language.embedding import Embedder
from densejudge.data_prep.language.loading import load_model
from densejudge.data_prep.language.normalisation import alphanumeric, same_text
from densejudge.errors import UserError

_RIVALS = 2  # each costs up to two more passes of the entailment model for a wording


class Checker(Protocol):
    name: str

    def objection(self, wording: Wording) -> str | None: ...


class Tasks:
    """The data's instructions. Two of them are one task only if some episodes' `task` says so."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        spellings: dict[str, str] = {}
        self._tasks: dict[str, set[str]] = defaultdict(set)
        for episode in episodes:
            if key := alphanumeric(episode.instruction):
                # As the table's reader looks them up, or a spelling would be left without wordings.
                spellings.setdefault(same_text(episode.instruction), episode.instruction)
                self._tasks[key].add(episode.task)
        self.instructions = list(spellings.values())

    def same(self, instruction: str, text: str) -> bool:
        """Whether the text is an instruction of the same task."""
        return not self._tasks[alphanumeric(instruction)].isdisjoint(
            self._tasks.get(alphanumeric(text), ())
        )


class OtherTask:
    """A wording may not be what another task is called, or it would teach both verdicts."""

    name = "other task"

    def __init__(self, tasks: Tasks, known: Iterable[Wording]) -> None:
        self.tasks = tasks
        self._owners = {alphanumeric(wording.text): wording.instruction for wording in known}
        self._owners |= {alphanumeric(text): text for text in tasks.instructions}

    def objection(self, wording: Wording) -> str | None:
        owner = self._owners.get(alphanumeric(wording.text))
        if owner is None or self.tasks.same(wording.instruction, owner):
            return None
        return f"it stands for {owner!r}"


class SameDetails:
    """Colours, numbers and sides stay as they are, and nothing turns into its opposite."""

    name = "details"

    def objection(self, wording: Wording) -> str | None:
        said, meant = Details.of(wording.text), Details.of(wording.instruction)
        if said.question and not meant.question:
            return "it is a question, not a request"
        if said.negated != meant.negated:
            return f"it {'adds' if said.negated else 'drops'} a negation"
        if conflict := said.conflict_with(meant):
            return conflict
        for kind in NAMING_KINDS:
            if changed := said.values(kind) ^ meant.values(kind):
                verb = "adds" if min(changed) in said.values(kind) else "drops"
                return f"it {verb} the {kind} {min(changed)}"
        return None


class Similarity:
    """Entailment alone has let "Release the box" pass for "Open the drawer"."""

    name = "similarity"

    def __init__(self, embedder: Embedder, threshold: float) -> None:
        self.embedder, self.threshold = embedder, threshold

    def objection(self, wording: Wording) -> str | None:
        instruction, text = self.embedder.embed([wording.instruction, wording.text])
        similarity = instruction @ text
        if similarity < self.threshold:
            return f"it is far from the instruction ({similarity:.2f})"
        return None


class Entailment:
    """Each text must follow from the other, and no other task may fit the wording as well."""

    def __init__(self, model: str, device: torch.device, threshold: float, tasks: Tasks) -> None:
        self.name, self.threshold, self.tasks = f"entailment by {model}", threshold, tasks
        self.model, self.tokenizer = load_model(
            model, AutoModelForSequenceClassification, device, dtype="float32"
        )
        labels = {name.lower(): index for index, name in self.model.config.id2label.items()}
        if "entailment" not in labels:
            raise UserError(
                f"{model}: its labels are {', '.join(labels)}, and none is entailment. Give "
                "--entailment_models a model trained on natural language inference."
            )
        self._label = labels["entailment"]

    def objection(self, wording: Wording) -> str | None:
        follows, implies = self._both_ways(wording.text, [wording.instruction])[0]
        if follows < self.threshold:
            return f"it does not follow from the instruction ({follows:.2f})"
        if implies < self.threshold:
            return f"the instruction does not follow from it ({implies:.2f})"
        others = [t for t in self.tasks.instructions if not self.tasks.same(wording.instruction, t)]
        rivals = get_close_matches(wording.text, others, _RIVALS, cutoff=0)
        for rival, fit in zip(rivals, self._both_ways(wording.text, rivals), strict=True):
            if min(fit) >= min(follows, implies):
                return f"it fits {rival!r} as well"
        return None

    @torch.inference_mode()
    def _both_ways(self, text: str, instructions: Sequence[str]) -> list[list[float]]:
        """For each instruction, the chance that it entails the text, and the reverse."""
        if not instructions:
            return []
        pairs = [pair for one in instructions for pair in ((one, text), (text, one))]
        inputs = self.tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")
        logits = self.model(**inputs.to(self.model.device)).logits
        return logits.softmax(-1)[:, self._label].view(-1, 2).tolist()
