"""Two real processes on the CPU, under the launch configs that ship, against one process."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from subprocess import run

import pytest
import torch
from safetensors.torch import load_file

from densejudge import UserError, load_judge, read_episodes
from densejudge.train import prm
from tests.support.backbones import save_tiny_backbone
from tests.support.datasets import damage_midway, write_graded_blocks, write_jsonl
from tests.support.reasoners import PHRASES, VOCABULARY, grpo
from tests.support.runs import (
    PLAIN_DESCENT,
    ROOT,
    assert_same_weights,
    finish,
    free_port,
    history,
    launch,
    start,
)

pytestmark = pytest.mark.cpu

CONFIGS = ROOT / "recipes/accelerate"
DRIVER = "tests.support.in_one_launch"
RUNS = ["prm", "grader", "warmup", "reasoner", "tower", "plain"]
SAVE_ENVIRONMENT = """
import json, os, pathlib, sys
pathlib.Path(sys.argv[1], os.environ["RANK"] + ".json").write_text(json.dumps(dict(os.environ)))
"""


def read(path):
    return json.loads(path.read_text())


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.fixture(scope="module")
def commands(flags, lit_flags, biased, backbones, dino, tmp_path_factory):
    """Each run's command line, with the same global batch for any number of processes."""
    scratch = tmp_path_factory.mktemp("shared")
    data, rollouts = (write_graded_blocks(scratch / name, 18) for name in ("data", "rollouts"))
    damage_midway(next(rollouts.rglob("*000003.mp4")))
    # A batch of one episode then has no label at all for some head.
    labels = [{"success": n % 4 < 2} if n % 2 else {"score": 1 + n % 7} for n in range(18)]
    sparse = scratch / "sparse.jsonl"
    write_jsonl(sparse, [{"episode": n} | row for n, row in enumerate(labels)])
    briefly = write_jsonl(
        scratch / "brief.jsonl",
        [row | {"reasoning": "So"} for row in lines_of(data / "labels.jsonl")],
    )
    writer = save_tiny_backbone("smolvlm", scratch / "writer", VOCABULARY, PHRASES)

    def build(folder, processes):
        common = PLAIN_DESCENT | {"data": data, "scored_frames": 2, "logging_steps": 1}
        common |= {"per_device_train_batch_size": 2 // processes, "gradient_accumulation_steps": 2}
        progress = common | {"model": backbones["qwen3_vl"], "activation_checkpointing": True}
        progress |= {"save_steps": 2, "optim": "adamw_torch", "adam_epsilon": 1}
        progress |= {"comparison_model": dino}
        grading = common | {"frames_per_example": None, "key_frames": 1}
        grader = {"model": backbones["qwen2_5_vl"], "labels": sparse, "full_fine_tuning": True}
        warmup = {"stages": "warmup", "learning_rate": 1e-3, "max_steps": 2}
        warmup |= {"labels": briefly, "max_completion_length": 37, "max_scored_episodes": 1}
        both = PLAIN_DESCENT | {"stages": "both", "sft_steps": 1, "sft_batch_size": 2 // processes}
        # With two processes each holds one wording's group, and alone would find no variance.
        both |= {"num_generations": 8, "per_device_train_batch_size": 16 // processes}
        both |= {"beta": 1, "logging_steps": 1, "save_steps": 2, "activation_checkpointing": True}

        # Under ZeRO-3 these two are never gathered, as if they were larger than one GPU.
        large = {"zero3_gather": False, "max_scored_episodes": 2, "max_steps": 2}
        tower = progress | large | {"vision_tuning": "last_blocks", "vision_tuned_blocks": 1}
        tower |= {"memory": True, "memory_steps": 1, "memory_frames": 8, "language_layers": 1}
        plain = both | large | {"packing": False, "num_generations": 4}
        plain |= {"per_device_train_batch_size": 8 // processes}

        # TRL samples from each process's own random numbers, so one process would differ.
        trl = both | {"stages": "grpo", "plain_grpo": True, "max_scored_episodes": 1}

        def again(name):
            stopped = folder / name / "checkpoint-2"
            return ["--resume_from_checkpoint", stopped, "--output_dir", folder / f"{name}-again"]

        judge = ["--judge", biased]
        scoring = ["--data", rollouts, "--robopulse", "none", "--scored_frames", "2"]
        listed = [
            ("train.prm", flags(folder / "prm", **progress)),
            ("train.autoeval_s", flags(folder / "grader", **grading | grader)),
            ("train.autoeval_p", flags(folder / "warmup", model=writer, **grading | warmup)),
            ("train.autoeval_p", grpo(lit_flags, folder / "reasoner", biased, **both)),
            ("train.prm", flags(folder / "bf16", **progress, bf16=True)),
            ("train.prm", flags(folder / "tower", **tower)),
            ("train.autoeval_p", grpo(lit_flags, folder / "plain", biased, **plain)),
            ("train.autoeval_p", grpo(lit_flags, folder / "trl", biased, **trl)),
            ("train.autoeval_p", again("trl")),
            ("train.prm", again("prm")),
            ("train.autoeval_p", again("reasoner")),
            ("eval.checkpoint", [biased, *scoring, "--output_dir", folder / "scorecard"]),
            (
                "eval.audit",
                [rollouts, *judge, "--held_out", "false", "--output_dir", folder / "audit"],
            ),
        ]
        return [(module, list(map(str, words))) for module, words in listed]

    return build


@pytest.fixture(scope="module")
def one(commands, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    for module, words in commands(folder, 1):
        import_module(f"densejudge.{module}").main(words)
    return folder


@pytest.fixture(scope="module", params=["ddp", "zero2", "zero3"])
def two(request, commands, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param, numbered=False)
    (folder / "jobs.json").write_text(json.dumps(commands(folder, 2)))
    # The launcher gives each process only an environment, so two forks with those are the same.
    (script := folder / "save_environment.py").write_text(SAVE_ENVIRONMENT)
    result = launch(
        *("--config_file", CONFIGS / f"{request.param}.yaml", "--num_processes", 2),
        *("--main_process_port", free_port(), script, folder),
        GLOO_SOCKET_IFNAME="lo",
    )
    assert result.returncode == 0, result.stderr[-6000:]
    own_store = {"TORCHELASTIC_USE_AGENT_STORE": "False", "MASTER_PORT": str(free_port())}
    ranks = [folder / f"{rank}.json" for rank in (0, 1)]
    words = ["-m", DRIVER, folder / "jobs.json"]
    processes = [start(words, read(rank) | own_store, rank) for rank in ranks]
    for result in list(map(finish, processes, ranks)):
        assert result.returncode == 0, result.stderr[-6000:]
    return folder


@pytest.mark.parametrize("name", RUNS)
def test_two_processes_reach_the_weights_of_one(one, two, name):
    last = max((one / name).glob("checkpoint-*")).name
    # DeepSpeed's own linear function rounds differently, and the connector's Adam magnifies that.
    tolerance = 1e-4 if name == "warmup" else 2e-5
    assert_same_weights(one / name / last, two / name / last, tolerance)


@pytest.mark.parametrize("name", ["prm", "reasoner", "trl"])
def test_they_resume_to_the_same_weights(two, name):
    assert_same_weights(two / name / "checkpoint-3", two / f"{name}-again/checkpoint-3", 1e-6)


def test_in_bf16_they_come_close_and_save_float32(one, two):
    assert_same_weights(one / "prm/checkpoint-3", two / "bf16/checkpoint-3", tolerance=5e-3)
    weight = load_file(two / "bf16/model.safetensors")["bin_head.weight"]
    assert (weight != weight.bfloat16()).any()


def test_their_checkpoint_loads_in_one_process_with_its_heads(one, two, blocks):
    episode = read_episodes(blocks)[0]
    alone, shared = (load_judge(f / "prm").progress(episode) for f in (one, two))
    assert alone.std() > 1e-4
    assert shared == pytest.approx(alone, abs=1e-5)


def test_the_backbone_is_not_saved_with_the_optimiser(two):
    checkpoint = two / "prm/checkpoint-2"
    names = [*load_file(checkpoint / "model.safetensors")]
    for file in checkpoint.rglob("*model_states.pt"):
        state = torch.load(file, weights_only=False)
        names += [*state["module"], *(state["frozen_param_fragments"] or ())]
    assert not [name for name in names if "base_layer" in name or "visual" in name]
    assert any("q_proj.weight" in name for name in load_file(two / "grader/model.safetensors"))


def test_the_penalty_joins_wordings_that_land_on_different_processes(one, two):
    alone, shared = (history(f / "reasoner", "rewards/paraphrase") for f in (one, two))
    assert min(shared) < -0.01
    assert shared == pytest.approx(alone, abs=1e-6)
    assert history(two / "reasoner", "kl")[-1] > 0


@pytest.mark.parametrize("folder", ["prm/checkpoint-2", "prm", "tower", "plain", "scorecard"])
def test_a_shared_scorecard_counts_each_episode_once(one, two, folder):
    alone, shared = (read(f / folder / "scorecard.json") for f in (one, two))
    for name in ("progress", "eval_actions"):
        assert alone[name]["n"] == shared[name]["n"] > 1
        assert alone[name]["dropped_causes"] == shared[name]["dropped_causes"]
    assert shared["progress"]["mae"]["value"] == pytest.approx(
        alone["progress"]["mae"]["value"], abs=1e-4
    )


def test_a_shared_audit_is_the_same_audit(one, two):
    assert list(read(two / "audit/audit.json")["left_out"]) == ["3"]
    for table in ("episodes.csv", "leaderboard.csv"):
        assert (two / "audit" / table).read_text() == (one / "audit" / table).read_text()


def test_their_run_is_not_resumed_by_one_process(two, tmp_path):
    stopped = str(two / "prm/checkpoint-2")
    with pytest.raises(UserError, match=r"other processes \(2( with ZeRO-.)?, not 1\)"):
        prm.main(["--resume_from_checkpoint", stopped, "--output_dir", str(tmp_path)])


ABORTS_AT_SHUTDOWN = """
import atexit, os, sys
from densejudge import command, processes

class LateThread:
    def __del__(self, abort=os.abort):
        abort()

late = LateThread()
atexit.register(sys.stdout.write, "cleaned up;")
command.run(processes.all_gather)
"""


def test_a_finished_launch_cleans_up_and_cannot_abort_as_python_shuts_down(tmp_path):
    (program := tmp_path / "exchange.py").write_text(ABORTS_AT_SHUTDOWN)
    result = launch(
        *("--config_file", CONFIGS / "ddp.yaml", "--num_processes", 2),
        *("--main_process_port", free_port(), program),
        GLOO_SOCKET_IFNAME="lo",
    )
    assert result.returncode == 0, result.stderr[-6000:]
    assert result.stdout.count("cleaned up;") == 2


SRUN = """#!/bin/bash
shift  # srun's own flag
SLURM_NODEID=1 "$@" &
SLURM_NODEID=0 "$@" && wait $!
"""


def test_the_slurm_script_trains_on_two_nodes(commands, one, tmp_path):
    """Slurm's two programs are stand-ins, and both nodes are this machine."""
    for name, script in {"srun": SRUN, "scontrol": "#!/bin/sh\necho 127.0.0.1; echo b\n"}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    module, words = commands(tmp_path / "a folder", 2)[0]
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    job = {"SLURM_GPUS_ON_NODE": "1", "SLURM_JOB_NODELIST": "a,b", "MASTER_PORT": str(free_port())}
    result = run(
        [CONFIGS / "slurm.sh", CONFIGS / "multi_node.yaml", module, *words],
        env=os.environ | job | {"PATH": path, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=400,
    )
    # The launchers' own tracebacks follow the cause, and say nothing about it.
    assert result.returncode == 0, result.stderr.partition("ChildFailedError")[0][-6000:]
    assert result.stdout.count("The judge is in") == 1
    assert_same_weights(one / "prm", tmp_path / "a folder/prm", tolerance=2e-5)
