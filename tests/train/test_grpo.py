"""GRPO on tiny models, from a warm-up that knows the format and only guesses the answer."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch
from trl.trainer.utils import add_fused_lm_head

from densejudge import Episode, load_judge
from densejudge.models.checkpoint import trained_weights, write_checkpoint
from densejudge.models.frames import FrameLoader
from densejudge.models.reasoner.answer import AnswerFormat
from densejudge.train.autoeval_p import main
from densejudge.train.reasoning.policy import Policy
from densejudge.train.reasoning.questions import Question
from tests.support.backbones import FAMILIES, save_tiny_backbone
from tests.support.datasets import LEFT, RIGHT, write_jsonl, write_lerobot
from tests.support.runs import assert_same_weights, launch_two

FORMAT = AnswerFormat(["success"])
REWORDED = {LEFT: "leftwards", RIGHT: "rightwards"}
ANSWERS = ["".join(FORMAT.parts("So", {"success": word})) for word in ("yes", "no")]
VOCABULARY = " ".join(
    [FORMAT.request, *ANSWERS, *REWORDED.values(), "\nVideo:\nGrade this attempt."]
)


def scene(success, seed):
    """A success is bright, and nothing else gives it away."""
    noise = np.random.default_rng(seed).integers(0, 30, (2, 32, 32, 3), np.uint8)
    return noise + np.uint8(200 * success)


def attempt(success, instruction=LEFT):
    return Episode.from_arrays(scene(success, 99), instruction)


def view_of(judge, episode):
    return judge.viewer.look(FrameLoader(32), episode, judge.cameras_for(episode))


@pytest.fixture(scope="module")
def command(flags, tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "lit"
    made = [{"frames": scene(n % 2, n), "task": [LEFT, RIGHT][n % 4 // 2]} for n in range(20)]
    rows = [{"episode": n, "success": n % 2 == 1, "reasoning": "So"} for n in range(20)]
    write_jsonl(write_lerobot(data, made) / "labels.jsonl", rows)
    lines = [f"{instruction},{wording}" for instruction, wording in REWORDED.items()]
    (data / "wordings.csv").write_text("\n".join(["instruction,wording", *lines]))
    quick = {"data": data, "frames_per_example": None, "scored_frames": 2, "logging_steps": 5}
    quick |= {
        "cut_rate": 0,
        "wrong_task_rate": 0,
        "lr_scheduler_type": "linear",
        "max_scored_episodes": 1,
    }
    return lambda folder, **changes: flags(folder, **quick | changes)


@pytest.fixture(scope="module")
def guesser(command, tmp_path_factory):
    """A warm-up that says yes with a given chance for each wording, less `lean` if bright."""

    def teach(family, chances, lean=0.0):
        folder = tmp_path_factory.mktemp(family)
        backbone = save_tiny_backbone(family, folder / "backbone", VOCABULARY)
        shape = {"key_frames": 1, "glance": False, "max_completion_length": 20}
        main(command(folder / "run", model=backbone, stages="warmup", max_steps=1, **shape))
        judge = load_judge(folder / "run")
        answered, weights = [], []
        for success, shift in ((True, -lean), (False, lean)):
            view = view_of(judge, attempt(success))
            for text, chance in chances.items():
                answered += [
                    (view, text, FORMAT.parts("So", {"success": w})) for w in ("yes", "no")
                ]
                weights += [chance + shift, 1 - chance - shift]
        optimiser = torch.optim.Adam(trained_weights(judge.model).values(), 5e-3)
        for step in range(80):
            optimiser.param_groups[0]["lr"] = 5e-3 * (1 - step / 80)
            optimiser.zero_grad()
            (-judge.model.read(answered).sum(1) @ torch.tensor(weights)).backward()
            optimiser.step()
        write_checkpoint(folder / "run", judge.card, judge.model)
        return folder / "run"

    return teach


@pytest.fixture(scope="module")
def coins(guesser):
    """They lean the wrong way, so that growing surer of itself cannot raise a policy's reward."""
    return cache(lambda family: guesser(family, {LEFT: 0.5, RIGHT: 0.5}, lean=0.2))


@pytest.fixture(scope="module")
def biased(guesser):
    return guesser("qwen3_vl", {LEFT: 0.95, "leftwards": 0.55, RIGHT: 0.05, "rightwards": 0.45})


def grpo(command, folder, start, **changes):
    options = {"model": None, "image_size": None, "stages": "grpo", "init_from": start}
    return command(folder, **options | {"learning_rate": 1e-3, "warmup_steps": 0} | changes)


@torch.no_grad()
def chance_of_yes(checkpoint, episode, wordings):
    verdicts = load_judge(checkpoint).verdicts(episode, wordings)
    return torch.tensor([verdict.success_logit for verdict in verdicts]).sigmoid().numpy()


