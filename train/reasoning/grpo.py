"""TRL's GRPOTrainer, given our questions and rewards, and saving judges' checkpoints."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from math import ceil
from typing import Any

import numpy as np
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer
from trl.models import prepare_deepspeed
from trl.trainer.utils import add_fused_lm_head

from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.reasoning.policy import Policy
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.reasoning.rewards import episode_rewards, total_reward
from densejudge.train.runs import zero
from densejudge.train.runs.saving import Checkpointing, SavesJudges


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
        self._episodes: list[str] = []  # those of the step in hand

        numbers = range(_question_count(questions, arguments))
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
        )
        self.save_as_judge(model, checkpointing)
        self.beta = arguments.beta = beta
        if beta:
            self.ref_model = self._reference()

    def compute_loss(self, *args: Any, **kwargs: Any) -> Tensor:
        loss = super().compute_loss(*args, **kwargs)
        self.require_finite(loss, self._episodes)
        return loss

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
        self._episodes = [question.episode for question in questions]
        log_extra("episode", self._episodes)
        log_extra("instruction", [question.wording for question in questions])
        return total.tolist()

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """The scorecard is the model card."""

    def _reference(self) -> Any:
        """The policy as it is now. It shares the frozen weights, unless ZeRO-3 partitions them."""
        backbone, partitioned = self.reasoner.backbone, zero.stage(self.args) == 3
        shared = [backbone.model, backbone.tower, backbone.processor, backbone.encoder]
        if not partitioned:
            shared += [weight for weight in backbone.parameters() if not weight.requires_grad]
        copy = deepcopy(self.reasoner, {id(part): part for part in shared}).requires_grad_(False)
        for weight in copy.backbone.parameters():
            weight.data = weight.data.to(backbone.lm_head.weight.dtype)
        reference = Policy(copy, self.questions).eval()
        add_fused_lm_head(reference, temperature=self.temperature)
        return prepare_deepspeed(reference, self.accelerator) if partitioned else reference


def _question_count(questions: Questions, arguments: GRPOConfig) -> int:
    """Enough for the whole run, since each number has its own draw and must not recur."""
    per_step = int(arguments.generation_batch_size or 0) // questions.samples
    if arguments.max_steps <= 0:
        wanted = arguments.num_train_epochs * len(questions.examples) * questions.wordings
        arguments.max_steps = ceil(wanted / per_step)
    return arguments.max_steps * per_step
