"""Run each command of a JSON file in turn, so that a launch pays for its imports once."""

import gc
import json
import os
import sys
from importlib import import_module
from pathlib import Path

import torch
import transformers.training_args

from densejudge.train.runs import zero
from tests.support.hurry import hurried

if zero.is_requested({}):
    import deepspeed
    from deepspeed.runtime.zero.config import DeepSpeedZeroConfig

    # The Trainer allows DeepSpeed bf16 only beside a GPU.
    transformers.training_args.is_torch_bf16_gpu_available = lambda: True
    # Gloo does the same work, and needs no compiler.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    # By default, weights as small as a tiny model's would not be partitioned.
    DeepSpeedZeroConfig.model_fields["param_persistence_threshold"].default = 0
    for bucket in ("reduce_bucket_size", "allgather_bucket_size"):  # gigabytes by default
        DeepSpeedZeroConfig.model_fields[bucket].default = 20_000
    DeepSpeedZeroConfig.model_rebuild(force=True)

    class CountingGathers(deepspeed.zero.GatheredParameters):
        def __enter__(self):
            global most_gathered
            most_gathered = max(most_gathered, len(self.params) if self.enabled else 0)
            return super().__enter__()

    deepspeed.zero.GatheredParameters = CountingGathers

for module, flags in json.loads(Path(sys.argv[1]).read_text()):
    main = import_module(f"densejudge.{module}").main
    gc.freeze()  # as in conftest.py
    most_gathered = 0
    with hurried():
        main(flags)
    if "--zero3_gather" in flags:  # one weight at a time is fine, such as the output layer's
        assert most_gathered <= 2, f"{most_gathered} weights were gathered at once"
    assert torch.distributed.get_world_size() == int(os.environ["WORLD_SIZE"]) == 2
