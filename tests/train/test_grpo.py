"""GRPO on tiny models, from a warm-up that knows the format and only guesses the answer."""

import json
import shutil
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from trl.trainer.utils import add_fused_lm_head

from densejudge import load_judge
from densejudge.models.checkpoint import trained_weights
from densejudge.train.autoeval_p import main
from densejudge.train.reasoning.grpo import ReasonerTrainer
from densejudge.train.reasoning.policy import Policy
from densejudge.train.reasoning.questions import Question, Questions
from densejudge.train.reasoning.schedule import Schedule
from tests.support.backbones import FAMILIES
from tests.support.datasets import LEFT, RIGHT
from tests.support.reasoners import FORMAT, REWORDED, attempt, grpo, teach_to_guess, view_of
from tests.support.runs import assert_same_weights, history


@pytest.fixture(scope="module")
def coins(lit_flags, tmp_path_factory):
    """They lean the wrong way, so that growing surer of itself cannot raise a policy's reward."""

    def teach(family):
        folder = tmp_path_factory.mktemp(family)
        return teach_to_guess(lit_flags, folder, family, {LEFT: 0.5, RIGHT: 0.5}, lean=0.2)

    return cache(teach)


@torch.no_grad()
def chance_of_yes(checkpoint, episode, wordings):
    [verdicts] = load_judge(checkpoint).ask_at_end([episode], [wordings])
    return torch.tensor([verdict.success_logit for verdict in verdicts]).sigmoid().numpy()


def learns_from_the_image(lit_flags, start, folder, seed):
    # Every training episode is in every step, or the commoner answer can take over by chance.
    options = {"max_steps": 50, "per_device_train_batch_size": 56, "num_generations": 4}
    options |= {"temperature": 0.7, "learning_rate": 4e-4, "lr_scheduler_type": "constant"}
    options |= {"paraphrase_weight": 0, "rewording_rate": 0, "skip_ties": False, "seed": seed}
    main(grpo(lit_flags, folder, start, **options))
    rewards, last = history(folder, "rewards/success"), folder / "checkpoint-50"
    bright, dark = (chance_of_yes(last, attempt(s), [LEFT, RIGHT]).mean() for s in (1, 0))
    # The commoner answer would earn 0.57.
    return [rewards[0] < 0.6 < 0.7 < np.mean(rewards[-3:]), bright > dark + 0.2]


def test_with_its_advantages_zeroed_grpo_learns_nothing(lit_flags, coins, tmp_path, monkeypatch):
    real = ReasonerTrainer.compute_loss

    def without_advantages(self, model, inputs, *args, **kwargs):
        return real(self, model, inputs | {"advantages": 0 * inputs["advantages"]}, *args, **kwargs)

    monkeypatch.setattr(ReasonerTrainer, "compute_loss", without_advantages)
    assert not any(learns_from_the_image(lit_flags, coins("smolvlm"), tmp_path, seed=0))


