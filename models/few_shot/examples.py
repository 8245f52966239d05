"""The examples that a few-shot judge keeps of each task, and their file in its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from densejudge.errors import UserError
from densejudge.models.checkpoint import EXAMPLES_FILE, TaskCard
from densejudge.models.few_shot.boundary import Boundary
from densejudge.models.few_shot.matching import Mismatch, Roles, patch_distances


@dataclass(frozen=True, eq=False)
class TaskExamples:
    patches: Tensor  # [frames, patches, width], from the encoder's last level
    roles: Roles  # frames that have no role are not used
    keys: Tensor  # [successes, keys]: each good end's key patches
    pictures: Tensor  # [successes, side, side, 3]: the good ends, to show to the user
    boundary: Boundary

    def mismatch(self, patches: Tensor) -> Mismatch:
        """Of the frames with these [frames, patches, width]."""
        known = self.patches.to(patches.device)
        to_examples = patch_distances(patches, known).cpu()
        from_ends = patch_distances(known[self.roles.good_ends], patches).cpu()
        return Mismatch.of(to_examples, from_ends, self.roles, self.keys)

    def success_logits(self, patches: Tensor) -> Tensor:
        return self.boundary.logits(self.mismatch(patches).total).to(patches.device)

    def tensors(self) -> dict[str, Tensor]:
        return {
            "successes": self.patches[self.roles.successes],
            "failures": self.patches[self.roles.failures],
            "keys": self.keys,
            "pictures": self.pictures,
            "boundary": torch.tensor(self.boundary),
        }

    @classmethod
    def from_tensors(cls, stored: dict[str, Tensor]) -> "TaskExamples":
        patches, roles = with_roles(stored["successes"], stored["failures"])
        boundary = Boundary(*stored["boundary"].tolist())
        return cls(patches, roles, stored["keys"], stored["pictures"], boundary)


def with_roles(successes: Tensor, failures: Tensor) -> tuple[Tensor, Roles]:
    """One list of frames, from [successes, frames, ...] and the failures' ends."""
    patches, shape = torch.cat([successes.flatten(0, 1), failures]), successes.shape[:2]
    of_successes, of_failures = torch.arange(len(patches)).split([shape.numel(), len(failures)])
    return patches, Roles(of_successes.view(shape), of_failures)


def write_examples(folder: Path, by_task: Sequence[TaskExamples | None]) -> None:
    tensors = {
        f"{number}.{name}": tensor.contiguous()
        for number, examples in enumerate(by_task)
        if examples is not None
        for name, tensor in examples.tensors().items()
    }
    save_file(tensors, folder / EXAMPLES_FILE)


def read_examples(folder: Path, tasks: Sequence[TaskCard]) -> list[TaskExamples | None]:
    """None for a task with too few examples to be matched."""
    by_task: list[dict[str, Tensor]] = [{} for _ in tasks]
    try:
        for key, tensor in load_file(folder / EXAMPLES_FILE).items():
            number, name = key.split(".")
            by_task[int(number)][name] = tensor
        return [
            TaskExamples.from_tensors(stored) if task.can_be_matched else None
            for task, stored in zip(tasks, by_task, strict=True)
        ]
    except (OSError, SafetensorError, LookupError, ValueError):
        raise UserError(
            f"{folder / EXAMPLES_FILE}: the examples are missing, broken or another judge's. Copy "
            "them again."
        ) from None
