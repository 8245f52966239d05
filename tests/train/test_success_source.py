"""Which of a PRM's two success heads validation chooses."""

import numpy as np
import pytest

from densejudge.eval.figures.thresholds import best_threshold
from densejudge.train.progress.success_source import Candidate, choose_source

PASSED, FAILED = [0.98] * 8, [0.01] * 8


def chosen(backbone, comparison):
    """Each head has its chances on successes, on failures, and on successes at another task."""
    heads = {"backbone": backbone, "comparison": comparison}
    heads["lower"] = [np.minimum(*pair).tolist() for pair in zip(backbone, comparison, strict=True)]
    return choose_source(
        {
            name: Candidate(best_threshold(good, bad), good, {"real": bad, "other task": other})
            for name, (good, bad, other) in heads.items()
        }
    )


@pytest.mark.parametrize("vetoed", [6, 1])
def test_a_head_that_learned_its_scenes_by_heart_is_passed_over_though_it_still_separates(vetoed):
    backbone = [[0.03] * vetoed + PASSED[vetoed:], FAILED, []]
    assert chosen(backbone, [PASSED, FAILED, []]) == "comparison"


def test_a_comparison_that_fails_successes_is_passed_over():
    assert chosen([PASSED, FAILED, []], [[0.2] * 8, FAILED, []]) == "backbone"


def test_a_near_tie_keeps_both_heads():
    assert chosen([[0.93] * 8, FAILED, []], [PASSED, FAILED, []]) == "lower"


def test_heads_that_are_fooled_by_different_failures_are_both_kept():
    fooled = [0.99] * 3 + FAILED[3:]
    assert chosen([PASSED, fooled, []], [PASSED, fooled[::-1], []]) == "lower"


def test_the_comparison_is_not_chosen_where_it_would_pass_another_task():
    assert chosen([[0.6] * 8, FAILED, FAILED], [PASSED, FAILED, PASSED]) == "lower"


def test_with_no_validation_episodes_both_heads_are_kept():
    assert chosen([[], [], []], [[], [], []]) == "lower"
