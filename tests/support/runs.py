"""Launching the training scripts, and comparing what they leave."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]

# Adam turns a rounding error in a gradient near zero into a whole step, and plain descent does not.
PLAIN_DESCENT = {"optim": "sgd", "learning_rate": 0.05, "warmup_steps": 0, "max_steps": 3}


def assert_same_weights(one, other, tolerance=0.0):
    one, other = (load_file(folder / "model.safetensors") for folder in (one, other))
    assert all(weight.any() for name, weight in one.items() if "lora_B" in name)
    torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def history(folder, key):
    state = max(folder.glob("checkpoint-*/trainer_state.json"))
    return [row[key] for row in json.loads(state.read_text())["log_history"] if key in row]


def launch(*words, **environment):
    command = [sys.executable, "-m", "accelerate.commands.launch", *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, timeout=400
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
