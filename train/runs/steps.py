"""How long a stage trains: its steps follow the data, and it stops when validation stalls."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from transformers import TrainingArguments

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepPlan:
    steps: int
    steps_per_epoch: float
    episodes: int
    batch: str  # one step's, in words
    steps_asked: int  # before max_epochs

    @classmethod
    def of(
        cls,
        arguments: TrainingArguments,
        episodes: int,
        max_epochs: float | None,
        *,
        answers_per_episode: int | None = None,
        processes: int | None = None,
    ) -> "StepPlan":
        """GRPO gives `answers_per_episode`, since its batch counts answers, and not episodes."""
        size, parts = arguments.per_device_train_batch_size, arguments.gradient_accumulation_steps
        processes = processes or arguments.world_size
        batch = size * parts * processes
        if answers_per_episode is None:  # the Trainer ends a step where an epoch ends
            unit, per_epoch = "episodes", float(ceil(episodes / batch))
        else:
            unit, per_epoch = "answers", episodes * answers_per_episode / batch
        asked = arguments.max_steps
        if asked <= 0:
            asked = ceil(arguments.num_train_epochs * per_epoch)
        steps = asked if max_epochs is None else min(asked, ceil(max_epochs * per_epoch))
        factors = f"batch {size} × accumulation {parts}"
        if processes > 1:
            factors += f" × {processes} processes"
        words = f"{batch:,} {unit} ({factors})"
        return cls(steps, per_epoch, episodes, words, asked)

    def describe(self) -> str:
        text = (
            f"{self.steps:,} steps of up to {self.batch}, which is "
            f"{round(self.steps / self.steps_per_epoch, 1):,g} epochs over {self.episodes:,} "
            "episodes."
        )
        if self.steps < self.steps_asked:
            text += f" max_epochs lowered that from {self.steps_asked:,} steps."
        return text

    def validations(self, arguments: TrainingArguments) -> int:
        """How many checkpoints are validated and scored, if training does not stop early."""
        every = arguments.save_steps
        if arguments.save_strategy == "epoch":
            every = self.steps_per_epoch
        elif every < 1:
            every = ceil(every * self.steps)
        return ceil(self.steps / max(every, 1))

    def apply_to(self, arguments: TrainingArguments, patience: int | None) -> None:
        if self.steps < self.steps_asked:
            arguments.max_steps = self.steps
        stop = f", and stops after {patience} in a row without a gain" if patience else ""
        count = self.validations(arguments)
        times = "once" if count == 1 else f"{count} times"
        log.info(f"Training for {self.describe()} It validates {times}{stop}.")


def has_stalled(log_history: Sequence[Mapping[str, Any]], patience: int | None) -> bool:
    """Whether the last `patience` validations were all no better than an earlier one."""
    errors = [row["eval_error"] for row in log_history if "eval_error" in row]
    if patience is None or len(errors) <= patience:
        return False
    return min(errors[-patience:]) >= min(errors[:-patience])


def split_global_batch(size: int, most_per_device: int, processes: int) -> tuple[int, int]:
    """The batch of one device, and the accumulation steps, that come nearest to `size` in all."""
    share = max(1, round(size / processes))
    if share * processes != size:
        counts = ", ".join(str(count) for count in range(1, size + 1) if size % count == 0)
        log.warning(
            f"global_batch_size is {size}, which {processes} processes cannot share equally. A "
            f"step has {share * processes} instead, so this is not the recipe's result. To keep "
            f"{size}, launch with one of these as --num_processes: {counts}."
        )
    per_device = next(
        n for n in range(min(max(most_per_device, 1), share), 0, -1) if share % n == 0
    )
    return per_device, share // per_device
