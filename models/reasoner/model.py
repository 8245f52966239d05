"""The language model as a reasoner: its prompt, its answers and their likelihoods."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import nan

import torch
from torch import Tensor

from densejudge.data_prep.episodes.causes import NO_CAUSE
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.processing import PromptProcessor
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.backbone.sampling import Sampling
from densejudge.models.batched import in_batches
from densejudge.models.grader.inputs import (
    EpisodeSummary,
    GraderInput,
    GradingModel,
    Part,
)
from densejudge.models.grader.verdict import CHOICES, Verdict
from densejudge.models.reasoner.answer import Answer, AnswerFormat, Broken
from densejudge.models.reasoner.connector import Connector
from densejudge.models.reasoner.settings import ReasonerSettings

_MIN_LOGIT = 1e-3


class ReasonerModel(GradingModel):
    def __init__(
        self,
        backbone: Backbone,
        settings: ReasonerSettings,
        fields: Sequence[str],
        causes: Sequence[str] = (),
    ) -> None:
        super().__init__(backbone)
        self.format = AnswerFormat(fields, causes)
        if settings.reasoning_tag == "auto":
            self.format = _with_suitable_tags(self.format, backbone.processor)
        self.max_new_tokens = settings.max_completion_length
        self.connector = Connector(backbone.hidden_size) if settings.connector_frames else None

    def soft_tokens(self, inputs: Sequence[GraderInput]) -> Tensor | None:
        """[inputs, tokens, hidden], which end each prompt. None if it is only text and images."""
        return None if self.connector is None else self.connector(self.backbone, inputs)

    def prompts(self, inputs: Sequence[GraderInput]) -> list[Prompt]:
        """The language model's input, in training and in use."""
        soft_tokens, prompts = self.soft_tokens(inputs), []
        for row, (summary, instruction) in enumerate(inputs):
            context = [*summary.context, self.format.request]
            if summary.last_frame is not None:
                context.append(summary.last_frame)
            if soft_tokens is not None:
                context.append(soft_tokens[row])
            prompts.append(Prompt(instruction, context, [[]]))
        return prompts

    def parts(self) -> dict[str, GradingModel]:
        """The language model is not listed, since it never learned to do without the connector."""
        if self.connector is None or "success" not in self.format.fields:
            return {}
        return {"connector": Part(self, self._connector_verdicts)}

    def _connector_verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        """The connector's only output is progress. That at the last frame stands for success."""
        assert self.connector is not None
        progress = self.connector.encoder(self.backbone, inputs).progress[:, -1]
        return [Verdict(nan, logit, nan) for logit in progress.logit(eps=1e-6).tolist()]

    def predict(self, answered: Sequence[tuple[EpisodeSummary, str, Sequence[str]]]) -> Tensor:
        """[inputs, parts]: the log-likelihood of each part of each answer, and of its end."""
        prompts = self.prompts([(summary, text) for summary, text, _ in answered])
        answers = [self.tokenize_answer(parts) for *_, parts in answered]
        completed = [
            prompt.with_completions([[*chain(*parts)]])
            for prompt, parts in zip(prompts, answers, strict=True)
        ]
        return self.backbone.log_likelihoods(completed, answers)

    def tokenize_answer(self, parts: Sequence[str]) -> list[list[int]]:
        """The ids of each part, and then the stop token."""
        processor = self.backbone.processor
        return [*map(processor.text_ids, parts), processor.stop_token_ids[:1]]

    def parse_completion(self, completion_ids: list[int]) -> Answer | Broken:
        processor = self.backbone.processor
        ended = completion_ids[-1] in processor.stop_token_ids
        text = processor.tokenizer.decode(completion_ids[:-1] if ended else completion_ids)
        if not ended:
            return Broken(f"it does not end within {self.max_new_tokens} tokens", text)
        return self.format.parse(text)

    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        prompts = self.prompts(inputs)
        completions = self.backbone.generate(prompts, Sampling(self.max_new_tokens))
        answers = [self.parse_completion(ids) for ids in completions]
        whole = [(p, a) for p, a in zip(prompts, answers, strict=True) if isinstance(a, Answer)]
        logits = iter(self._choice_logits(whole))
        return [
            _verdict(answer, next(logits))
            if isinstance(answer, Answer)
            else Verdict(nan, nan, nan, answer.text, f"the answer is broken: {answer.cause}")
            for answer in answers
        ]

    def answers_after(
        self, inputs: Sequence[GraderInput], reasonings: Sequence[str]
    ) -> list[Answer | Broken]:
        """The answers when the reasoning is written for the model, which gives only the verdict."""
        openings = [self.tokenize_answer([self.format.opening(text)])[0] for text in reasonings]
        prompts = [
            prompt.with_completions([ids])
            for prompt, ids in zip(self.prompts(inputs), openings, strict=True)
        ]
        endings = self.backbone.generate(prompts, Sampling(self.max_new_tokens))
        return [self.parse_completion(a + b) for a, b in zip(openings, endings, strict=True)]

    def _choice_logits(self, answered: Sequence[tuple[Prompt, Answer]]) -> list[dict[str, float]]:
        """For each two-way field, how much likelier its second choice is, after the same text."""
        fields = [field for field in self.format.fields if field in ("success", "source")]
        if not fields or not answered:
            return [{} for _ in answered]
        prompts, values = [], []
        for prompt, answer in answered:
            completions = []
            for field in fields:
                for choice in CHOICES[field]:
                    parts = self.format.parts(answer.reasoning, _written(answer) | {field: choice})
                    # The reasoning, and then a name and a value for each field up to this one.
                    up_to_value = parts[: 3 + 2 * self.format.fields.index(field)]
                    *ids, _ = self.tokenize_answer(up_to_value)
                    completions.append([*chain(*ids)])
                    values.append(ids[-1:])
            prompts.append(prompt.with_completions(completions))

        likelihoods, remaining = [], iter(values)
        costs = [(prompt, self.backbone.tokens_in_pass(prompt)) for prompt in prompts]
        for batch in in_batches(costs, self.backbone.runtime.tokens_per_pass):
            endings = [next(remaining) for prompt in batch for _ in prompt.completions]
            likelihoods.append(self.backbone.log_likelihoods(batch, endings))
        logits = torch.cat(likelihoods).view(len(answered), len(fields), 2).diff()[..., 0]
        return [dict(zip(fields, row, strict=True)) for row in logits.tolist()]