def history(folder, key):
    [state] = folder.glob("checkpoint-*/trainer_state.json")
    return [row[key] for row in json.loads(state.read_text())["log_history"] if key in row]


@pytest.mark.parametrize("family", FAMILIES)
def test_grpo_raises_the_reward_on_a_task_that_only_the_image_solves(
    command, coins, family, tmp_path
):
    options = {"max_steps": 40, "per_device_train_batch_size": 64, "temperature": 0.7}
    main(grpo(command, tmp_path, coins(family), **options, paraphrase_weight=0, rewording_rate=0))
    rewards = history(tmp_path, "rewards/success")
    assert rewards[0] < 0.6 < 0.7 < np.mean(rewards[-3:])  # the commoner answer would earn 0.57
    bright, dark = (chance_of_yes(tmp_path, attempt(s), [LEFT, RIGHT]).mean() for s in (1, 0))
    assert bright > dark + 0.2
    # The reference stays where GRPO began, and groups tie once they are all right.
    assert history(tmp_path, "kl")[-1] > 0.01
    assert history(tmp_path, "frac_reward_zero_std")[-1] > 0.2
    assert list(tmp_path.glob("completions/*.parquet"))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_pass_sees_the_image_and_gives_the_judges_own_likelihoods(coins, family):
    judge = load_judge(coins(family))
    views = {number: view_of(judge, attempt(number == 7)) for number in (7, 12345)}
    policy = Policy(judge.model, {n: Question("", view, LEFT, None) for n, view in views.items()})
    add_fused_lm_head(policy)
    parts = FORMAT.parts("So", {"success": "yes"})
    reply = torch.tensor([token for part in judge.model.spell(parts) for token in part])
    tickets = policy.tokenizer(
        [policy.ticket(n) for n in views], padding=True, padding_side="left", return_tensors="pt"
    )
    tokens = torch.cat([tickets["input_ids"], reply.expand(2, -1)], dim=1)
    mask = torch.nn.functional.pad(tickets["attention_mask"], (0, len(reply)), value=1)
    output = policy(input_ids=tokens, attention_mask=mask, labels=tokens, fused_lm_head=True)
    likelihoods = output.log_probs[:, -len(reply) :].sum(1)

    own = judge.model.read([(view, LEFT, parts) for view in views.values()]).sum(1)
    torch.testing.assert_close(likelihoods, own, atol=1e-4, rtol=0)
    weights = list(trained_weights(policy).values())
    bright, dark = (
        torch.cat([g.flatten() for g in torch.autograd.grad(each, weights, retain_graph=True)])
        for each in likelihoods
    )
    assert (bright - dark).norm() > 0.05 * bright.norm()


def test_the_penalty_lowers_the_spread_over_wordings_and_keeps_that_over_tasks(
    command, biased, tmp_path
):
    def spread_and_difference(checkpoint):
        wordings = [LEFT, REWORDED[LEFT], RIGHT, REWORDED[RIGHT]]
        chances = np.mean([chance_of_yes(checkpoint, attempt(s), wordings) for s in (0, 1)], axis=0)
        by_task = chances.reshape(2, 2)
        return np.ptp(by_task, axis=1).mean(), by_task[0].mean() - by_task[1].mean()

    # No reward for being right, which would close the gap too.
    options = {"max_steps": 30, "success_weight": 0, "beta": 1.5, "num_generations": 32}
    options |= {"learning_rate": 3e-4, "per_device_train_batch_size": 128}
    main(grpo(command, tmp_path / "with", biased, **options, paraphrase_weight=20))
    main(
        grpo(
            command,
            tmp_path / "without",
            biased,
            **options | {"paraphrase_weight": 1e-9, "per_device_train_batch_size": 64},
        )
    )
    spread, difference = spread_and_difference(tmp_path / "with")
    assert spread < 0.7 * spread_and_difference(tmp_path / "without")[0]
    assert difference > 0.35


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(command, biased, tmp_path):
    options = {"max_steps": 4, "save_steps": 2, "beta": 1}
    main(grpo(command, tmp_path / "whole", biased, **options))
    shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "cut/checkpoint-2")
    main(grpo(command, tmp_path / "cut", biased, **options, resume_from_checkpoint="latest"))
    assert_same_weights(tmp_path / "whole/checkpoint-4", tmp_path / "cut/checkpoint-4", 1e-6)


def test_the_penalty_joins_wordings_that_land_on_different_processes(command, biased, tmp_path):
    """Each process holds one wording's group, so alone it would find no variance."""
    options = {"max_steps": 5, "num_generations": 8, "per_device_train_batch_size": 8}
    both_stages = {"stages": "both", "sft_steps": 1, "sft_learning_rate": 1e-6}
    launch_two("autoeval_p", grpo(command, tmp_path, biased, **options | both_stages))
    assert history(tmp_path, "rewards/paraphrase")[0] < -0.01
