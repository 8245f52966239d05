"""The paper's form of AutoEval-S: the language model writes the verdict."""

from collections.abc import Collection, Sequence
from itertools import chain

from torch import Tensor

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.grader.inputs import EpisodeSummary, GraderInput, GradingModel
from densejudge.models.grader.verdict import (
    CHOICES,
    FIELDS,
    UNLABELLED,
    Verdict,
    field_name,
    field_value,
)

Choices = Sequence[str]  # a choice for each field in order, perhaps stopping early


class TextModel(GradingModel):
    def __init__(
        self, backbone: Backbone, trained_fields: Collection[str], *, closes_thinking: bool
    ) -> None:
        super().__init__(backbone)
        self.trained_fields = trained_fields
        # A Thinking model's template opens <think>, and a verdict belongs after it is closed.
        closes = closes_thinking and backbone.processor.opens_thinking
        self._closing_ids = backbone.processor.markup_ids("\n</think>\n") if closes else []

    def predict(self, inputs: Sequence[tuple[EpisodeSummary, str, Sequence[Choices]]]) -> Tensor:
        """Log-probabilities [answers, fields, 2] of each field's name and value, as written.

        Each input is a summary, an instruction and the answers that share them.
        """
        prompts, parts = [], []
        for summary, instruction, answers in inputs:
            tokenized = [self._tokenize(answer) for answer in answers]
            completions = [[*self._closing_ids, *chain(*answer)] for answer in tokenized]
            prompts.append(Prompt(instruction, summary.context, [[]] * len(answers), completions))
            parts += tokenized
        return self.backbone.log_likelihoods(prompts, parts).view(len(parts), -1, 2)

    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        """Greedy generation, held to the format: each field takes its likeliest legal value."""
        written: list[list[str]] = [[] for _ in inputs]
        likelihoods = {}  # by field, [inputs, choices]
        for field in FIELDS:
            choices = CHOICES[field]
            answered = [
                (summary, instruction, [[*so_far, choice] for choice in choices])
                for (summary, instruction), so_far in zip(inputs, written, strict=True)
            ]
            likelihoods[field] = self.predict(answered)[:, -1, 1].view(len(inputs), -1)
            for so_far, best in zip(written, likelihoods[field].argmax(1).tolist(), strict=True):
                # A field without labels stood as a placeholder in training.
                so_far.append(choices[best] if field in self.trained_fields else UNLABELLED)
        scores = [float(CHOICES["score"][best]) for best in likelihoods["score"].argmax(1).tolist()]
        success, source = (likelihoods[f].diff()[:, 0].tolist() for f in ("success", "source"))
        return list(map(Verdict, scores, success, source))

    def _tokenize(self, answer: Choices) -> list[list[int]]:
        texts = [
            t for f, c in zip(FIELDS, answer, strict=False) for t in (field_name(f), field_value(c))
        ]
        return [self.backbone.processor.text_ids(text) for text in texts]
