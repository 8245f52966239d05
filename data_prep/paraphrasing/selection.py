"""Gather candidates until enough have passed every checker, then reserve some for testing."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from densejudge.data_prep.episodes.episode import Use, Wording
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.paraphrasing.checkers import Checker, TaskIndex
from densejudge.data_prep.paraphrasing.generator import Request
from densejudge.data_prep.paraphrasing.types import TYPES

SHARED = "shared by two tasks"


class Rejection(NamedTuple):
    wording: Wording
    checker: str
    reason: str


class WordingFilter:
    """Sorts candidate wordings into kept, rejected, repeated and surplus."""

    def __init__(self, tasks: TaskIndex, checkers: Sequence[Checker], count: int) -> None:
        self.tasks, self.checkers, self.count = tasks, checkers, count
        self.rejected: list[Rejection] = []
        self.repeats = self.surplus = 0
        self._kept: dict[str, Wording] = {}
        self._near_misses: list[Wording] = []  # two tasks may share one
        self._filled: Counter[Request] = Counter()
        self._tried: set[tuple[str, str]] = set()
        self._shared: set[str] = set()

    @property
    def kept(self) -> list[Wording]:
        return [*self._kept.values(), *self._near_misses]

    def unfilled(self, requests: Iterable[Request]) -> list[Request]:
        return [request for request in requests if self._filled[request] < self.count]

    def add(self, wording: Wording) -> None:
        text, request = alphanumeric(wording.text), Request(wording.instruction, wording.type)
        if self._is_repeat(wording):
            self.repeats += 1
            return
        if self._filled[request] >= self.count:
            self.surplus += 1
            return
        self._tried.add((wording.instruction, text))
        for checker in self.checkers:
            if reason := checker.rejection_reason(wording):
                self.rejected.append(Rejection(wording, checker.name, reason))
                return
        if not wording.same_task:
            self._near_misses.append(wording)
            self._filled[request] += 1
        elif text in self._kept or text in self._shared:
            self._reject_shared(wording)
        else:
            self._kept[text] = wording
            self._filled[request] += 1

    def _is_repeat(self, wording: Wording) -> bool:
        """Whether the task already has this text, which could then land in both splits."""
        instruction, text = wording.instruction, alphanumeric(wording.text)
        return (
            (instruction, text) in self._tried
            or self.tasks.is_same_task(instruction, wording.text)
            or (
                text in self._kept
                and self.tasks.is_same_task(instruction, self._kept[text].instruction)
            )
        )

    def _reject_shared(self, wording: Wording) -> None:
        duplicates = [wording]
        if first := self._kept.pop(alphanumeric(wording.text), None):
            self._filled[Request(first.instruction, first.type)] -= 1
            duplicates.append(first)
        self._shared.add(alphanumeric(wording.text))
        self.rejected += [
            Rejection(w, SHARED, "it passed for another task too") for w in duplicates
        ]


def with_splits(
    wordings: Iterable[Wording], test_share: float, known: Iterable[Wording], seed: int
) -> list[Wording]:
    """Reserve a share of each instruction's wordings of each type, and one if there are two.

    A wording that is `known` from the data keeps its split: a judge may have been trained on it.
    """
    known_splits = {
        (w.same_task, alphanumeric(w.text)): w.use
        for w in sorted(known, key=lambda w: w.use == "test")
    }
    groups: dict[tuple[str, int], list[Wording]] = defaultdict(list)
    for wording in wordings:
        groups[wording.instruction, list(TYPES).index(wording.type)].append(wording)
    rng, result = random.Random(seed), []
    for _, group in sorted(groups.items()):
        texts = [(wording.same_task, alphanumeric(wording.text)) for wording in group]
        at_least = 1 if test_share else 0
        wanted = min(max(round(test_share * len(texts)), at_least), len(texts) - 1)
        wanted -= sum(known_splits.get(text) == "test" for text in texts)
        free = [text for text in texts if text not in known_splits]
        chosen = rng.sample(free, min(max(wanted, 0), len(free)))
        uses: dict[tuple[bool, str], Use] = {**dict.fromkeys(chosen, "test"), **known_splits}
        placed = (replace(w, use=uses.get(t, "train")) for w, t in zip(group, texts, strict=True))
        result += sorted(placed, key=lambda wording: wording.use == "test")
    return result
