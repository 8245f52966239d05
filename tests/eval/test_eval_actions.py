import numpy as np
import pytest
from scipy.stats import spearmanr

from densejudge import Grade
from densejudge.data_prep.episodes.kinematics import JointSettings
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.eval.scorecard.baselines import fit_baselines
from densejudge.eval.scorecard.eval_actions import eval_actions_section
from densejudge.eval.scorecard.paired import paired_section
from tests.support.episodes import make_episode
from tests.support.judges import ScriptedJudge


def episodes(numbers):
    """Length gives success away, and the joints give the source away. Nothing tells the score."""
    made = []
    for n in numbers:
        random, success, teleop = np.random.default_rng(n), n % 2 == 0, n % 4 < 2
        length = 20 if success else 30
        ratings = dict(zip("ab", random.uniform(1, 10, 2), strict=True))
        made.append(
            make_episode(
                n,
                task="xy"[n % 3 == 0],
                length=length,
                joints=random.normal(0, 0.1 if teleop else 0.001, (length, 3)),
                success=success,
                source="teleop" if teleop else "policy",
                score=np.mean([*ratings.values()]),
                ratings=ratings,
                robot="arm",
            )
        )
    return made


class Oracle(ScriptedJudge):
    native = "grade"

    def grade(self, episode, instruction=None):
        labels = episode.labels
        return Grade(
            score=labels.score,
            success=labels.success,
            p_success=float(bool(labels.success)),
            source="teleop",
            p_teleop=0.6 + 0.1 * (labels.source == "teleop"),
        )


@pytest.fixture(scope="module")
def section():
    return eval_actions_section(
        Oracle(None), episodes(range(24)), data="lab", trained_on=episodes(range(24, 64))
    )


@pytest.mark.slow
def test_the_figures_come_from_the_grades(section):
    assert (section["srcc"]["value"], section["rl2"]["value"]) == (pytest.approx(1), 0)
    assert [figure["value"] for figure in section["success"].values()] == [1, 1, 1, 1]
    assert [figure["value"] for figure in section["source"].values()] == pytest.approx(
        [0.5, 2 / 3, 1]
    )
    assert {task: figures["srcc"]["n"] for task, figures in section["by_task"].items()} == {
        "x": 16,
        "y": 8,
    }
    assert section["by_robot"]["arm"]["source_accuracy"]["value"] == 0.5
    assert (section["adapted"], len(section["predictions"])) == (False, 24)


def test_each_baseline_finds_what_its_own_input_gives_away_and_no_more(section):
    success, source = (section[key]["accuracy"]["baselines"] for key in ("success", "source"))
    assert (success["majority"], success["length_only"]) == (0.5, 1)
    assert (source["kinematics"], source["length_only"]) == (1, 0.5)
    assert source["first_frame"] < 0.7
    assert section["srcc"]["baselines"]["kinematics"] < 0.5


def test_each_rater_is_held_against_the_others(section):
    a, b = np.array([[*episode.labels.ratings.values()] for episode in episodes(range(24))]).T
    assert section["raters"]["a"]["value"] == pytest.approx(spearmanr(a, b)[0])


@pytest.mark.slow
def test_a_prm_sits_the_protocol_as_adapted_with_cross_validated_baselines():
    judge = ScriptedJudge(lambda episode: [float(episode.labels.success)])
    judge.progress = lambda episode: judge.curve(episode)
    section = eval_actions_section(judge, episodes(range(12)), data="lab")
    assert (section["adapted"], section["success"]["auc"]["value"]) == (True, 1)
    assert section["source"]["accuracy"]["undefined"] == "this judge gives no source"
    assert "cross-validated" in section["notes"][1]
    assert section["srcc"]["baselines"]["kinematics"] < 0.8  # fitted on these, trees would get 1


def test_a_label_that_nobody_gave_is_undefined_and_an_unlabelled_episode_is_counted():
    some = [make_episode(0, success=True), make_episode(1, success=False), make_episode(2)]
    section = eval_actions_section(Oracle(None), some, data="lab")
    assert (section["srcc"]["value"], section["srcc"]["undefined"]) == (None, "nothing is labelled")
    assert (section["n"], section["dropped"], section["success"]["accuracy"]["value"]) == (2, 1, 1)


@pytest.mark.slow
def test_an_assumed_success_is_no_label_and_unlabelled_training_falls_back_to_cross_validation():
    scored = assume_demonstrations(
        [make_episode(n, length=5 + n, score=1 + n % 7) for n in range(15)]
    )
    section = eval_actions_section(Oracle(None), scored, data="lab", trained_on=[make_episode(20)])
    assert section["success"]["accuracy"]["undefined"] == "nothing is labelled"
    assert section["srcc"]["baselines"]["majority"] is None
    assert section["srcc"]["baselines"]["length_only"] is not None


def test_baselines_are_fitted_again_only_for_other_episodes_or_joint_settings():
    one, other = episodes(range(2))
    fitted = fit_baselines([one], [], JointSettings())
    assert fit_baselines([one], [], JointSettings()) is fitted
    assert fit_baselines([one], [], JointSettings(joint_units="degrees")) is not fitted
    assert fit_baselines([other], [], JointSettings()).predictions["success"]["majority"] == 0
    assert fitted.predictions["success"]["majority"] == 1


@pytest.mark.slow
def test_a_paired_comparison_takes_a_broken_answer_as_wrong_as_the_scorecard_does():
    episodes = [make_episode(n, score=score) for n, score in enumerate([2, 4, 5, 7, 9])]
    right, breaks = ScriptedJudge(None), ScriptedJudge(None)
    right.grade = lambda episode, _: Grade(score=episode.labels.score)
    breaks.grade = lambda e, _: Grade(error="broken") if e.id == "2" else right.grade(e, None)
    srcc = paired_section(breaks, right, episodes, name="", frames_per_episode=2)["srcc"]
    assert srcc["baselines"] == pytest.approx({"this": 0.7, "other": 1})
