"""TRL's GRPOTrainer, given our questions and rewards, and saving judges' checkpoints."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from densejudge.models.checkpoint import trained_weights
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.reasoning.policy import Policy
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.reasoning.rewards import episode_rewards, total_reward
from densejudge.train.runs.trainer import Checkpointing, SavesJudges


class ReasonerTrainer(SavesJudges, GRPOTrainer):
    def __init__(
        self,
        model: ReasonerModel,
        questions: Questions,
        settings: ReasonerRecipe,
        arguments: GRPOConfig,
        checkpointing: Checkpointing,
    ) -> None:
        self.questions, self.settings, self.reasoner = questions, settings, model
        self.unreadable = questions.unreadable
        policy = Policy(model, questions)
        self.save_as_judge(policy, model, checkpointing)

        numbers = range(_question_count(questions, settings.num_generations, arguments))
        dataset = Dataset.from_dict(
            {"prompt": list(map(policy.ticket, numbers)), "number": numbers}
        )
        # With a KL term, TRL would load a second backbone as the reference. It is given ours below.
        beta, arguments.beta = arguments.beta, 0.0
        super().__init__(
            model=policy,
            reward_funcs=self.total,
            args=arguments,
            train_dataset=dataset,
            eval_dataset=dataset,  # never read: `evaluate` judges whole episodes instead
            processing_class=policy.tokenizer,
            callbacks=list(checkpointing.callbacks),
        )
        self.beta = arguments.beta = beta
        if beta:
            self.ref_model = _as_it_is_now(policy)  # type: ignore[assignment]

    def total(
        self,
        completion_ids: Sequence[list[int]],
        number: Sequence[int],
        log_metric: Callable[[str, float], None],
        log_extra: Callable[[str, list[Any]], None],
        **_: Any,
    ) -> list[float | None]:
        """The reward of each sample here. An episode's samples may span several processes."""
        questions = [self.questions[own] for own in number]
        answers = [self.reasoner.answer_in(reply) for reply in completion_ids]
        everyones = gather_object([(a, q.targets) for a, q in zip(answers, questions, strict=True)])

        samples = self.settings.num_generations
        per_episode = self.questions.wordings * samples
        tables = []
        for first in range(0, len(everyones), per_episode):
            own, targets = zip(*everyones[first : first + per_episode], strict=True)
            groups = [own[at : at + samples] for at in range(0, per_episode, samples)]
            rewards = episode_rewards(groups, targets[0], self.settings.score_sigma)
            tables.append(rewards | {"total": total_reward(rewards, self.settings)})

        first = self.accelerator.process_index * len(answers)
        columns = {
            name: np.ravel([table[name] for table in tables])[first : first + len(answers)]
            for name in tables[0]
        }
        total = columns.pop("total")
        for name, values in columns.items():
            for value in values[np.isfinite(values)]:
                log_metric(f"rewards/{name}", float(value))
        log_extra("episode", [question.episode for question in questions])
        log_extra("instruction", [question.wording for question in questions])
        return total.tolist()

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """The scorecard is the model card."""


def _question_count(questions: Questions, samples: int, arguments: GRPOConfig) -> int:
    """Enough for the whole run, since each number has its own draw and must not recur."""
    per_step = int(arguments.generation_batch_size or 0) // samples
    if arguments.max_steps <= 0:
        wanted = arguments.num_train_epochs * len(questions.examples) * questions.wordings
        arguments.max_steps = ceil(wanted / per_step)
    return arguments.max_steps * per_step


def _as_it_is_now(policy: Policy) -> Callable[..., Any]:
    """The policy with a copy of its trained weights, which shares the frozen ones."""
    weights = {name: weight.detach().clone() for name, weight in trained_weights(policy).items()}
    return lambda **inputs: torch.func.functional_call(policy, weights, kwargs=inputs)
