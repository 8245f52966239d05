"""TRL's GRPOTrainer, given our questions and rewards, and saving judges' checkpoints."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor, nn
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import add_fused_lm_head

from densejudge.models.checkpoint import trained_weights
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.reasoning.policy import Policy
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.reasoning.rewards import episode_rewards, total_reward
from densejudge.train.runs import zero
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.evaluator import Evaluator
from densejudge.train.runs.trainer import JudgeTrainer


class ReasonerTrainer(JudgeTrainer, GRPOTrainer):
    def __init__(
        self,
        model: ReasonerModel,
        questions: Questions,
        settings: ReasonerRecipe,
        arguments: GRPOConfig,
        checkpoints: Checkpoints,
        evaluator: Evaluator,
    ) -> None:
        self.questions, self.settings, self.reasoner = questions, settings, model
        self.unreadable = questions.unreadable
        policy = Policy(model, questions)
        self._episodes: list[str] = []  # those of the step in hand

        arguments.max_steps = questions.steps(arguments)
        numbers = range(
            arguments.max_steps * questions.per_step(arguments)
        )  # so that none is asked twice
        dataset = Dataset.from_dict(
            {"prompt": list(map(policy.placeholder_prompt, numbers)), "number": numbers}
        )
        # With a KL term, TRL would load a second backbone as the reference. It is given ours below.
        beta, arguments.beta = arguments.beta, 0.0
        super().__init__(
            model=policy,
            reward_funcs=self.reward_function,
            args=arguments,
            train_dataset=dataset,
            eval_dataset=dataset,  # never read: `evaluate` judges whole episodes instead
            processing_class=policy.tokenizer,
        )
        self.attach(checkpoints, evaluator)
        arguments.ds3_gather_for_generation = self.gathers_to_judge
        policy.in_lockstep = not self.gathers_to_judge
        self.beta = arguments.beta = beta
        if beta:  # copied now, before a resumed run loads its checkpoint into the policy
            self.ref_model = self._reference()

    def compute_loss(self, *args: Any, **kwargs: Any) -> Tensor:
        loss = super().compute_loss(*args, **kwargs)
        self.require_finite(loss, self._episodes)
        return loss

    def reward_function(
        self,
        completion_ids: Sequence[list[int]],
        number: Sequence[int],
        log_metric: Callable[[str, float], None],
        log_extra: Callable[[str, list[Any]], None],
        **_: Any,
    ) -> list[float | None]:
        """The reward of each sample here. An episode's samples may span several processes."""
        questions = [self.questions[own] for own in number]
        answers = [self.reasoner.parse_completion(ids) for ids in completion_ids]
        everyones = gather_object([(a, q.targets) for a, q in zip(answers, questions, strict=True)])

        samples = self.settings.num_generations
        per_episode = self.questions.num_wordings * samples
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
        """A frozen copy of the policy as it is now, which shares the weights that never change."""
        backbone, partitioned = self.reasoner.backbone, zero.stage(self.args) == 3
        shared = {id(part): part for part in backbone.shared_by_copies()}
        registered = {id(weight) for weight in backbone.parameters()}
        for weight in backbone.model.parameters():
            if not weight.requires_grad:
                # ZeRO-3 needs a Parameter of its own for each engine, though the data is the same.
                needs_own = partitioned and id(weight) in registered
                shared[id(weight)] = nn.Parameter(weight.data, False) if needs_own else weight
        copy = deepcopy(self.reasoner, shared)
        for weight in trained_weights(copy.backbone).values():
            weight.data = weight.data.to(backbone.lm_head.weight.dtype)
        reference = Policy(copy.requires_grad_(False), self.questions).eval()
        add_fused_lm_head(reference, temperature=self.temperature)
        return zero.partitioned_for_inference(reference, self) if partitioned else reference
