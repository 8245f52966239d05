"""What the measurements share: the backbone under test, a clock, and a line of the result."""

import io
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers.utils.logging import disable_progress_bar

from densejudge.models.backbone import SmolVLM, load_backbone
from densejudge.models.hardware import has_fast_bf16
from densejudge.models.packing import Piece
from densejudge.models.settings import BackboneSettings
from densejudge.pretrained import chosen_device


class Line(NamedTuple):
    what: str
    value: float
    goal: str
    detail: str


@dataclass(frozen=True)
class Bench:
    backbone: BackboneSettings
    scratch: Path
    quick: bool  # the least work that still runs every line of code

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def flags(self, **more: object) -> list[str]:
        """A training script's command line for this backbone."""
        keys = ("model", "image_size", "vision_layers", "language_layers")
        values = {key: getattr(self.backbone, key) for key in keys}
        values |= {"robopulse": None, "output_dir": self.new_folder(), "disable_tqdm": True}
        return [word for key, value in (values | more).items() for word in (f"--{key}", str(value))]

    def stock(self) -> tuple[Any, Any]:
        """The model and processor as transformers has them, in the fastest precision."""
        device = chosen_device()
        backbone = load_backbone(self.backbone.model_copy(update={"lora_rank": 0}), device)
        processor = backbone.processor
        if isinstance(backbone, SmolVLM):
            images, size = processor.image_processor, {"longest_edge": backbone.image_size}
            images.do_image_splitting, images.size, images.max_image_size = False, size, size
            processor.image_seq_len = backbone.grid**2
        half = torch.bfloat16 if has_fast_bf16(device) else torch.float32
        return backbone.model.to(half).eval(), processor


def message(pieces: Sequence[Piece]) -> list[dict[str, Any]]:
    content = [
        {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in pieces
    ]
    return [{"role": "user", "content": content}]


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


class _Enough(BaseException):
    """Ends a run before it validates and saves."""


def step_seconds(train: Callable[[], object], steps: int) -> list[float]:
    """The time of each of `steps` optimiser steps after the first, data loading included."""
    ends: list[float] = []

    def stamp(*_: object) -> None:
        ends.append(now())
        if len(ends) > steps:
            raise _Enough

    with register_optimizer_step_post_hook(stamp), suppress(_Enough), quietly():
        train()
    if len(ends) <= steps:
        raise RuntimeError(f"the run ended after {len(ends)} steps")
    return [end - start for start, end in pairwise(ends)]


def script(kind: str, flags: Sequence[str]) -> Callable[[], None]:
    """A training script that will not stop to save."""
    main = import_module(f"densejudge.train.{kind}").main
    return lambda: main([*flags, "--save_steps", "1000000"])


@contextmanager
def quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    disable_progress_bar()
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def answers_of_full_length(bench: Bench) -> Iterator[None]:
    """No model can stop writing early, so that all sides write the same number of tokens."""
    backbone = load_backbone(bench.backbone, torch.device("cpu"))
    vocabulary, stop_tokens = backbone.lm_head.out_features, backbone.stop_tokens
    del backbone

    def forbid(module: torch.nn.Module, _: object, logits: torch.Tensor) -> None:
        if getattr(module, "out_features", None) == vocabulary and not logits.requires_grad:
            logits[..., stop_tokens] = -torch.inf

    with torch.nn.modules.module.register_module_forward_hook(forbid):
        yield
