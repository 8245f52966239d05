import numpy as np
import pytest
from scipy import stats

from densejudge.eval.rollouts.means import (
    Difference,
    difference,
    mean,
    proportion,
    with_doubt_of_many,
)


def scenes(values, first=0):
    return list(enumerate(values, start=first))


@pytest.mark.parametrize("successes", [0, 3, 8])
def test_a_rate_has_wilsons_interval(successes):
    expected = stats.binomtest(successes, 8).proportion_ci(method="wilson")
    found = proportion(scenes(np.arange(8) < successes))
    assert found == pytest.approx((successes / 8, *expected, 8))


def test_a_mean_has_students_interval_and_repeats_of_a_scene_do_not_narrow_it():
    values = [0.2, 0.5, 0.4, 0.9]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean(scenes(values)) == pytest.approx((0.5, *expected, 4))
    assert mean(scenes(values) * 3) == pytest.approx((0.5, *expected, 12))
    assert mean(scenes([0.3])) == (0.3, None, None, 1)


def test_shared_scenes_reveal_a_gap_that_is_lost_between_unrelated_ones():
    values = np.linspace(0, 0.9, 12)
    paired = difference(scenes(values + 0.05), scenes(values))
    unpaired = difference(scenes(values + 0.05), scenes(values, first=100))
    assert (paired.value, unpaired.value) == pytest.approx((0.05, 0.05))
    assert (paired.pairs, paired.within_noise) == (12, False)
    assert (unpaired.pairs, unpaired.within_noise) == (0, True)


def test_p_is_that_of_the_exact_tests_so_three_wins_in_three_prove_nothing():
    wins, losses = scenes([1, 1, 1]), [0, 0, 0]
    assert difference(wins, scenes(losses)).p == pytest.approx(2 / 8, abs=0.03)
    assert difference(wins, scenes(losses, first=9)).p == pytest.approx(2 / 20, abs=0.03)
    assert difference(wins, wins).p == 1


def test_a_lone_small_p_among_many_pairs_is_doubted_and_several_are_not():
    def doubts(*ps):
        return [gap.doubt for gap in with_doubt_of_many([Difference(0.3, p, 0) for p in ps])]

    assert doubts(0.04) == [None]
    assert doubts(0.02, 0.3, 0.9) == ["many pairs", None, None]
    assert doubts(0.02, 0.03, 0.9) == [None, None, None]
    assert doubts(0.001, 0.04, 0.9) == [None, "many pairs", None]
