"""TRL's GRPOTrainer, given our questions and rewards, and saving judges' checkpoints."""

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
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.processes import all_gather
from densejudge.train.grading.examples import Targets
from densejudge.train.reasoning.policy import Policy
from densejudge.train.reasoning.questions import Questions
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.reasoning.rewards import episode_rewards, total_reward
from densejudge.train.runs import zero
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.evaluator import Evaluator
from densejudge.train.runs.trainer import JudgeTrainer

_TIE = 1e-3  # of reward


class _Labels(NamedTuple):
    episode: str
    targets: Targets
    cause: str | None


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
        self._episodes: list[str] = []  # the ids of the current step's episodes

        arguments.max_steps = questions.steps(arguments)
        # There is a number for every question of the run, so that none is asked twice.
        numbers = range(arguments.max_steps * questions.per_step(arguments))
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
                (answer, _Labels(q.episode, q.targets, q.cause if teaches_cause else None))
                for answer, q in zip(answers, questions, strict=True)
            ]
        )

        samples = self.settings.num_generations
        per_episode = self.questions.num_wordings * samples
        tables = []
        for first in range(0, len(of_all_processes), per_episode):
            of_episode = [
                answer for answer, _labels in of_all_processes[first : first + per_episode]
            ]
            labels = of_all_processes[first][1]
            groups = [of_episode[at : at + samples] for at in range(0, per_episode, samples)]
            rewards = episode_rewards(
                groups, labels.targets, self.settings.score_sigma, labels.cause
            )
            tables.append(rewards | {"total": total_reward(rewards, self.settings)})
            self.questions.schedule.record(
                labels.episode, np.ptp(tables[-1]["total"], axis=1).max() < _TIE
            )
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

    def _reference(self) -> Any:
        """A frozen copy of the policy as it is now, which shares the weights that never change."""
        backbone, partitioned = self.reasoner.backbone, zero.stage(self.args) == 3
        shared = {id(part): part for part in backbone.shared_by_copies()}
        registered = {id(weight) for weight in backbone.parameters()}
        for weight in backbone.model.parameters():
            if not weight.requires_grad:
                # ZeRO-3 needs a Parameter of its own for each engine, though the data is the same.
                needs_new = partitioned and id(weight) in registered
                shared[id(weight)] = nn.Parameter(weight.data, False) if needs_new else weight
        copy = deepcopy(self.reasoner, shared)
        for weight in trained_weights(copy.backbone).values():
            weight.data = weight.data.to(backbone.lm_head.weight.dtype)
        reference = Policy(copy.requires_grad_(False), self.questions).eval()
        add_fused_lm_head(reference, temperature=self.temperature)
        return zero.partitioned_for_inference(reference, self) if partitioned else reference


class _KeepStart(TrainerCallback):
    """Saves the weights of --init_from as the run's warm-up, validated on this run's episodes."""

    def __init__(self, trainer: ReasonerTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.trainer.save_model(str(self.trainer.checkpoints.path / WARMUP_FOLDER))
