"""What each kind of training sends through the backbone in one forward pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from transformers import TrainingArguments

from densejudge.models.backbone.prompt import Prompt
from densejudge.models.grader.inputs import EpisodeSummary
from densejudge.models.grader.judge import Grader
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.reasoning.arguments import grpo_arguments, warmup_arguments
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.examples import Examples
from densejudge.train.runs.recipe import Recipe

_SAMPLED_BATCHES = 8
_WRITTEN_VERDICT_TOKENS = 16


@dataclass(frozen=True)
class Workload:
    """One stage of a run."""

    name: str
    arguments: TrainingArguments
    steps: int
    batches: Sequence[Sequence[Prompt]]  # real ones of one process, with placeholder completions
    generates: bool = False  # it also samples each completion, and so has more passes
    has_reference: bool = False  # for a KL term
    most_images: int | None = None  # that a frozen tower has to encode in the whole stage


def prm_workload(examples: PrmExamples, arguments: TrainingArguments) -> Workload:
    return _supervised("Training", examples, arguments, lambda example: example.prompts)


def grader_workload(
    judge: Grader, examples: GraderExamples, arguments: TrainingArguments
) -> Workload:
    written = _WRITTEN_VERDICT_TOKENS if judge.settings.form == "text" else 0

    def prompts(example: Any) -> list[Prompt]:
        return [_prompt(summary, text, "", [written]) for summary, text, _ in example.cases]

    return _supervised("Training", examples, arguments, prompts)


def reasoner_workloads(
    judge: Reasoner, questions: Questions, recipe: Recipe[ReasonerRecipe]
) -> list[Workload]:
    """Every answer is taken to be as long as `max_completion_length` allows."""
    settings, request = recipe.settings, judge.model.format.request
    longest, workloads = settings.max_completion_length, []

    def prompts(example: Any) -> list[Prompt]:
        return [_prompt(summary, text, request, [longest]) for summary, text, _ in example.cases]

    if settings.stages != "grpo":
        arguments = warmup_arguments(recipe)
        workloads.append(_supervised("Warm-up", questions.examples, arguments, prompts))
    if settings.stages != "warmup":
        grpo = grpo_arguments(recipe)
        group = min(grpo.per_device_train_batch_size, settings.num_generations)
        count = ceil(grpo.per_device_train_batch_size / group)
        asked = [questions[number] for number in range(count * _SAMPLED_BATCHES)]
        groups = [_prompt(q.summary, q.wording, request, [longest] * group) for q in asked]
        workloads.append(
            Workload(
                "GRPO",
                grpo,
                questions.steps(grpo),
                [groups[start : start + count] for start in range(0, len(groups), count)],
                generates=True,
                has_reference=settings.beta > 0,
                most_images=settings.max_train_images,
            )
        )
    return workloads


def _supervised(
    name: str,
    examples: PrmExamples | GraderExamples,
    arguments: TrainingArguments,
    prompts_of: Callable[[Any], Sequence[Prompt]],
) -> Workload:
    size = arguments.per_device_train_batch_size
    batches = [
        [
            p
            for number in range(start, start + size)
            for p in prompts_of(examples.shuffled_example(number))
        ]
        for start in range(0, size * _SAMPLED_BATCHES, size)
    ]
    most_images = examples.settings.max_train_images
    return Workload(name, arguments, _steps(examples, arguments), batches, most_images=most_images)


def _steps(examples: Examples[Any], arguments: TrainingArguments) -> int:
    if arguments.max_steps > 0:
        return arguments.max_steps
    batch = arguments.per_device_train_batch_size * arguments.gradient_accumulation_steps
    return ceil(arguments.num_train_epochs * ceil(len(examples) / (batch * arguments.world_size)))


def _prompt(summary: EpisodeSummary, text: str, request: str, lengths: Sequence[int]) -> Prompt:
    last_frame = [] if summary.last_frame is None else [summary.last_frame]
    prompt = Prompt(text, [*summary.context, request, *last_frame], [[]])
    return prompt.with_completions([[0] * length for length in lengths])
