"""Check that a wording means what its instruction does. Any one checker can reject it."""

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
from densejudge.data_prep.language.normalisation import alphanumeric, normalise_text
from densejudge.errors import UserError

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
    """Rejects a wording that is another task's instruction or wording."""

    name = "other task"

    def __init__(self, tasks: TaskIndex, known: Iterable[Wording]) -> None:
        self.tasks = tasks
        self._instruction_of = {
            alphanumeric(wording.text): wording.instruction for wording in known
        }
        self._instruction_of |= {alphanumeric(text): text for text in tasks.instructions}

    def rejection_reason(self, wording: Wording) -> str | None:
        instruction = self._instruction_of.get(alphanumeric(wording.text))
        if instruction is None or self.tasks.is_same_task(wording.instruction, instruction):
            return None
        return f"it stands for {instruction!r}"


class DetailsChecker:
    """Rejects a wording that changes a colour, number or side, or reverses the meaning."""

    name = "details"

    def rejection_reason(self, wording: Wording) -> str | None:
        in_wording, in_instruction = Details.of(wording.text), Details.of(wording.instruction)
        if in_wording.question and not in_instruction.question:
            return "it is a question, not a request"
        if in_wording.negated != in_instruction.negated:
            return f"it {'adds' if in_wording.negated else 'drops'} a negation"
        if conflict := in_wording.conflict_with(in_instruction):
            return conflict
        for kind in NAMING_KINDS:
            if changed := in_wording.values(kind) ^ in_instruction.values(kind):
                verb = "adds" if min(changed) in in_wording.values(kind) else "drops"
                return f"it {verb} the {kind} {min(changed)}"
        return None


class SimilarityChecker:
    """Rejects a wording whose embedding is far from the instruction's.

    Entailment alone has let "Release the box" pass for "Open the drawer".
    """

    name = "similarity"

    def __init__(self, embedder: Embedder, threshold: float) -> None:
        self.embedder, self.threshold = embedder, threshold

    def rejection_reason(self, wording: Wording) -> str | None:
        instruction, text = self.embedder.embed([wording.instruction, wording.text])
        similarity = instruction @ text
        if similarity < self.threshold:
            return f"it is far from the instruction ({similarity:.2f})"
        return None


class EntailmentChecker:
    """Rejects a wording unless entailment holds both ways, and better than for any other task."""

    def __init__(
        self, model: str, device: torch.device, threshold: float, tasks: TaskIndex
    ) -> None:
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

    def rejection_reason(self, wording: Wording) -> str | None:
        follows, implies = self._entailment_both_ways(wording.text, [wording.instruction])[0]
        if follows < self.threshold:
            return f"it does not follow from the instruction ({follows:.2f})"
        if implies < self.threshold:
            return f"the instruction does not follow from it ({implies:.2f})"
        others = [
            t
            for t in self.tasks.instructions
            if not self.tasks.is_same_task(wording.instruction, t)
        ]
        nearest = get_close_matches(wording.text, others, _NEAREST_OTHERS, cutoff=0)
        fits = self._entailment_both_ways(wording.text, nearest)
        for other, fit in zip(nearest, fits, strict=True):
            if min(fit) >= min(follows, implies):
                return f"it fits {other!r} as well"
        return None

    @torch.inference_mode()
    def _entailment_both_ways(self, text: str, instructions: Sequence[str]) -> list[list[float]]:
        """For each instruction, the chance that it entails the text, and the reverse."""
        if not instructions:
            return []
        pairs = [pair for one in instructions for pair in ((one, text), (text, one))]
        inputs = self.tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")
        logits = self.model(**inputs.to(self.model.device)).logits
        return logits.softmax(-1)[:, self._label].view(-1, 2).tolist()
