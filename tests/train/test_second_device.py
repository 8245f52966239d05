"""Whole runs on a pretend GPU: no operation mixes its tensors with the CPU's."""

from importlib import import_module

import pytest
import torch
from accelerate import Accelerator
from transformers import TrainingArguments

from tests.support.reasoners import grpo
from tests.support.second_device import DEVICE, SecondDevice

pytestmark = pytest.mark.cpu


def test_the_pretend_device_refuses_what_a_gpu_would():
    with SecondDevice() as mode:
        on_cpu, there = torch.ones(2), torch.ones(2).to(DEVICE)
        assert (there * 2).device == DEVICE != there.cpu().device
        _ = there[on_cpu.long()] + torch.tensor(1.0), there.cpu() + on_cpu
        assert not mode.faults
        _ = there + on_cpu, on_cpu[there.long()], there.numpy()
    assert sorted(fault.split()[0] for fault in mode.faults) == ["__getitem__", "add", "numpy"]


@pytest.mark.parametrize("run", ["prm", "heads", "text", "reasoner", "plain_grpo"])
def test_a_run_keeps_to_its_device(flags, lit_flags, backbones, biased, tmp_path, monkeypatch, run):
    set_up = TrainingArguments.device.fget  # the first look at the device also sets things up
    monkeypatch.setattr(TrainingArguments, "device", property(lambda a: set_up(a) and DEVICE))
    monkeypatch.setattr(Accelerator, "device", property(lambda _: DEVICE))
    quick = {"max_steps": 1, "max_scored_episodes": 1, "scored_frames": 3}
    on_gpu = quick | {"config": "qwen3_vl_4b", "dataloader_num_workers": 0}
    on_gpu |= {"model": backbones["qwen3_vl"], "gradient_accumulation_steps": 2}
    memory = {"memory": True, "memory_steps": 1, "memory_frames": 8}
    sampled = quick | {"num_generations": 4, "per_device_train_batch_size": 8}
    kind, words = {
        "prm": ("prm", flags(tmp_path, **on_gpu, **memory)),
        "heads": ("autoeval_s", lit_flags(tmp_path, key_frames=1, joint_head=False, **on_gpu)),
        "text": ("autoeval_s", lit_flags(tmp_path, key_frames=1, form="text", **on_gpu)),
        "reasoner": ("autoeval_p", grpo(lit_flags, tmp_path, biased, stages="both", **sampled)),
        "plain_grpo": ("autoeval_p", grpo(lit_flags, tmp_path, biased, plain_grpo=True, **sampled)),
    }[run]
    with SecondDevice() as mode:
        import_module(f"densejudge.train.{kind}").main(words)
    assert mode.operations > 1000
    assert not mode.faults
