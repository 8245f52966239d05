"""The transformers Trainer, taught about losses of several terms and about judges' checkpoints."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from transformers import Trainer, TrainerCallback, TrainerState, TrainingArguments

from densejudge.errors import UserError
from densejudge.models.checkpoint import trained_weights
from densejudge.models.hardware import default_device, has_fast_bf16
from densejudge.train.runs.examples import Example, Examples

log = logging.getLogger(__name__)


class Objective(Protocol):
    """A loss made of named terms. Each is a sum over items, which the trainer turns into a mean."""

    @property
    def weights(self) -> Mapping[str, float]: ...

    def counts(self, examples: Sequence[Any]) -> Mapping[str, int]: ...

    def sums(self, model: nn.Module, examples: Sequence[Any]) -> Mapping[str, Tensor]: ...


def training_arguments(
    given: Mapping[str, Any], config: type[TrainingArguments] = TrainingArguments
) -> TrainingArguments:
    """The recipe's arguments over our defaults. Each checkpoint is validated as it is saved."""
    device = torch.device("cpu") if given.get("use_cpu") else default_device()
    strategy = given.get("save_strategy", "steps")
    if strategy == "no" or given.get("load_best_model_at_end") or given.get("push_to_hub"):
        raise UserError(
            "save_strategy no, load_best_model_at_end and push_to_hub do not apply: a run saves "
            "checkpoints, and copies the best to its folder. Leave them out."
        )
    defaults = {
        "use_cpu": device.type == "cpu",
        "bf16": has_fast_bf16(device) and not given.get("fp16"),
        "report_to": "none",
        "eval_strategy": "steps" if strategy == "best" else strategy,
        "eval_steps": given.get("save_steps", 500),
        "metric_for_best_model": "error",
        "greater_is_better": False,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "dataloader_persistent_workers": bool(given.get("dataloader_num_workers")),
        "ddp_find_unused_parameters": False,
        "ddp_timeout": 4 * 3600,  # the other processes wait while the first writes a scorecard
    }
    try:
        arguments = config(**{**defaults, **given})
    except ValueError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"the Trainer refuses the recipe: {cause}. Correct that key.") from None
    if "wandb" in (arguments.report_to or ()) and find_spec("wandb") is None:
        raise UserError("--report_to wandb needs that package. Run pip install wandb.")
    if arguments.n_gpu > 1:
        raise UserError(
            f"one process sees {arguments.n_gpu} GPUs. Start one each with `accelerate launch`, "
            "or choose one with CUDA_VISIBLE_DEVICES."
        )
    return arguments


@dataclass(frozen=True)
class Checkpointing:
    """What a run does for its trainer at a step that is saved."""

    validate: Callable[[int], Mapping[str, float]]
    save: Callable[[Path, int], None]
    callbacks: Sequence[TrainerCallback] = ()


class SavesJudges(Trainer):
    """A Trainer whose checkpoints are judges, validated on whole episodes."""

    unreadable: dict[str, str]  # the episodes that training passed over, with causes

    def save_as_judge(
        self, trained: nn.Module, saved: nn.Module, checkpointing: Checkpointing
    ) -> None:
        """`trained` is what the Trainer is given: the judge's own model, or a wrapper of it."""
        self._checkpointing = checkpointing
        # A checkpoint holds only trained weights. This tells resuming that none is missing.
        frozen = saved.state_dict().keys() - trained_weights(saved).keys()
        trained._keys_to_ignore_on_save = frozen  # type: ignore[assignment]
        trained.tie_weights = lambda: None  # type: ignore[assignment]

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        metrics = {
            f"eval_{k}": v for k, v in self._checkpointing.validate(self.state.global_step).items()
        }
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        if self.args.should_save:
            self._checkpointing.save(
                Path(output_dir or str(self.args.output_dir)), self.state.global_step
            )


class JudgeTrainer(SavesJudges):
    loss_is_scaled_for_ga = True

    def __init__(
        self,
        model: nn.Module,
        examples: Examples[Any],
        objective: Objective,
        arguments: TrainingArguments,
        checkpointing: Checkpointing,
    ) -> None:
        self.objective: Objective = objective
        self.unreadable = {}
        self._terms: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        self.save_as_judge(model, model, checkpointing)
        super().__init__(
            model=model,
            args=arguments,
            train_dataset=examples,
            eval_dataset=examples,  # never read: `evaluate` judges whole episodes instead
            data_collator=_collate,
            callbacks=[_TellEpoch(examples), *checkpointing.callbacks],
        )

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: torch.device
    ) -> tuple[list[Any], Tensor]:
        """The batches of one step, and how many items each term has in them on all processes."""
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        examples = [example for batch in batches for example in batch["examples"]]
        for example in examples:
            for id in example.unreadable.keys() - self.unreadable.keys():
                log.warning(f"Skipped episode {id}: {example.unreadable[id]}")
            self.unreadable |= example.unreadable
        counts = self.objective.counts(examples)
        local = torch.tensor([counts[term] for term in self.objective.weights], device=device)
        return batches, self.accelerator.reduce(local, "sum")

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        examples: list[Example] = inputs["examples"]
        sums, counts = self.objective.sums(model, examples), self.objective.counts(examples)
        weights = self.objective.weights
        totals = torch.stack([weight * sums[term] for term, weight in weights.items()])
        # Gradients are averaged over processes, and the counts already span them all.
        loss = (totals / num_items_in_batch.clamp(min=1)).sum() * self.accelerator.num_processes
        if not loss.isfinite():
            episodes = ", ".join(example.episode for example in examples)
            raise UserError(
                f"the loss is {loss.item()} at step {self.state.global_step + 1}, on episodes "
                f"{episodes}. Look at those, or lower --learning_rate."
            )
        for term in weights:
            self._terms[term][0] += sums[term].item()
            self._terms[term][1] += counts[term]
        return loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= {term: total / count for term, (total, count) in self._terms.items() if count}
            self._terms.clear()
        super().log(logs, start_time)


def _collate(examples: list[Example]) -> dict[str, list[Example]]:
    return {"examples": examples}


class _TellEpoch(TrainerCallback):
    """Examples are drawn from (seed, epoch, index), so they need to know the epoch."""

    def __init__(self, examples: Examples[Any]) -> None:
        self.examples = examples

    def on_epoch_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.examples.set_epoch(int(state.epoch or 0))
