"""A plain training loop, for the small modules that are fitted outside the Trainer."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm
from transformers import get_cosine_schedule_with_warmup

from densejudge.processes import is_first_process, share_out

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 120
_STEPS_BETWEEN_WAITS = 100  # the other processes wait only this long at a time, and never time out


class SavedWork:
    """What a long stage has done so far, kept in a file for a resumed run to go on from."""

    def __init__(self, path: Path, key: str) -> None:
        """`key` stands for all that the work depends on. Work with another key is not used."""
        self.path, self.key, self._saved_at = path, key, time.monotonic()

    def load(self) -> Any | None:
        """Every process must call this, and all get the same."""
        return share_out([self.path], lambda paths: [self._read() for _ in paths])[0]

    def save_if_due(self, work: Callable[[], Any], progress: str) -> None:
        """The log gets `progress` too, since a cluster's log shows no progress bar."""
        if is_first_process() and time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            torch.save({"key": self.key, "work": work()}, part := self.path.with_suffix(".part"))
            part.replace(self.path)
            log.info(f"{progress}, and saved.")
            self._saved_at = time.monotonic()

    def delete(self) -> None:
        if is_first_process():
            self.path.unlink(missing_ok=True)

    def _read(self) -> Any | None:
        if not self.path.exists():
            return None
        stored = torch.load(self.path, map_location="cpu", weights_only=True)
        return stored["work"] if stored["key"] == self.key else None


def fit_module(
    module: nn.Module,
    losses_from: Callable[[int], Iterator[Tensor]],
    title: str,
    saved: SavedWork,
    *,
    steps: int,
    learning_rate: float,
    weight_decay: float = 0,
) -> None:
    """`losses_from` gives the loss of each step in turn, from the step of that number on.

    Every process must call this. The first one does the work, and all end with its weights.
    """
    weights = list(module.parameters())
    optimiser = torch.optim.AdamW(weights, learning_rate, weight_decay=weight_decay, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimiser, steps // 20, steps)
    parts: list[Any] = [module, optimiser, schedule, _RandomState(weights[0].device)]
    if (stored := saved.load()) is not None:
        for part, state in zip(parts, stored, strict=True):
            part.load_state_dict(state)
        log.info(f"{title}: going on from step {schedule.last_epoch:,}.")
    first = schedule.last_epoch
    losses, hidden = losses_from(first), None if is_first_process() else True

    def take_steps(counts: Sequence[int]) -> list[Any]:
        for _ in range(sum(counts)):
            next(losses).backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            progress_bar.update()
            saved.save_if_due(
                lambda: [part.state_dict() for part in parts],
                f"{title}: {schedule.last_epoch:,} of {steps:,} steps are done",
            )
        return [{name: w.cpu() for name, w in module.state_dict().items()} for _ in counts]

    with tqdm(initial=first, total=steps, desc=title, leave=False, disable=hidden) as progress_bar:
        for start in range(first, steps, _STEPS_BETWEEN_WAITS):
            [fitted] = share_out([min(_STEPS_BETWEEN_WAITS, steps - start)], take_steps)
            module.load_state_dict(fitted)


class _RandomState:
    """The generator that dropout draws from on this device."""

    def __init__(self, device: torch.device) -> None:
        is_gpu = device.type == "cuda"
        self.generator = (
            torch.cuda.default_generators[device.index] if is_gpu else torch.default_generator
        )

    def state_dict(self) -> Tensor:
        return self.generator.get_state()

    def load_state_dict(self, state: Tensor) -> None:
        self.generator.set_state(state)
