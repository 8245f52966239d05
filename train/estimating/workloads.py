"""The stages of each kind of run, and what each sends through the model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple

from transformers import TrainingArguments

from densejudge.eval.scorecard.scorer import SUBSET_ROWS, Scorer
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.grader.inputs import EpisodeSummary
from densejudge.models.grader.judge import Grader
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.grading.examples import GraderExamples
from densejudge.train.progress import memory
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.reasoning import side_losses
from densejudge.train.reasoning.arguments import grpo_arguments, plain_path_key, warmup_arguments
from densejudge.train.reasoning.questions import Questions
from densejudge.train.runs.data import RunData
from densejudge.train.runs.examples import Examples
from densejudge.train.runs.recipe import Recipe
from densejudge.train.runs.steps import StepPlan

_SAMPLED_BATCHES = 8
_WRITTEN_VERDICT_TOKENS = 16
# About how many times a scorecard asks about an episode's end, besides once for its grade.
_NEGATIVES, _REWORDINGS = 4, 6


@dataclass(frozen=True)
class Training:
    """A stage that the Trainer runs."""

    name: str
    arguments: TrainingArguments
    plan: StepPlan
    batches: Sequence[Sequence[Prompt]]  # real ones of one process, with placeholder completions
    loading_seconds: float  # that one worker took here for a batch
    generates: bool = False  # it also samples each completion, and so has more passes
    has_reference: bool = False  # for a KL term
    is_plain: bool = False  # GRPO's plain path, which reads a prompt for each of its samples
    most_images: int | None = None  # that a frozen tower has to encode in the whole stage


class Judging(NamedTuple):
    """Passes without gradients, which the processes share out."""

    name: str
    prompts: Sequence[tuple[Prompt, float]]  # each typical one, and how many are like it
    seconds_per_image: float  # of decoding, as measured here
    generates: bool = False


class Fitting(NamedTuple):
    """A small network, which one process trains."""

    name: str
    steps: int
    seconds: float  # on the CPU, as measured here
    images: float = 0  # that the tower encodes


Stage = Training | Judging | Fitting


@dataclass(frozen=True)
class Planner:
    """Lists a run's stages. It decodes a few real batches for each, and times that."""

    recipe: Recipe[Any]
    data: RunData
    scorer: Scorer

    def prm(self, examples: PrmExamples, arguments: TrainingArguments) -> list[Stage]:
        settings = self.recipe.settings
        training = self._supervised("Training", examples, arguments, lambda e: e.prompts)
        prompt = training.batches[0][0]
        state = replace(prompt, branches=prompt.branches[:1])
        curve = replace(prompt, branches=[*state.branches] * settings.scored_frames)
        ends = _NEGATIVES + _REWORDINGS * self._has_rewordings
        per_episode = [(curve, 1), (state, ends)]
        stages = self._with_scorecards(training, state, per_episode, per_episode)
        if settings.memory_only:
            stages = stages[-1:]
        if settings.trains_memory:
            episodes = memory.episodes_to_remember(self.data.split.train, settings)
            frames = memory.remembered_frames(episodes, settings)
            curves = frames * (1 + memory.MISINSTRUCTED_SHARE) / settings.scored_frames
            seconds = memory.seconds_per_step(ceil(frames / max(len(episodes), 1)), settings.bins)
            stages[-1:-1] = [
                Judging("Summarising for the memory", [(curve, curves)], _per_image(training)),
                Fitting("The memory", settings.memory_steps, settings.memory_steps * seconds),
            ]
        return stages

    def grader(
        self, judge: Grader, examples: GraderExamples, arguments: TrainingArguments
    ) -> list[Stage]:
        written = _WRITTEN_VERDICT_TOKENS if judge.settings.form == "text" else 0
        training = self._supervised("Training", examples, arguments, _answered("", written))
        prompt, ends = training.batches[0][0], 1 + _REWORDINGS * self._has_rewordings
        passes = 3 if written else 1  # the text form is asked once for each field
        at_the_end = [(prompt, passes * (ends + self._cuts))]
        return self._with_scorecards(training, prompt, [(prompt, passes * ends)], at_the_end)

    def reasoner(self, judge: Reasoner, questions: Questions) -> list[Stage]:
        """Every answer is taken to be as long as `max_completion_length` allows."""
        settings, request = self.recipe.settings, judge.model.format.request
        stages: list[Stage] = []
        if settings.stages != "grpo":
            examples = questions.examples
            answered = _answered(request, settings.max_completion_length)
            episodes = min(settings.warmup_episodes or len(examples), len(examples))
            arguments = warmup_arguments(self.recipe)
            warmup = self._supervised("Warm-up", examples, arguments, answered, episodes)
            if settings.connector_frames:
                stages.append(self._connector(warmup))
            stages += self._with_reasoned_scorecards(warmup)
        if settings.stages != "warmup":
            stages += self._with_reasoned_scorecards(self._grpo(questions, request))
        return stages

    def _grpo(self, questions: Questions, request: str) -> Training:
        settings, arguments = self.recipe.settings, grpo_arguments(self.recipe)
        group = min(arguments.per_device_train_batch_size, settings.num_generations)
        count, began = ceil(arguments.per_device_train_batch_size / group), time.perf_counter()
        asked = [questions[number] for number in range(count * _SAMPLED_BATCHES)]
        lengths = [settings.max_completion_length] * group
        groups = [_prompt(q.summary, q.wording, request, lengths) for q in asked]
        return Training(
            "GRPO",
            arguments,
            questions.plan(arguments, settings.max_epochs, self.recipe.processes),
            [groups[start : start + count] for start in range(0, len(groups), count)],
            (time.perf_counter() - began) / _SAMPLED_BATCHES,
            generates=True,
            has_reference=settings.beta > 0,
            is_plain=plain_path_key(self.recipe) is not None,
            most_images=settings.max_train_images,
        )

    def _supervised(
        self,
        name: str,
        examples: Examples[Any],
        arguments: TrainingArguments,
        prompts_of: Callable[[Any], Sequence[Prompt]],
        episodes: int | None = None,
    ) -> Training:
        settings, size = self.recipe.settings, arguments.per_device_train_batch_size
        began = time.perf_counter()
        batches = [
            [
                p
                for n in range(start, start + size)
                for p in prompts_of(examples.shuffled_example(n))
            ]
            for start in range(0, size * _SAMPLED_BATCHES, size)
        ]
        seconds = (time.perf_counter() - began) / _SAMPLED_BATCHES
        plan = StepPlan.of(
            arguments,
            episodes or len(examples),
            settings.max_epochs,
            processes=self.recipe.processes,
        )
        return Training(
            name, arguments, plan, batches, seconds, most_images=settings.max_train_images
        )

    def _connector(self, warmup: Training) -> Fitting:
        settings, steps = (
            self.recipe.settings,
            side_losses.STEPS_PER_WARMUP_STEP * warmup.plan.steps,
        )
        summaries = steps * side_losses.BATCH_SIZE * (1 + settings.cut_rate)
        images = summaries * settings.connector_frames
        images = min(images, settings.max_train_images or images)
        workers = max(1, warmup.arguments.dataloader_num_workers * self.recipe.processes)
        return Fitting("The connector", steps, images * _per_image(warmup) / workers, images)

    def _with_reasoned_scorecards(self, training: Training) -> list[Stage]:
        whole = training.batches[0][0]
        prompt = replace(whole, branches=[[]], completions=whole.completions[:1])
        answers = 2  # its own, and one after another episode's reasoning
        at_the_end = answers + _REWORDINGS * self._has_rewordings + self._cuts
        return self._with_scorecards(
            training, prompt, [(prompt, answers)], [(prompt, at_the_end)], generates=True
        )

    def _with_scorecards(
        self,
        training: Training,
        state: Prompt,
        at_checkpoints: Sequence[tuple[Prompt, float]],
        at_the_end: Sequence[tuple[Prompt, float]],
        generates: bool = False,
    ) -> list[Stage]:
        """The stage, its validations and its test. The two lists are for one held-out episode."""
        settings, split, robopulse = self.recipe.settings, self.data.split, self.scorer.robopulse
        validation, test = (
            min(len(part), settings.max_scored_episodes or len(part))
            for part in (split.validation, split.test)
        )
        rows = 0 if isinstance(robopulse, str) else len(robopulse.pairs)
        rows = min(rows, settings.robopulse_rows or rows)
        times = training.plan.validations(training.arguments)
        validating = [(prompt, times * validation * count) for prompt, count in at_checkpoints]
        validating.append((state, times * 2 * min(rows, SUBSET_ROWS)))
        testing = [(prompt, test * count) for prompt, count in at_the_end]
        testing.append((state, 2 * rows + sum(map(len, self.scorer.benchmarks.values()))))
        return [
            training,
            Judging(
                f"Validating {times} checkpoint(s)", validating, _per_image(training), generates
            ),
            Judging("Testing the best", testing, _per_image(training), generates),
        ]

    @property
    def _has_rewordings(self) -> bool:
        return self.data.has_wordings and self.recipe.settings.has_section("paraphrase")

    @property
    def _cuts(self) -> int:
        """A grader's progress takes one grade for each scored frame."""
        settings = self.recipe.settings
        return settings.scored_frames if settings.has_section("progress") else 0


def _per_image(training: Training) -> float:
    images = sum(prompt.image_count for batch in training.batches for prompt in batch)
    return training.loading_seconds * len(training.batches) / max(images, 1)


def _answered(request: str, length: int) -> Callable[[Any], list[Prompt]]:
    return lambda example: [_prompt(s, text, request, [length]) for s, text, _ in example.cases]


def _prompt(summary: EpisodeSummary, text: str, request: str, lengths: Sequence[int]) -> Prompt:
    last_frame = [] if summary.last_frame is None else [summary.last_frame]
    prompt = Prompt(text, [*summary.context, request, *last_frame], [[]])
    return prompt.with_completions([[0] * length for length in lengths])
