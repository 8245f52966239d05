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
from densejudge.models.familiarity import Familiarity
from densejudge.models.verdict import Withheld, decide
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
    return {name: finding["level"] for name, finding in scorecard(*arguments)["verdict"].items()}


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


@pytest.mark.parametrize(("passed", "level"), [(1, "no_better"), (4, "no_better"), (6, "untested")])
def test_a_judge_that_clearly_fails_its_successes_is_not_merely_untested(passed, level):
    finding = scorecard(lambda e: truth(e) * (1 if int(e.id) < passed else 0.5), episodes(8))
    finding = finding["verdict"]["success"]
    assert finding["level"] == level
    assert (f"passes only {passed} of 8" in finding["reason"]) == (level != "untested")


def test_the_threshold_is_applied_to_every_episode_and_withheld_verdicts_are_counted():
    class Doubtful(ScriptedJudge):
        def grade(self, episode, instruction=None):
            grade = replace(super().grade(episode), success_threshold=0.9)
            reasons = [Withheld.UNFAMILIAR_SCENE] * 2 + [Withheld.BROKEN_PICTURES, None]
            return decide(grade, reasons[int(episode.id) % 4])

    scorer = Scorer(ScorecardSettings(robopulse=None))
    result = scorer.scorecard(Doubtful(truth), HeldOut("lab", episodes(12, 12)), {})
    for section in (result["progress"], result["eval_actions"]):
        accuracy, recall = (section["success"][key] for key in ("accuracy", "recall"))
        assert (accuracy["value"], accuracy["n"], recall["value"], recall["n"]) == (1, 24, 1, 12)
        assert {reason: figure["value"] for reason, figure in section["withheld"].items()} == {
            "all": 0.75,
            "broken_pictures": 0.25,
            "unfamiliar_scene": 0.5,
        }
    assert result["progress"]["passes"]["unchanged"]["value"] == 1
    assert "no verdict on 18 of 24 episodes" in " ".join(summary_lines(result))


def test_a_judge_of_other_scenes_is_not_told_to_train_for_longer():
    result = scorecard(noisy, episodes(6))
    assert "Train for longer" in " ".join(summary_lines(result))
    elsewhere = {"value": 1.0, "n": 6}
    result["progress"]["withheld"] = {"all": elsewhere, "unfamiliar_scene": elsewhere}
    summary = " ".join(summary_lines(result))
    assert "Train a judge on this robot and scene" in summary
    assert "Train for longer" not in summary


def test_a_run_whose_judge_fails_its_successes_shows_every_verdict_as_withheld():
    judge = ScriptedJudge(lambda episode: truth(episode) / 2)
    judge.card.familiarity = Familiarity(scenes="", radius=1, words=[])
    scorer = Scorer(ScorecardSettings(robopulse=None))
    withheld = scorer.scorecard(judge, HeldOut("lab", episodes(8)), {})["progress"]["withheld"]
    assert withheld["all"]["value"] == withheld["fails_own_successes"]["value"] == 1


def test_both_sections_give_a_baseline_the_same_figure():
    lengths = [13, 12, 6, 11, 10, 13, 9, 5, 7, 12, 4, 8, 6, 10]
    cut = [
        replace(episode.select(range(length)), labels=episode.labels)
        for episode, length in zip(episodes(7, 7), lengths, strict=True)
    ]
    result = scorecard(truth, cut)
    for key in ("accuracy", "auc"):
        one, other = (result[s]["success"][key]["baselines"] for s in ("progress", "eval_actions"))
        assert one["length_only"] > 0.7
        assert one == pytest.approx({name: other[name] for name in one})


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


def test_twenty_right_verdicts_in_twenty_are_not_certainty():
    result = scorecard(truth, episodes(10, 10))
    for section in ("progress", "eval_actions"):
        success = result[section]["success"]
        assert success["accuracy"]["interval"] == pytest.approx([0.839, 1], abs=1e-3)
        assert success["recall"]["interval"] == pytest.approx([0.722, 1], abs=1e-3)
    assert "1.000 to 1.000" not in model_card(result)


def test_a_graders_summary_leaves_out_its_derived_progress():
    result = scorecard(noisy, episodes(6))
    assert "Mean error of progress" in " ".join(summary_lines(result))
    result["judge"]["kind"], result["progress"]["adapted"] = "autoeval_s", True
    assert "progress" not in " ".join(summary_lines(result)).lower().replace("last progress", "")


def test_a_test_that_was_cut_short_by_a_limit_is_the_first_advice():
    lines = summary_lines(scorecard(noisy, episodes(6)) | {"unscored_test_episodes": 161})
    assert "on 161 more held-out episodes" in lines[lines.index("To improve it:") + 1]
