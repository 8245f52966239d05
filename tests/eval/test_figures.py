import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import estimate, statistic_of


def test_pairs_are_binned_by_gap_and_a_tie_is_wrong():
    labels = np.array([0.0, 0.02, 0.15, 0.6, 0.5], np.float32)
    predicted = np.array([0.1, 0.3, 0.3, 0.8, 0.9])
    assert metrics.ordered_pairs(labels, predicted) == {
        "small": (0, 2),  # the tie at 0.02 and 0.15, and the missed fall from 0.6 to 0.5
        "medium": (2, 2),
        "large": (5, 5),
        "regressions": (0, 1),
    }


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), max_size=30))
def test_auc_agrees_with_scikit_learn_ties_included(rows):
    truth, scores = map(np.array, zip(*[*rows, (True, 2), (False, 2)], strict=True))
    assert metrics.auc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))


def test_the_length_baseline_reads_length_in_its_better_direction():
    success, length = np.array([True, True, False, True, False]), np.array([10, 20, 30, 40, 50])
    assert metrics.best_auc(success, length) == pytest.approx(5 / 6)
    assert metrics.best_threshold_accuracy(success, length) == pytest.approx(0.8)


def test_an_undefined_figure_gives_its_reason_and_no_number():
    figure = estimate(statistic_of(metrics.auc, np.ones(3, bool), np.arange(3)), range(3))
    assert (figure["value"], figure["undefined"]) == (None, "all the labels are the same")


def test_copies_within_a_group_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=50)
    once = estimate(statistic_of(np.mean, values), range(50))["interval"]
    copied = estimate(statistic_of(np.mean, values.repeat(9)), np.arange(50).repeat(9))["interval"]
    assert copied == pytest.approx(once)
    assert np.ptp(once) == pytest.approx(2 * 1.96 * values.std() / 50**0.5, rel=0.1)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), max_size=30))
def test_srcc_agrees_with_scipy_ties_included(rows):
    truth, predicted = map(np.array, zip(*[*rows, (1, 2), (2, 1)], strict=True))
    assert metrics.srcc(truth, predicted) == pytest.approx(spearmanr(truth, predicted)[0])


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=8))
def test_accuracy_and_f1_agree_with_scikit_learn_one_class_included(rows):
    truth, predicted = map(np.array, zip(*rows, strict=True))
    assert metrics.accuracy(truth, predicted) == pytest.approx(accuracy_score(truth, predicted))
    expected = f1_score(truth, predicted, zero_division=np.nan)
    figure = estimate(statistic_of(metrics.f1, truth, predicted), [0] * len(rows))
    assert figure["value"] == (None if np.isnan(expected) else pytest.approx(expected))


def test_relative_l2_is_a_percentage_of_the_whole_scale():
    assert metrics.relative_l2(np.array([1, 5]), np.array([10, 5])) == 50


def test_srcc_of_constant_predictions_is_undefined_not_zero():
    figure = estimate(statistic_of(metrics.srcc, np.arange(3), np.ones(3)), range(3))
    assert (figure["value"], figure["undefined"]) == (None, "all the predictions are the same")