def _with_suitable_tags(format: AnswerFormat, processor: PromptProcessor) -> AnswerFormat:
    """An Instruct model that has <think> as a token was trained never to write it."""
    if processor.opens_thinking:
        return replace(format, is_opened=True)
    has_token = "<think>" in processor.tokenizer.get_added_vocab()
    return replace(format, tag="reasoning") if has_token else format


def _chose_second(answer: Answer) -> dict[str, bool]:
    return {"success": bool(answer.success), "source": answer.source == "teleop"}


def _written(answer: Answer) -> dict[str, str]:
    choices = {field: CHOICES[field][second] for field, second in _chose_second(answer).items()}
    return choices | {"score": f"{answer.score or 0:g}", "cause": answer.cause or NO_CAUSE}


def _verdict(answer: Answer, logits: Mapping[str, float]) -> Verdict:
    """Each logit's sign is clamped to agree with the word that was generated."""
    success, teleop = (
        max(logits.get(field, nan), _MIN_LOGIT)
        if second
        else min(logits.get(field, nan), -_MIN_LOGIT)
        for field, second in _chose_second(answer).items()
    )
    cause = None if answer.cause == NO_CAUSE else answer.cause
    return Verdict(answer.score or nan, success, teleop, answer.reasoning, cause=cause)
