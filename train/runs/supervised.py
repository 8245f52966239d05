"""Supervised training, with a loss of several terms."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerState, TrainingArguments

from densejudge.train.runs.checkpoints import Checkpoints
from densejudge.train.runs.evaluator import Evaluator
from densejudge.train.runs.examples import Example, Examples
from densejudge.train.runs.steps import StepPlan
from densejudge.train.runs.trainer import JudgeTrainer

log = logging.getLogger(__name__)


class Objective(Protocol):
    """A loss made of named terms. Each is a sum over items, which the trainer turns into a mean."""

    @property
    def weights(self) -> Mapping[str, float]: ...

    def counts(self, examples: Sequence[Any]) -> Mapping[str, int]: ...

    def sums(self, model: nn.Module, examples: Sequence[Any]) -> Mapping[str, Tensor]: ...


class SupervisedTrainer(JudgeTrainer):
    def __init__(
        self,
        model: nn.Module,
        examples: Examples[Any],
        objective: Objective,
        arguments: TrainingArguments,
        checkpoints: Checkpoints,
        evaluator: Evaluator,
    ) -> None:
        self.objective: Objective = objective
        self.unreadable = {}
        self._terms: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        settings = evaluator.settings
        plan = StepPlan.of(arguments, len(examples), settings.max_epochs)
        plan.apply_to(arguments, settings.early_stopping_patience)
        super().__init__(
            model=model,
            args=arguments,
            train_dataset=examples,
            eval_dataset=examples,  # never read: `evaluate` judges whole episodes instead
            data_collator=_collate,
            callbacks=[_SetEpoch(examples)],
        )
        # The loss is already normalised. Versions of the Trainer differ in which flag says so.
        self.loss_is_scaled_for_ga = self.model_accepts_loss_kwargs = True
        self.attach(checkpoints, evaluator)

    def fit(self) -> None:
        super().fit()
        # Let the loader's workers end now. Left to the garbage collector, each takes five seconds.
        if (loader := self.callback_handler.train_dataloader) is not None:
            loader.base_dataloader._iterator = None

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
        self.require_finite(loss, [example.episode for example in examples])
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


class _SetEpoch(TrainerCallback):
    """Examples are drawn from (seed, epoch, index), so they need to know the epoch."""

    def __init__(self, examples: Examples[Any]) -> None:
        self.examples = examples

    def on_epoch_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.examples.set_epoch(int(state.epoch or 0))