# A random Qwen sees its images faintly, and under some seeds settles on one answer for all.
@pytest.mark.parametrize(
    ("family", "seed"),
    [*(("smolvlm", seed) for seed in range(3)), ("qwen2_5_vl", 0), ("qwen3_vl", 42)],
)
def test_grpo_raises_the_reward_on_a_task_that_only_the_image_solves(
    lit_flags, coins, family, seed, tmp_path
):
    assert all(learns_from_the_image(lit_flags, coins(family), tmp_path, seed))
    # The reference stays where GRPO began, and groups tie once they are all right.
    assert history(tmp_path, "kl")[-1] > 0.01
    assert history(tmp_path, "frac_reward_zero_std")[-1] > 0.2
    assert list(tmp_path.glob("completions/*.parquet"))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gradient_pass_sees_the_image_and_gives_the_judges_own_likelihoods(coins, family):
    judge = load_judge(coins(family))
    views = {number: view_of(judge, attempt(number == 7)) for number in (7, 12345)}
    asked = {n: Question("", view, LEFT, None) for n, view in views.items()}
    policy = Policy(judge.model, SimpleNamespace(prompts=partial(Questions.prompts, asked)))
    add_fused_lm_head(policy)
    parts = FORMAT.parts("So", {"success": "yes"})
    reply = torch.tensor([token for part in judge.model.tokenize_answer(parts) for token in part])
    prompts = policy.tokenizer(
        [policy.placeholder_prompt(n) for n in views],
        padding=True,
        padding_side="left",
        return_tensors="pt",
    )
    tokens = torch.cat([prompts["input_ids"], reply.expand(2, -1)], dim=1)
    mask = torch.nn.functional.pad(prompts["attention_mask"], (0, len(reply)), value=1)
    output = policy(input_ids=tokens, attention_mask=mask, labels=tokens, fused_lm_head=True)
    likelihoods = output.log_probs[:, -len(reply) :].sum(1)

    expected = judge.model.predict([(view, LEFT, parts) for view in views.values()]).sum(1)
    torch.testing.assert_close(likelihoods, expected, atol=1e-4, rtol=0)
    weights = list(trained_weights(policy).values())
    bright, dark = (
        torch.cat([g.flatten() for g in torch.autograd.grad(each, weights, retain_graph=True)])
        for each in likelihoods
    )
    assert (bright - dark).norm() > 0.05 * bright.norm()


def test_the_penalty_lowers_the_spread_over_wordings_and_keeps_that_over_tasks(
    lit_flags, biased, tmp_path
):
    def spread_and_difference(checkpoint):
        wordings = [LEFT, REWORDED[LEFT], RIGHT, REWORDED[RIGHT]]
        chances = np.mean([chance_of_yes(checkpoint, attempt(s), wordings) for s in (0, 1)], axis=0)
        by_task = chances.reshape(2, 2)
        return np.ptp(by_task, axis=1).mean(), by_task[0].mean() - by_task[1].mean()

    # No reward for being right, which would close the gap too.
    options = {"max_steps": 30, "success_weight": 0, "beta": 1.5, "num_generations": 32}
    options |= {"learning_rate": 3e-4, "per_device_train_batch_size": 128}
    main(grpo(lit_flags, tmp_path / "with", biased, **options, paraphrase_weight=20))
    main(
        grpo(
            lit_flags,
            tmp_path / "without",
            biased,
            **options | {"paraphrase_weight": 1e-9, "per_device_train_batch_size": 64},
        )
    )
    spread, difference = spread_and_difference(tmp_path / "with/checkpoint-30")
    assert spread < 0.7 * spread_and_difference(tmp_path / "without/checkpoint-30")[0]
    assert difference > 0.35


@pytest.mark.cpu
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(lit_flags, biased, tmp_path):
    options = {"max_steps": 6, "save_steps": 2, "beta": 1, "temperature": 0.3}
    main(grpo(lit_flags, tmp_path / "whole", biased, **options))
    shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "cut/checkpoint-2")
    main(grpo(lit_flags, tmp_path / "cut", biased, **options, resume_from_checkpoint="latest"))
    assert_same_weights(tmp_path / "whole/checkpoint-6", tmp_path / "cut/checkpoint-6", 1e-6)
    numbers = json.loads((tmp_path / "cut/checkpoint-6/schedule.json").read_text())["numbers"]
    assert numbers[-1] >= len(numbers)  # some ties were skipped


def test_an_episode_that_keeps_tying_is_asked_less_often_and_is_not_forgotten():
    examples = SimpleNamespace(seed=0, shuffled_episode=lambda n: SimpleNamespace(id="ab"[n % 2]))
    schedule, asked = Schedule(examples, skips_ties=True), []
    for draw in range(900):
        asked.append(examples.shuffled_episode(schedule.example_number(draw)).id)
        schedule.record(asked[-1], tied=asked[-1] == "a")
    assert 70 < asked.count("a") < 130  # an eighth as often as the other
