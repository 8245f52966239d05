"""The scorecard's verdict on its judge, for judges whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from densejudge import Episode
from densejudge.data_prep.episodes.episode import Labels
from densejudge.eval.scorecard.render import model_card
from densejudge.eval.scorecard.scorer import HeldOut, Scorer
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.eval.scorecard.summary import summary_lines
from tests.support.judges import ScriptedJudge

pytestmark = pytest.mark.usefixtures("in_a_hurry")

LENGTH = 13


def episode(number, success, brightness):
    """One pixel holds its true progress. The rest is as bright as `brightness` says."""
    frames = np.zeros((LENGTH, 8, 8, 3), np.uint8) + np.uint8(brightness)[:, None, None, None]
    frames[:, 0, 0, 0] = np.linspace(0, 250 if success else 100, LENGTH)
    frames[:, 0, 1, 0] = number
    made = Episode.from_arrays(frames, "stack the cups", id=str(number))
    return replace(made, labels=Labels(success=success))


def episodes(successes, failures=0):
    random = np.random.default_rng(0)
    outcomes = [True] * successes + [False] * failures
    return [episode(n, s, random.integers(255, size=LENGTH)) for n, s in enumerate(outcomes)]


def truth(episode):
    return episode.frames(range(len(episode)))[:, 0, 0, 0] / 250


def noisy(episode):
    return truth(episode) + np.random.default_rng(int(episode.id)).normal(0, 0.35, len(episode))


def scorecard(curve, held_out):
    scorer = Scorer(ScorecardSettings(robopulse=None))
    return scorer.scorecard(ScriptedJudge(curve), HeldOut("lab", held_out), {})


def levels(*arguments):
    return {name: own["level"] for name, own in scorecard(*arguments)["verdict"].items()}


def test_a_true_judge_is_good_though_a_clock_is_perfect_on_labels_from_time():
    assert levels(truth, episodes(20, 20)) == {
        "progress": "good",
        "success": "good",
        "score": "untested",
    }


def test_a_noisy_judge_is_weak_and_one_that_always_passes_is_no_better():
    assert levels(noisy, episodes(20))["progress"] == "weak"
    verdict = scorecard(lambda e: np.ones(len(e)), episodes(30, 10))["verdict"]
    assert verdict["progress"]["level"] == verdict["success"]["level"] == "no_better"
    assert "a robot that never moves passes 100%" in verdict["success"]["reason"]


def test_a_judge_that_distance_from_the_start_matches_is_no_better():
    fading = [episode(n, True, np.linspace(0, 200, LENGTH)) for n in range(8)]
    finding = scorecard(truth, fading)["verdict"]["progress"]
    assert finding["level"] == "no_better"
    assert "distance from the start image (100%)" in finding["reason"]


def test_a_clock_is_the_baseline_where_labels_do_not_come_from_time():
    labelled = [replace(e, labels=Labels(progress=truth(e), success=True)) for e in episodes(8)]
    assert "not clear of a clock" in scorecard(truth, labelled)["verdict"]["progress"]["reason"]


@pytest.mark.parametrize(("successes", "failures"), [(20, 0), (20, 1), (20, 4), (4, 20)])
def test_a_few_episodes_of_one_outcome_do_not_test_success(successes, failures):
    assert levels(truth, episodes(successes, failures))["success"] == "untested"


def test_the_made_failures_show_what_a_judge_is_blind_to():
    passes = scorecard(truth, episodes(6))["progress"]["passes"]
    assert {kind: figure["value"] for kind, figure in passes.items()} == {
        "unchanged": 1,
        "still": 0,
        "cut_to_a_third": 0,
        "nonsense_task": 1,
    }


def test_the_first_frame_is_in_no_pair():
    only_knows_the_start = scorecard(lambda e: np.arange(len(e)) > 0, episodes(6))
    assert only_knows_the_start["progress"]["all_pairs"]["value"] == 0


@pytest.mark.parametrize("held_out", [[], episodes(2), episodes(20, 20)])
def test_the_summary_is_short_and_opens_with_the_verdict(held_out):
    result = scorecard(noisy, held_out)
    lines = summary_lines(result)
    assert len(lines) <= 18
    assert lines[1].endswith(result["verdict"]["progress"]["reason"])
    assert "To improve it:" in lines
    assert model_card(result).index("## Verdict") < model_card(result).index("## Progress")


def test_a_test_that_was_cut_short_by_a_limit_is_the_first_advice():
    lines = summary_lines(scorecard(noisy, episodes(6)) | {"unscored_test_episodes": 161})
    assert "on 161 more held-out episodes" in lines[lines.index("To improve it:") + 1]
