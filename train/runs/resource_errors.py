"""What to tell a user whose run is out of memory or out of disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transformers import TrainingArguments

from densejudge.compatibility import CHECKPOINTING
from densejudge.errors import UserError, is_full_disk
from densejudge.models.hardware import explain_out_of_memory
from densejudge.settings import Settings
from densejudge.train.runs import zero
from densejudge.train.runs.flags import LAUNCH_CONFIGS

# The keys that set the length of a sequence, each with the least that it can usefully be.
_SIZES = {
    "frames_per_example": 2,
    "key_frames": 1,
    "max_cameras": 1,
    "max_completion_length": 64,
    "image_size": 128,
}


@contextmanager
def explain_resource_errors(
    settings: Settings, arguments: TrainingArguments, folder: Path
) -> Iterator[None]:
    try:
        with explain_out_of_memory(memory_remedy(settings, arguments)):
            yield
    except Exception as error:
        if not is_full_disk(error):
            raise
        raise UserError(
            f"{folder}: the disk is full. The checkpoints that were finished are safe. Make room, "
            "and go on with --resume_from_checkpoint latest; --save_total_limit keeps fewer."
        ) from None


def memory_remedy(settings: Settings, arguments: TrainingArguments) -> str:
    """The changes that are still open: first those that leave the result as it is."""
    values, batch = dict(settings), arguments.per_device_train_batch_size
    flags = ("per_device_train_batch_size", "gradient_accumulation_steps")
    if "sft_steps" in values and type(arguments) is TrainingArguments:  # a reasoner's warm-up
        flags = ("sft_batch_size", "sft_accumulation_steps")
    free = []
    if batch > 1:
        parts = next(n for n in range(2, batch + 1) if batch % n == 0)
        steps = arguments.gradient_accumulation_steps * parts
        free.append(f"--{flags[0]} {batch // parts} with --{flags[1]} {steps}")
    if not getattr(arguments, CHECKPOINTING):
        free.append("--activation_checkpointing")
    if zero.stage(arguments) == 3 and values["zero3_gather"] is not False:
        free.append("--zero3_gather false")
    elif zero.stage(arguments) != 3 and arguments.device.type == "cuda":
        free.append(f"several GPUs with {LAUNCH_CONFIGS / 'zero3.yaml'}")

    smaller = []
    if values.get("full_fine_tuning"):
        smaller.append("--full_fine_tuning false")
    if values.get("vision_tuning", "frozen") != "frozen":
        smaller.append("--vision_tuning frozen")
    smaller += [
        f"--{key} below {values[key]}"
        for key, least in _SIZES.items()
        if values.get(key, 0) > least
    ]
    smaller.append("a smaller --model" if "model" in values else "a smaller --comparison_model")
    same_judge = f"For the same judge: {'; '.join(free)}. " if free else ""
    return f"{same_judge}For a smaller one: {'; '.join(smaller)}. --dry_run estimates the effect."
