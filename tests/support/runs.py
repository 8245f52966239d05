"""Launching the training scripts, and comparing what they leave."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file


def assert_same_weights(one, other, tolerance=0.0):
    one, other = (load_file(folder / "model.safetensors") for folder in (one, other))
    assert all(weight.any() for name, weight in one.items() if "lora_B" in name)
    torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def launch(kind, flags, launcher_flags=(), **environment):
    script = Path(__file__).parents[2] / f"train/{kind}.py"
    command = [sys.executable, "-m", "accelerate.commands.launch", *launcher_flags, script, *flags]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=300
    )


def launch_two(kind, flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    result = launch(
        kind, flags, ["--multi_gpu", "--num_processes", "2", "--main_process_port", port]
    )
    assert result.returncode == 0, result.stderr
