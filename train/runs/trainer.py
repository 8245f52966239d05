"""A transformers Trainer whose checkpoints are judges, validated on whole episodes."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import Trainer, TrainerCallback, TrainerState

from densejudge.errors import UserError
from densejudge.eval.scorecard.section import Scorecard
from densejudge.models.checkpoint import load_weights, read_card, trained_weights
from densejudge.models.migrations import current_name
from densejudge.processes import all_gather
from densejudge.train.runs import zero
from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.evaluator import Evaluator
from densejudge.train.runs.folder import STATE_FILE
from densejudge.train.runs.resuming import is_finished
from densejudge.train.runs.steps import has_stalled
from densejudge.train.runs.terminal_log import use_readable_logs

log = logging.getLogger(__name__)


class JudgeTrainer(Trainer):
    """The base of the supervised and the GRPO trainer. Every process calls every method."""

    unreadable: dict[str, str]  # the episodes that this process skipped, with causes

    def attach(self, checkpoints: Checkpoints, evaluator: Evaluator) -> None:
        """For a subclass to call once the Trainer is set up."""
        self.checkpoints, self.evaluator, self.judge = checkpoints, evaluator, evaluator.judge
        self.gathers_to_judge = zero.should_gather(
            self.judge.model, self.args, evaluator.settings.zero3_gather
        )
        self.patience = evaluator.settings.early_stopping_patience
        self._validated_step: int | None = None
        self.add_callback(_Callbacks(self))
        use_readable_logs(self)
        self.judge.model.register_load_state_dict_pre_hook(_rename_old_weights)
        self.judge.model.register_load_state_dict_post_hook(expect_only_trained_weights)

    def fit(self) -> None:
        """Train to the end, from the checkpoint that is being resumed if there is one."""
        self.checkpoints.write_recipe_and_split(self.judge.card)
        resume = self.checkpoints.resume_from
        if resume is None or not is_finished(resume, self.args, self.patience):
            zero.partition(self.judge.model, self)
            self.train(resume_from_checkpoint=str(resume) if resume else None)
        if self.is_deepspeed_enabled:
            zero.release(self)
        for checkpoint in all_gather(self.checkpoints.left_without_scorecard())[0]:
            with self.with_checkpoint_loaded(checkpoint):
                self.evaluator.validate(self.judge.card.training.step)
                self.evaluator.write_scorecard(checkpoint)

    def keep_weights(self) -> None:
        """In place of `fit`: validate the weights as they are, and save them as checkpoint-0."""
        if self.is_deepspeed_enabled:
            raise UserError(
                "nothing trains here that DeepSpeed could share out. Launch without it."
            )
        self.checkpoints.write_recipe_and_split(self.judge.card)
        self.save_model(str(folder := self.checkpoints.path / "checkpoint-0"))
        if self.args.should_save:
            self.state.save_to_json(str(folder / STATE_FILE))
        self.accelerator.wait_for_everyone()

    def test(self, checkpoint: Path) -> Scorecard:
        """The checkpoint's scorecard on the test split. The judge is left with its weights."""
        shares = all_gather(dict(self.unreadable))
        unreadable = {id: cause for share in shares for id, cause in share.items()}
        with self.with_checkpoint_loaded(checkpoint):
            return self.evaluator.test(checkpoint, unreadable)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        metrics = {f"eval_{name}": value for name, value in self._validate().items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        self._validate()  # first, because the saved card includes the calibration
        weights = {}
        for name, weight in trained_weights(self.judge.model).items():
            whole = zero.master_copy(weight) if self.is_deepspeed_enabled else weight
            if not whole.isfinite().all():
                raise UserError(
                    f"at step {self.state.global_step} the weights are no longer numbers, and are "
                    "not saved. Lower --learning_rate."
                )
            if self.args.should_save:
                weights[name] = whole.detach().cpu()
        if self.args.should_save:
            folder = Path(output_dir or str(self.args.output_dir))
            self.checkpoints.save(folder, self.judge.card, weights)
        self.accelerator.wait_for_everyone()

    def score_saved_checkpoint(self) -> None:
        """This comes after saving, so that its failure cannot cost a checkpoint."""
        self.accelerator.wait_for_everyone()
        folder = self.checkpoints.path / f"checkpoint-{self.state.global_step}"
        with zero.judging(self, gather=self.gathers_to_judge):
            self.evaluator.write_scorecard(folder)

    def require_finite(self, loss: Tensor, episodes: Collection[str]) -> None:
        if not loss.isfinite():
            raise UserError(
                f"the loss is {loss.item()} at step {self.state.global_step + 1}, on episodes "
                f"{', '.join(dict.fromkeys(episodes))}. Look at those, or lower --learning_rate."
            )

    def _validate(self) -> Mapping[str, float]:
        """Once for a step, since the Trainer both evaluates and saves at it."""
        if self._validated_step != self.state.global_step:
            with zero.judging(self, gather=self.gathers_to_judge):
                self._validation_metrics = self.evaluator.validate(self.state.global_step)
            self._validated_step = self.state.global_step
        return self._validation_metrics

    @contextmanager
    def with_checkpoint_loaded(self, checkpoint: Path) -> Iterator[None]:
        """The judge as this checkpoint has it, after training has ended."""
        self.judge.card = read_card(checkpoint)
        if self.is_deepspeed_enabled:
            with zero.reloaded(self.judge, checkpoint, self, gather=self.gathers_to_judge):
                yield
        else:
            load_weights(checkpoint, self.judge.model)
            yield


class _Callbacks(TrainerCallback):
    def __init__(self, trainer: JudgeTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        state = self.trainer.state  # a resumed one has the old save_steps and logging_steps
        state.compute_steps(self.trainer.args, state.max_steps)
        if self.trainer.is_deepspeed_enabled:
            zero.after_engine_is_built(self.trainer)

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        patience = self.trainer.patience
        if state.global_step < state.max_steps and has_stalled(state.log_history, patience):
            log.info(
                f"Stopping at step {state.global_step:,} of {state.max_steps:,}, since the last "
                f"{patience} validation(s) gained nothing. To go on, resume with "
                "--early_stopping_patience none."
            )
            control.should_training_stop = control.should_save = True

    def on_save(self, *_: Any, **__: Any) -> None:
        self.trainer.score_saved_checkpoint()


def _rename_old_weights(_model: nn.Module, state_dict: dict[str, Tensor], *_: Any) -> None:
    """The Trainer loads a checkpoint by itself on resuming, and that may be of an older format."""
    for name in list(state_dict):
        state_dict[current_name(name)] = state_dict.pop(name)


def expect_only_trained_weights(model: nn.Module, unmatched: Any) -> None:
    """A checkpoint has no frozen weights, so on resuming those do not count as missing."""
    trained = trained_weights(model)
    unmatched.missing_keys[:] = [name for name in unmatched.missing_keys if name in trained]
