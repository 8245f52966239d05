"""Launching the training scripts, and comparing what they leave."""

import json
import multiprocessing
import os
import runpy
import socket
import sys
from multiprocessing import forkserver
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
_LIBRARIES = [
    *("accelerate.commands.launch", "deepspeed", "sklearn.ensemble", "trl.trainer.grpo_trainer"),
    *("transformers.models.qwen3_vl.modeling_qwen3_vl", "pytest"),
]

# Adam turns a rounding error in a gradient near zero into a whole step, and plain descent does not.
PLAIN_DESCENT = {"optim": "sgd", "learning_rate": 0.05, "warmup_steps": 0, "max_steps": 3}


def assert_same_weights(one, other, tolerance=0.0):
    one, other = (load_file(folder / "model.safetensors") for folder in (one, other))
    assert all(weight.any() for name, weight in one.items() if "lora_B" in name)
    torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def history(folder, key):
    state = max(folder.glob("checkpoint-*/trainer_state.json"))
    return [row[key] for row in json.loads(state.read_text())["log_history"] if key in row]


def preloaded_context():
    """Its processes fork from a server that has already imported the large libraries."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LIBRARIES)
    with patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):  # CUDA does not survive a fork
        forkserver.ensure_running()
    return context


def start(words, environment, output):
    """`python -m ...` or `python -c ...`, ten seconds sooner."""
    arguments = (list(map(str, words)), dict(environment), output)
    process = preloaded_context().Process(target=_run_python, args=arguments)
    process.start()
    return process


def _run_python(words, environment, output):
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        os.dup2(os.open(output.with_suffix(suffix), flags), descriptor)
    option, program, *sys.argv[1:] = words
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {})


def finish(process, output):
    process.join(400)
    process.terminate()
    texts = (output.with_suffix(suffix).read_text() for suffix in (".out", ".err"))
    return CompletedProcess((), process.exitcode, *texts)


def python(words, environment):
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "python")
        return finish(start(words, environment, output), output)


def launch(*words, **environment):
    return python(["-m", "accelerate.commands.launch", *words], os.environ | environment)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]
