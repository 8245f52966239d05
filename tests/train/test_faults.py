"""Crashes, full disks, failed benchmarks, NaN and too little memory."""

import multiprocessing
import os
import shutil
import signal
from importlib import import_module
from itertools import count
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from densejudge import UserError, load_judge
from densejudge.eval.scorecard.scorer import Scorer
from densejudge.models import checkpoint
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.train import autoeval_p, prm
from densejudge.train.runs import evaluator
from densejudge.train.runs.folder import whole_checkpoints
from tests.support.datasets import write_graded_blocks
from tests.support.reasoners import grpo
from tests.support.runs import assert_same_weights

pytestmark = pytest.mark.cpu  # runs are compared bit for bit

KINDS = ["prm", "autoeval_s", "autoeval_p"]
STEPS = {"max_steps": 6, "save_steps": 2, "resume_from_checkpoint": "latest"}


@pytest.fixture(scope="module")
def train(flags, lit_flags, biased, tmp_path_factory):
    data = write_graded_blocks(tmp_path_factory.mktemp("data") / "graded", 16)
    common = STEPS | {"data": data, "per_device_train_batch_size": 3, "scored_frames": 2}
    common |= {"max_scored_episodes": 1}
    both = STEPS | {"stages": "both", "sft_steps": 4, "sft_learning_rate": 1e-4}

    def run(kind, folder, **changes):
        words = {
            "prm": flags(folder, **common | changes),
            "autoeval_s": flags(folder, **common | changes, frames_per_example=None, key_frames=1),
            "autoeval_p": grpo(lit_flags, folder, biased, **both | changes),
        }
        import_module(f"densejudge.train.{kind}").main(words[kind])

    return run


@pytest.fixture(scope="module", params=KINDS)
def unbroken(request, train, tmp_path_factory):
    train(request.param, folder := tmp_path_factory.mktemp("unbroken"))
    return request.param, folder


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_in_step(number):
    steps = count(1)
    register_optimizer_step_pre_hook(lambda *_: die() if next(steps) == number else None)


