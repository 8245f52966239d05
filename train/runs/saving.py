"""A Trainer whose checkpoints are judges, validated on whole episodes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import Trainer, TrainerCallback

from densejudge.errors import UserError
from densejudge.models.checkpoint import trained_weights
from densejudge.processes import from_each_process
from densejudge.train.runs import zero


@dataclass(frozen=True)
class Checkpointing:
    """What a run does at a step that is saved. Every process validates and scores; one saves."""

    validate: Callable[[int], Mapping[str, float]]
    save: Callable[[Path, Mapping[str, Tensor]], None]
    score: Callable[[int], None]


class SavesJudges(Trainer):
    unreadable: dict[str, str]  # the episodes that this process passed over, with causes

    def save_as_judge(self, judge_model: nn.Module, checkpointing: Checkpointing) -> None:
        """`judge_model` is the model that the Trainer was given, or is wrapped in it."""
        self._judge_model, self._checkpointing = judge_model, checkpointing
        self.add_callback(_Events(self))
        judge_model.register_load_state_dict_post_hook(_expect_only_trained_weights)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        metrics = {f"eval_{name}": value for name, value in self._validate().items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        self._validate()  # the card holds its calibration
        weights = {}
        for name, weight in trained_weights(self._judge_model).items():
            whole = zero.master_copy(weight) if self.is_deepspeed_enabled else weight
            if not whole.isfinite().all():
                raise UserError(
                    f"at step {self.state.global_step} the weights are no longer numbers, and are "
                    "not saved. Lower --learning_rate."
                )
            if self.args.should_save:
                weights[name] = whole.detach().cpu()
        if self.args.should_save:
            self._checkpointing.save(Path(output_dir or str(self.args.output_dir)), weights)
        self.accelerator.wait_for_everyone()

    def score(self) -> None:
        """This comes after saving, so that its failure cannot cost a checkpoint."""
        self.accelerator.wait_for_everyone()
        with zero.gathered(self):
            self._checkpointing.score(self.state.global_step)

    def require_finite(self, loss: Tensor, episodes: Collection[str]) -> None:
        if not loss.isfinite():
            raise UserError(
                f"the loss is {loss.item()} at step {self.state.global_step + 1}, on episodes "
                f"{', '.join(dict.fromkeys(episodes))}. Look at those, or lower --learning_rate."
            )

    def all_unreadable(self) -> dict[str, str]:
        shares = from_each_process(dict(self.unreadable))
        return {id: cause for share in shares for id, cause in share.items()}

    def _validate(self) -> Mapping[str, float]:
        with zero.gathered(self):
            return self._checkpointing.validate(self.state.global_step)


class _Events(TrainerCallback):
    def __init__(self, trainer: SavesJudges) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        state = self.trainer.state  # a resumed one has the old save_steps and logging_steps
        state.compute_steps(self.trainer.args, state.max_steps)
        if self.trainer.is_deepspeed_enabled:
            zero.begin(self.trainer)

    def on_save(self, *_: Any, **__: Any) -> None:
        self.trainer.score()


def _expect_only_trained_weights(model: nn.Module, unmatched: Any) -> None:
    """A checkpoint has no frozen weights, so on resuming those do not count as missing."""
    trained = trained_weights(model)
    unmatched.missing_keys[:] = [name for name in unmatched.missing_keys if name in trained]
