"""The paper's form of AutoEval-S: the language model writes the verdict."""

from collections.abc import Collection, Sequence

from torch import Tensor

from densejudge.models.backbone import Backbone
from densejudge.models.grader.inputs import Case, GradingModel, View
from densejudge.models.grader.verdict import (
    CHOICES,
    FIELDS,
    UNLABELLED,
    Verdict,
    field_name,
    field_value,
)
from densejudge.models.packing import Prompt, reply_likelihoods

Answer = Sequence[str]  # a choice for each field in order, perhaps stopping early


class TextModel(GradingModel):
    def __init__(self, backbone: Backbone, taught: Collection[str]) -> None:
        super().__init__(backbone)
        self.taught = taught

    def read(self, cases: Sequence[tuple[View, str, Sequence[Answer]]]) -> Tensor:
        """Log-probabilities [answers, fields, 2] of each field's name and value, as written.

        Each case is a view, an instruction and answers that share them.
        """
        prompts, parts = [], []
        for view, instruction, answers in cases:
            spelt = [self._spell(answer) for answer in answers]
            replies = [[token for part in answer for token in part] for answer in spelt]
            prompts.append(Prompt(instruction, view.context, [[]] * len(answers), replies))
            parts += spelt
        return reply_likelihoods(self.backbone, prompts, parts).view(len(parts), -1, 2)

    def verdicts(self, cases: Sequence[Case]) -> list[Verdict]:
        return [self._verdict(*case) for case in cases]

    def _verdict(self, view: View, instruction: str) -> Verdict:
        """Greedy generation, held to the format: each field takes its likeliest legal value."""
        written: list[str] = []
        likelihoods = {}
        for field in FIELDS:
            answers = [[*written, choice] for choice in CHOICES[field]]
            likelihoods[field] = self.read([(view, instruction, answers)])[:, -1, 1]
            best = CHOICES[field][int(likelihoods[field].argmax())]
            written.append(best if field in self.taught else UNLABELLED)  # as it stood in training
        success, source = (float(likelihoods[field].diff()) for field in ("success", "source"))
        return Verdict(float(CHOICES["score"][int(likelihoods["score"].argmax())]), success, source)

    def _spell(self, answer: Answer) -> list[list[int]]:
        texts = [
            t for f, c in zip(FIELDS, answer, strict=False) for t in (field_name(f), field_value(c))
        ]
        return [self.backbone.text_tokens(text) for text in texts]
