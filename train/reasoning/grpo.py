"""TRL's GRPOTrainer, given our questions and rewards, and saving judges' checkpoints.

`plain.py` has it train the stock model on real prompts, and `policy.py` is the faster path.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from accelerate.utils import gather_object
from datasets import Dataset
from torch import Tensor, nn
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer
from trl.trainer.utils import add_fused_lm_head

from densejudge.models.checkpoint import trained_weights
from densejudge.models.loading import WARMUP_FOLDER
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.processes import all_gather
from densejudge.train.grading.examples import Targets
from densejudge.train.reasoning.extra_rewards import ExtraReward
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.reasoning.rewards import episode_rewards, total_reward
from densejudge.train.runs import zero
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.evaluator import Evaluator
from densejudge.train.runs.trainer import JudgeTrainer

_TIE = 1e-3  # of reward


class _Sample(NamedTuple):
    answer: Answer | Broken
    episode: str
    targets: Targets
    cause: str | None
    extra: dict[str, float]  # the user's own rewards, by name


class ReasonerTrainer(JudgeTrainer, GRPOTrainer, ABC):
    def __init__(
        self,
        model: ReasonerModel,
        questions: Questions,
        settings: ReasonerRecipe,
        arguments: GRPOConfig,
        checkpoints: Checkpoints,
        evaluator: Evaluator,
        extra_rewards: Sequence[ExtraReward] = (),
    ) -> None:
        self.questions, self.settings, self.reasoner = questions, settings, model
        self.unreadable, self.extra_rewards = questions.unreadable, extra_rewards
        self._episodes: list[str] = []  # the ids of the current step's episodes

        plan = questions.plan(arguments, settings.max_epochs)
        plan.apply_to(arguments, settings.early_stopping_patience)
        arguments.max_steps = plan.steps
        # There is a number for every question of the run, so that none is asked twice.
        dataset = Dataset.from_dict({"number": range(plan.steps * questions.per_step(arguments))})
        # With a KL term, TRL would load a second backbone as the reference. It is given ours, which
        # is copied now, before a resumed run loads its checkpoint into the model.
        beta, arguments.beta = arguments.beta, 0.0
        frozen = _frozen_copy(model, zero.stage(arguments) == 3) if beta else None
        super().__init__(
            model=self.trained_model(),
            reward_funcs=self.reward_function,
            args=arguments,
            train_dataset=dataset,
            eval_dataset=dataset,  # never read: `evaluate` judges whole episodes instead
            processing_class=self.trl_processor(),
        )
        self.attach(checkpoints, evaluator)
        arguments.ds3_gather_for_generation = self.gathers_to_judge
        self.beta = arguments.beta = beta
        if frozen is not None:
            self.ref_model = self.reference_model(frozen).requires_grad_(False).eval()
            add_fused_lm_head(self.ref_model, temperature=self.temperature)
            if zero.stage(arguments) == 3:
                self.ref_model = zero.partitioned_for_inference(self.ref_model, self)

    @abstractmethod
    def trained_model(self) -> Any:
        """The model that TRL trains. It shares its weights with `self.reasoner`."""

    @abstractmethod
    def reference_model(self, frozen: ReasonerModel) -> Any:
        """The same for a frozen copy of the reasoner."""

    @abstractmethod
    def trl_processor(self) -> Any:
        """TRL's `processing_class`."""

    def fit(self) -> None:
        questions, resume = self.questions, self.checkpoints.resume_from
        per_generation = questions.per_step(cast(GRPOConfig, self.args)) // questions.num_wordings
        if resume is not None:
            questions.schedule.load(resume)
        elif self.settings.stages == "grpo" and self.settings.init_from is not None:
            self.add_callback(_KeepStart(self))
        questions.schedule.plan(2 * per_generation)
        super().fit()

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        if self.args.should_save:
            self.questions.schedule.save(Path(output_dir or str(self.args.output_dir)))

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
        questions = [self.questions[asked] for asked in number]
        answers = [self.reasoner.parse_completion(ids) for ids in completion_ids]
        teaches_cause = bool(self.reasoner.format.causes)
        of_all_processes = gather_object(
            [
                _Sample(
                    answer,
                    question.episode,
                    question.targets,
                    question.cause if teaches_cause else None,
                    {reward.name: reward(answer, question) for reward in self.extra_rewards},
                )
                for answer, question in zip(answers, questions, strict=True)
            ]
        )

        samples = self.settings.num_generations
        per_episode = self.questions.num_wordings * samples
        tables = []
        for first in range(0, len(of_all_processes), per_episode):
            of_episode = of_all_processes[first : first + per_episode]
            groups = [
                [sample.answer for sample in of_episode[at : at + samples]]
                for at in range(0, per_episode, samples)
            ]
            _, episode, targets, cause, names = of_episode[0]
            rewards = episode_rewards(groups, targets, self.settings.score_sigma, cause)
            extra = {
                name: np.reshape([sample.extra[name] for sample in of_episode], (-1, samples))
                for name in names
            }
            total = total_reward(rewards, self.settings, [*extra.values()])
            tables.append(rewards | extra | {"total": total})
            self.questions.schedule.record(episode, np.ptp(total, axis=1).max() < _TIE)
        # Plan two steps ahead, since the next step's frames are being decoded already.
        asked = max(all_gather(max(number))) // self.questions.num_wordings + 1
        self.questions.schedule.plan(asked + 2 * len(tables))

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


def _frozen_copy(reasoner: ReasonerModel, partitioned: bool) -> ReasonerModel:
    """A copy of the reasoner as it is now, which shares the weights that never change."""
    backbone = reasoner.backbone
    shared = {id(part): part for part in backbone.shared_by_copies()}
    for weight in backbone.model.parameters():
        if not weight.requires_grad:
            # ZeRO-3 needs a Parameter of its own for each engine, though the data is the same.
            shared[id(weight)] = nn.Parameter(weight.data, False) if partitioned else weight
    copy = deepcopy(reasoner, shared)
    for weight in trained_weights(copy.backbone).values():
        weight.data = weight.data.to(backbone.lm_head.weight.dtype)
    return copy.requires_grad_(False)


class _KeepStart(TrainerCallback):
    """Saves the weights of --init_from as the run's warm-up, validated on this run's episodes."""

    def __init__(self, trainer: ReasonerTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.trainer.save_model(str(self.trainer.checkpoints.path / WARMUP_FOLDER))
