import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge.eval.rollouts.curves import (
    Span,
    stalls_and_regressions,
    without_small_turns,
)
from densejudge.eval.scoring.sampling import sampled_frames
from tests.support.episodes import make_episode

curves = st.lists(st.floats(0, 1), min_size=1, max_size=40).map(np.array)


@pytest.mark.parametrize(
    ("length", "rate", "frames"),
    [(40, 2, [15, 30, 39]), (31, 2, [15, 30]), (4, 100, [1, 2, 3]), (5, 2, [4]), (1, 2, [0])],
)
def test_frames_are_sampled_at_the_rate_up_to_the_last(length, rate, frames):
    assert sampled_frames(make_episode(length=length), rate).tolist() == frames


@given(curves)
def test_smoothing_stays_near_the_curve_and_adds_no_path(curve):
    smooth = without_small_turns(curve, 0.1)
    assert np.abs(smooth - curve).max() < 0.1
    assert smooth.max() == pytest.approx(curve.max(), abs=0.1)
    assert np.abs(np.diff(smooth)).sum() <= np.abs(np.diff(curve)).sum() + 1e-9


@given(curves)
def test_smoothing_leaves_alone_any_rise_however_slow(curve):
    assert without_small_turns(np.sort(curve), 0.1).tolist() == sorted(curve)
    assert without_small_turns(curve, 0).tolist() == curve.tolist()


def test_smoothing_flattens_jitter_and_keeps_a_real_fall():
    curve = np.array([0.5, 0.48, 0.5, 0.49, 0.2, 0.21, 0.19, 0.6])
    assert without_small_turns(curve, 0.03).tolist() == [0.5, 0.5, 0.5, 0.5, 0.2, 0.2, 0.19, 0.6]


def test_long_stalls_and_deep_falls_are_marked():
    curve = np.array([0.2, 0.2, 0.6, 0.55, 0.7, 0.5, 0.5, 0.3, 0.3, 0.3, 0.3, 0.9])
    assert stalls_and_regressions(curve) == [Span("regression", 5, 8), Span("stall", 8, 11)]


@pytest.mark.parametrize("points", [240, 1000, 20_000])
@pytest.mark.parametrize("peak", [1.0, 0.3, 0.1])
def test_slow_and_steady_progress_is_no_stall(points, peak):
    curve = np.linspace(0, peak, points + 1)[1:]
    assert stalls_and_regressions(curve) == []


def test_a_slow_curve_that_was_rounded_or_flattened_has_no_stall():
    curve = np.linspace(0, 1, 601)[1:]
    jitter = np.random.default_rng(0).normal(0, 0.003, 600)
    assert stalls_and_regressions(curve.round(2)) == []
    assert stalls_and_regressions(without_small_turns(curve + jitter, 0.05)) == []


def test_a_stall_and_a_slow_fall_are_found_in_a_slow_curve():
    curve = np.interp(np.arange(1, 501), [0, 150, 250, 350, 500], [0, 0.6, 0.6, 0.3, 0.9])
    stall, fall = stalls_and_regressions(curve)
    assert (stall.kind, fall.kind) == ("stall", "regression")
    assert [*stall[1:], *fall[1:]] == pytest.approx([150, 250, 250, 350], abs=1)