def die_halfway_through(target):
    """The file is left with half of its bytes."""

    def cutting(save):
        def cut(contents, path):
            save(contents, path)
            if Path(path) == target:
                os.truncate(path, target.stat().st_size // 2)
                die()

        return cut

    torch.save, checkpoint.save_file = cutting(torch.save), cutting(checkpoint.save_file)


@pytest.mark.forks
def test_killed_again_and_again_a_run_ends_with_the_weights_of_an_unbroken_one(
    train, unbroken, tmp_path
):
    kind, whole = unbroken
    stages = [tmp_path / "warmup", tmp_path] if kind == "autoeval_p" else [tmp_path]
    # Each way to die, and the last checkpoint of each stage that is whole afterwards.
    deaths = [
        (lambda: die_in_step(1), [None, None]),
        (lambda: die_in_step(4), [2, None]),
        (lambda: die_halfway_through(stages[0] / "checkpoint-4/model.safetensors"), [2, None]),
        (lambda: die_halfway_through(tmp_path / "checkpoint-4/optimizer.pt"), [4, 2]),
        (lambda: die_in_step(3), [4, 4]),
    ]
    for number, (arrange, left) in enumerate(deaths):
        child = multiprocessing.get_context("fork").Process(
            target=lambda arrange=arrange: (arrange(), train(kind, tmp_path))
        )
        child.start()
        child.join(200)
        assert child.exitcode == -signal.SIGKILL
        last = [next(reversed(whole_checkpoints(stage)), None) for stage in stages]
        expected = left if len(stages) == 2 else [left[number >= 3]]
        assert [path and int(path.name.split("-")[1]) for path in last] == expected
    train(kind, tmp_path)
    assert_same_weights(whole / "checkpoint-6", tmp_path / "checkpoint-6")
    assert_same_weights(whole, tmp_path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always full device")
@pytest.mark.parametrize("file", ["judge.json", "optimizer.pt", "trainer_state.json"])
def test_a_full_disk_costs_no_saved_checkpoint(train, tmp_path, monkeypatch, file):
    def fill(path):
        if path.name == "checkpoint-4":
            path.mkdir(exist_ok=True)
            (path / file).symlink_to("/dev/full")
        return path

    # The limit keeps only the best, and with these layers that is the last.
    write, options = checkpoint.write_checkpoint, {"save_total_limit": 1, "language_layers": 3}
    with monkeypatch.context() as patch:
        patch.setattr(
            "densejudge.train.runs.checkpoints.write_checkpoint",
            lambda path, *a: write(fill(path), *a),
        )
        with pytest.raises(UserError, match=r"the disk is full.*--resume_from_checkpoint latest"):
            train("prm", tmp_path, **options)
    (tmp_path / "checkpoint-4" / file).unlink()
    assert load_judge(tmp_path / "checkpoint-2").card.training.step == 2
    train("prm", tmp_path, **options)
    assert (tmp_path / "checkpoint-6/scorecard.json").exists()


def test_a_benchmark_that_fails_costs_neither_a_checkpoint_nor_the_judge(
    train, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(Scorer, "scorecard", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train("prm", tmp_path)
    assert caplog.text.count("is saved, but has no scorecard") == 3
    assert len(whole_checkpoints(tmp_path)) == 3
    assert load_judge(tmp_path).card.training.step > 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_loss_that_is_not_a_number_stops_the_run_and_names_the_episodes(
    train, tmp_path, monkeypatch, kind
):
    encode = PackedBackbone._encode
    monkeypatch.setattr(PackedBackbone, "_encode", lambda *args: encode(*args) * torch.nan)
    only_grpo = {"stages": "grpo"} if kind == "autoeval_p" else {}
    with pytest.raises(UserError, match=r"the loss is nan at step 1, on episodes \d+"):
        train(kind, tmp_path, **only_grpo)
    assert not list(tmp_path.glob("checkpoint-*"))


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        ("prm", "batch_size 1 with --gradient_accumulation_steps 3; --activation_checkpointing"),
        ("autoeval_p", "--sft_batch_size 2 with .* For a smaller one: .*--max_cameras below 2"),
    ],
)
def test_running_out_of_memory_ends_with_the_settings_that_reduce_it(
    train, tmp_path, monkeypatch, kind, remedy
):
    monkeypatch.setattr(
        PackedBackbone, "hidden_states", lambda *_: torch.empty(1 << 60, dtype=torch.int8)
    )
    with pytest.raises(UserError, match=f"not enough memory.*{remedy}"):
        train(kind, tmp_path)


def test_a_run_does_not_resume_with_other_labels_or_from_another_start(flags, tmp_path):
    for seed in (1, 2):
        prm.main(flags(tmp_path / f"parent{seed}", seed=seed, max_steps=1))
    options = {"init_from": tmp_path / "parent1", "resume_from_checkpoint": "latest"}
    prm.main(flags(tmp_path / "run", **options))
    with pytest.raises(UserError, match="other starting weights"):
        prm.main(flags(tmp_path / "run", **options | {"init_from": tmp_path / "parent2"}))
    table = tmp_path / "labels.csv"
    table.write_text("episode,score\n" + "".join(f"{n},5\n" for n in range(16)))
    with pytest.raises(UserError, match="other labels"):
        prm.main(flags(tmp_path / "run", **options, labels=table))


def test_resuming_takes_a_new_save_interval_and_spares_later_checkpoints(train, tmp_path):
    train("prm", tmp_path, max_steps=4)
    with pytest.raises(UserError, match="later checkpoints"):
        train("prm", tmp_path, resume_from_checkpoint=tmp_path / "checkpoint-2")
    train("prm", tmp_path, max_steps=6, save_steps=1)
    assert [path.name[-1] for path in whole_checkpoints(tmp_path)] == ["2", "4", "5", "6"]


class Killed(BaseException):
    pass


@pytest.mark.cpu
@pytest.mark.parametrize("step", [2, 6, None])
def test_a_run_killed_between_a_save_and_its_scorecard_finishes_on_the_next_start(
    train, unbroken, tmp_path, monkeypatch, step
):
    kind, whole = unbroken
    name, write = f"checkpoint-{step}" if step else "", evaluator.write_scorecard

    def kill(scorecard, folder):
        if folder == tmp_path / name:
            raise Killed
        write(scorecard, folder)

    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "write_scorecard", kill)
        with pytest.raises(Killed):
            train(kind, tmp_path)
    assert (tmp_path / name / "judge.json").exists()
    assert not (tmp_path / name / "scorecard.json").exists()
    train(kind, tmp_path)
    assert_same_weights(whole, tmp_path)
    for folder in ("checkpoint-2", "checkpoint-4", "checkpoint-6", ""):
        late, usual = ((run / folder / "scorecard.json").read_text() for run in (tmp_path, whole))
        assert late == usual


def test_grpo_resumes_only_with_the_weights_that_it_started_from(train, biased, tmp_path):
    train("autoeval_p", both := tmp_path / "both", max_steps=2, sft_steps=1)
    train("autoeval_p", alone := tmp_path / "alone", max_steps=2, stages="grpo")
    resume = ["--output_dir", str(alone), "--resume_from_checkpoint", "latest", "--max_steps", "3"]
    for other in (str(both), "none"):
        with pytest.raises(UserError, match="other starting weights"):
            autoeval_p.main([*resume, "--init_from", other])

    shutil.copy(biased / "model.safetensors", both / "warmup")
    with pytest.raises(UserError, match="other warm-up weights"):
        train("autoeval_p", both, max_steps=3, sft_steps=1)
    assert not list(tmp_path.glob("*/checkpoint-3"))


@pytest.mark.parametrize("kind", KINDS)
def test_validation_asks_the_model_about_each_episode_once(train, tmp_path, monkeypatch, kind):
    asked, validate = [], evaluator.Evaluator.validate

    def recording(self, step):
        answer = type(self.judge).answer

        def recorded_answer(judge, requests):
            if judge is self.judge:  # a part is another judge, with answers of its own
                asked.append(requests)
            return answer(judge, requests)

        with monkeypatch.context() as patch:
            patch.setattr(type(self.judge), "answer", recorded_answer)
            return validate(self, step)

    monkeypatch.setattr(evaluator.Evaluator, "validate", recording)
    only_grpo = {"stages": "grpo"} if kind == "autoeval_p" else {}
    train(kind, tmp_path, max_steps=1, max_scored_episodes=3, **only_grpo)
    requests = [request for batch in asked for request in batch]
    validations = 1 + (kind == "autoeval_p")  # GRPO's starting weights are validated too
    assert len(requests) == validations * len(set(requests))
    assert len({request.episode for request in requests}) > 1


def test_a_run_resumed_into_another_folder_stands_by_itself(train, tmp_path):
    first, second, third = (tmp_path / name for name in "abc")
    train("autoeval_p", first, max_steps=1, sft_steps=1)
    resume = ["--resume_from_checkpoint", str(first / "checkpoint-1"), "--output_dir"]
    autoeval_p.main([*resume, str(third)])  # it has no step left to take
    assert_same_weights(first, third)

    autoeval_p.main([*resume, str(second), "--max_steps", "2"])
    shutil.rmtree(first)
    train("autoeval_p", second, max_steps=3, sft_steps=1)
    assert [path.name for path in whole_checkpoints(second)] == ["checkpoint-2", "checkpoint-3"]


@pytest.mark.cpu
def test_a_run_that_format_1_saved_is_resumed_with_all_its_weights(train, tmp_path):
    train("autoeval_s", tmp_path / "whole", max_steps=4)
    old = shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "old/checkpoint-2")
    weights = {
        name.replace("visual_head", "seen").replace("joint_head", "felt"): weight
        for name, weight in load_file(old / "model.safetensors").items()
    }
    assert "heads.seen.weight" in weights
    save_file(weights, old / "model.safetensors")
    train("autoeval_s", tmp_path / "old", max_steps=4)
    assert_same_weights(tmp_path / "whole/checkpoint-4", tmp_path / "old/checkpoint-4")
