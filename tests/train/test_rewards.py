import re
from itertools import product
from math import exp, nan

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from densejudge import Grade
from densejudge.data_prep.episodes.causes import KNOWN_CAUSES
from densejudge.eval.scorecard.reasoning import mean_reward
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.models.reasoner.consistency import agreement
from densejudge.train.grading.examples import Observations, Targets
from densejudge.train.reasoning.recipe import RewardSettings
from densejudge.train.reasoning.rewards import episode_rewards, paraphrase_reward, total_reward
from densejudge.train.reasoning.templates import ReasoningTemplates
from tests.support.episodes import make_episode

BROKEN = Broken("it is empty", "")
TRUTH = Targets(success=1.0, score=8.0, teleop=0.0)


def test_with_our_two_additions_off_the_total_is_the_papers_formula():
    answers = [Answer("So.", True, 8, "policy"), Answer("So.", False, 6, "policy"), BROKEN]
    paper = RewardSettings(consistency_weight=0, paraphrase_weight=0)
    [total] = total_reward(episode_rewards([answers], TRUTH, sigma=2), paper)
    assert total == pytest.approx([1.0, 0.8 * (0.4 * exp(-0.5) + 0.3) + 0.2, 0.0])


def test_reasoning_that_contradicts_a_right_verdict_loses_only_the_consistency_reward():
    texts = ["It finished.", "The arm moved.", "The cup was dropped."]
    answers = [Answer(text, True, 8, "policy", "none") for text in texts]
    rewards = episode_rewards([answers], TRUTH, 1, "none")
    assert rewards.pop("consistency").tolist() == [[1, 0.5, 0]]
    assert all(np.ptp(values) == 0 for values in rewards.values())


def test_an_absent_label_rewards_no_answer_over_another():
    answers = [Answer("So.", True, 9, "policy"), Answer("So.", False, 2, "teleop")]
    rewards = episode_rewards([answers], Targets(), 1)
    assert all(np.isnan(rewards[name]).all() for name in ("score", "success", "source"))
    assert np.ptp(total_reward(rewards, RewardSettings())) == 0


answers = st.just(BROKEN) | st.builds(
    Answer, st.just("It failed."), st.booleans(), st.sampled_from([1, 10]), st.just("teleop")
)


@given(
    st.lists(st.lists(answers, min_size=4, max_size=4), min_size=2, max_size=3),
    st.sampled_from([0, 0.2]),
    st.sampled_from([0, 1, 100]),
)
def test_a_broken_answer_is_below_every_valid_one_in_its_group(groups, format, paraphrase):
    settings = RewardSettings(format_weight=format, paraphrase_weight=paraphrase)
    totals = total_reward(episode_rewards(groups, TRUTH, 1), settings)
    assert np.isfinite(totals).all()
    for group, total in zip(groups, totals, strict=True):
        broken = np.array([answer is BROKEN for answer in group])
        assert total[broken].max(initial=-np.inf) < total[~broken].min(initial=np.inf)


@pytest.mark.parametrize(("wordings", "samples"), [(2, 3), (2, 5), (3, 3)])
def test_the_penalty_has_the_exact_gradient_of_the_variance_on_a_toy_policy(wordings, samples):
    """Each wording answers 0.9 or 0.2 with a chance of its own. Every outcome is enumerated."""
    logits = torch.tensor([1.0, -0.5, 0.3][:wordings], dtype=torch.float64, requires_grad=True)
    [exact] = torch.autograd.grad(-(0.2 + 0.7 * logits.sigmoid()).var(correction=0), logits)

    chances, expected = logits.detach().sigmoid().numpy()[:, None], np.zeros(wordings)
    for outcome in product([0, 1], repeat=wordings * samples):
        high = np.reshape(outcome, (wordings, samples))
        rewards = paraphrase_reward(0.2 + 0.7 * high)
        advantages = rewards - rewards.mean(axis=1, keepdims=True)
        chance = np.where(high, chances, 1 - chances).prod()
        expected += chance * (advantages * (high - chances)).mean(axis=1)
    assert exact.abs().max() > 0.01
    assert expected == pytest.approx(exact.numpy() * (samples - 2) / samples, abs=1e-12)


def test_the_penalty_skips_a_slot_with_a_broken_answer():
    whole = np.array([[1, 0.5, 1], [0, 0.5, 0.2]])
    rewards = paraphrase_reward(np.hstack([whole, [[nan], [1]]]))
    assert rewards[:, :3] == pytest.approx(paraphrase_reward(whole))
    assert rewards[:, 3].tolist() == [0, 0]


def shaking(amount, steps):
    return np.random.default_rng(0).normal(0, amount, (steps, 2))


def test_the_cause_is_rewarded_only_where_it_is_labelled():
    answers = [Answer("So.", False, cause=cause) for cause in ("dropped", "stalled")] + [BROKEN]
    assert episode_rewards([answers], TRUTH, 1, "dropped")["cause"].tolist() == [[1, 0, 0]]
    assert np.isnan(episode_rewards([answers], TRUTH, 1)["cause"]).all()


def test_the_scorecards_reward_is_the_papers():
    episode = make_episode(0, success=True, score=8, source="policy")
    grades = [Grade(score=6, success=False, source="policy"), Grade(error="broken")]
    mean = mean_reward([episode] * 2, grades)
    assert mean(np.array([0])) == pytest.approx(0.8 * (0.4 * exp(-4 / 4.5) + 0.3) + 0.2)
    assert mean(np.array([1])) == 0


def test_composed_reasoning_says_how_far_what_went_wrong_and_when_and_how_the_arm_moved():
    composer = ReasoningTemplates([shaking(n / 10, 10 * n) for n in range(1, 7)])
    curve = np.array([0, 0.2, 0.5, 0.68, 0.7, 0.3, 0.3, 0.3, 0.3, 0.31])
    assert composer.compose(Observations(curve, True, "dropped", True), shaking(0.7, 10)) == (
        "Progress peaked at 70% and ended at 30%. Fault: dropped, about 30% in. It hit something. "
        "The motion was jerky and fast."
    )
    # Only a success has progress from time, so that would give the verdict away.
    assert composer.compose(Observations(np.linspace(0, 1, 5)), None) == "The robot moved."


@pytest.mark.parametrize("end", [0, 0.5, 0.98, 1])
@pytest.mark.parametrize("cause", [None, *KNOWN_CAUSES])
def test_composed_reasoning_fits_its_labels_and_no_others_and_states_no_verdict(end, cause):
    angles, success = shaking(0.1, 9), end == 1
    observed = Observations(
        np.array([0, end]), True, cause and ("none" if success else cause), True
    )
    text = ReasoningTemplates([angles]).compose(observed, angles)
    assert not re.search("succe|fail|complet|person|policy|teleop|score", text)
    for verdict in (False, True):
        assert agreement(Answer(text, verdict, 5, "policy", observed.cause)) is (verdict == success)
