"""What the measurements share: the backbone under test, a clock, and a line of the result."""

import io
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers.utils.logging import disable_progress_bar

from densejudge import Judge, load_judge
from densejudge.data_prep.readers import SAMPLE
from densejudge.models.backbone.feature_cache import DiskCache, FeatureCache
from densejudge.models.backbone.loading import load_backbone
from densejudge.models.backbone.prompt import Piece
from densejudge.models.hardware import Runtime
from densejudge.models.settings import BackboneSettings
from densejudge.pretrained import chosen_device

T = TypeVar("T")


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
    data: Path = SAMPLE

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def empty_cache(self) -> FeatureCache:
        return FeatureCache(DiskCache(self.new_folder(), 20e9))

    def flags(self, **more: object) -> list[str]:
        """A training script's command line for this backbone."""
        keys = ("model", "image_size", "vision_layers", "language_layers")
        values = {key: getattr(self.backbone, key) for key in keys}
        values |= {"data": self.data, "output_dir": self.new_folder()}
        values |= {"robopulse": None, "wording_model": None, "disable_tqdm": True}
        values |= {"threads": torch.get_num_threads()}
        return [word for key, value in (values | more).items() for word in (f"--{key}", str(value))]

    def stock(self) -> tuple[Any, Any]:
        """The model and processor as transformers has them, in the fastest precision."""
        runtime = Runtime(chosen_device())
        backbone = load_backbone(self.backbone.model_copy(update={"lora_rank": 0}), runtime)
        return backbone.model.to(runtime.fastest_dtype).eval(), backbone.processor.processor


def with_caches(new_cache: Callable[[], FeatureCache]) -> AbstractContextManager[object]:
    """Each encoder gets a cache of its own, since their features differ."""
    return patch.object(FeatureCache, "from_environment", side_effect=lambda _: new_cache())


def load_with_empty_caches(folder: Path, bench: Bench) -> Judge:
    with patch.dict(os.environ, DENSEJUDGE_CACHE=str(bench.new_folder())):
        return load_judge(folder)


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


def in_new_process(work: Callable[..., T], *arguments: object, cache: Path) -> T:
    """In a process whose peak memory is this work's alone. `cache` is its feature cache."""
    with (
        patch.dict(os.environ, DENSEJUDGE_CACHE=str(cache)),
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        return process.submit(work, *arguments).result()


def peak_gigabytes() -> float:
    """The most that this process has held: of its GPU, if it has used one."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved() / 1e9
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e9


class StopTraining(BaseException):
    """Ends a run before it validates and saves."""


def step_seconds(train: Callable[[], object], steps: int) -> list[float]:
    """The time of each of `steps` optimiser steps after the first, data loading included."""
    ends: list[float] = []

    def stamp(*_: object) -> None:
        ends.append(now())
        if len(ends) > steps:
            raise StopTraining

    with register_optimizer_step_post_hook(stamp), suppress(StopTraining), quietly():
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
    backbone = load_backbone(bench.backbone, Runtime(torch.device("cpu"), load_weights=False))
    vocabulary, stop_tokens = backbone.lm_head.out_features, backbone.processor.stop_token_ids

    def forbid(module: torch.nn.Module, _: object, logits: torch.Tensor) -> None:
        if getattr(module, "out_features", None) == vocabulary and not logits.requires_grad:
            logits[..., stop_tokens] = -torch.inf

    with torch.nn.modules.module.register_module_forward_hook(forbid):
        yield
