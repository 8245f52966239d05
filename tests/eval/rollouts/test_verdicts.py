"""What an audit does with verdicts that are withheld, unchecked, or not the policy's doing."""

from dataclasses import replace

import numpy as np
import pytest

from densejudge import Grade
from densejudge.data_prep.episodes.episode import Labels
from densejudge.eval.rollouts.results import compute_results
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.tables import audit_tables
from densejudge.eval.rollouts.to_label import labelling_orders
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.eval.scoring.sampling import Curve
from densejudge.models.verdict import Withheld, decide

NEW_SCENE, COVERED = Withheld.UNFAMILIAR_SCENE, Withheld.BROKEN_PICTURES


def rollouts(policy, count, p_success, withheld=None, task="stack", **labels):
    """Episodes whose curve rises to `p_success`, from a judge whose threshold is 0.5."""
    rollout = Rollout(
        id="",
        dataset="data",
        policy=policy,
        policy_without_step=policy,
        task=task,
        instruction=task,
        labels=Labels(**labels),
        episode=None,
        input_curve=None,
        curve=Curve.of_progress(np.array([p_success / 2, p_success]), None),
        curve_grade=decide(Grade(p_success=p_success, success_threshold=0.5), withheld),
    )
    return [rollout] * count


def audited(episodes, good_at=(), **settings):
    numbered = [replace(rollout, id=str(number)) for number, rollout in enumerate(episodes)]
    verdict = {output: {"level": "good", "reason": ""} for output in good_at}
    judge = JudgeTrust("judge", verdict, gives_curves=True)
    return compute_results(Rollouts("data", numbered), "judge", AuditSettings(**settings), [judge])


def rows(results):
    return {row.policy: row for row in results.leaderboard.rankings[0].rows}


def gap(results, figure="success"):
    [difference] = results.leaderboard.rankings[0].differences[figure].values()
    return difference


def text(results):
    return " ".join(finding.text for finding in results.findings)


def test_with_no_verdicts_and_no_labels_there_are_curves_and_a_next_step_but_no_ranking():
    results = audited(rollouts("pi", 20, 0.9, NEW_SCENE) + rollouts("act", 20, 0.1, NEW_SCENE))
    assert [(row.policy, row.rank, row.not_judged) for row in rows(results).values()] == [
        ("act", None, 20),
        ("pi", None, 20),
    ]
    assert rows(results)["pi"].means["MP"].value == pytest.approx(0.9)
    assert "success" not in rows(results)["pi"].means
    tables = audit_tables(results)
    assert tables["differences"] == []
    first = tables["episodes"][0]
    assert (first["success"], first["p_success"], first["withheld"]) == (None, 0.9, NEW_SCENE)
    assert "No policy is ranked" in text(results)
    assert f"40 of 40 episodes are not judged. {NEW_SCENE.sentence}" in text(results)
    assert results.needs_labels


def test_episodes_with_no_verdict_are_offered_for_labelling():
    results = audited(rollouts("pi", 3, 0.9, NEW_SCENE))
    assert len(labelling_orders(results.episodes)["random"]) == 3


def test_a_given_threshold_is_obeyed_except_on_broken_pictures():
    episodes = rollouts("pi", 1, 0.9, NEW_SCENE) + rollouts("pi", 1, 0.9, COVERED)
    results = audited(episodes, success_threshold=0.8)
    assert [episode.verdict("success") for episode in results.episodes] == [True, None]


def test_labels_of_one_outcome_fit_no_threshold_and_so_earn_no_verdict():
    episodes = rollouts("pi", 3, 0.9, NEW_SCENE, success=True) + rollouts("pi", 9, 0.9, NEW_SCENE)
    assert audited(episodes, recalibrate=True).episodes[-1].verdict("success") is None
    episodes[0] = rollouts("pi", 1, 0.1, NEW_SCENE, success=False)[0]
    assert audited(episodes, recalibrate=True).episodes[-1].verdict("success") is True


def test_labels_rank_the_policies_where_the_judge_gives_no_verdict():
    episodes = rollouts("pi", 10, 0.1, NEW_SCENE, success=True)
    results = audited(episodes + rollouts("act", 10, 0.9, NEW_SCENE, success=False))
    assert "pi beats act by 100 points" in text(results)
    assert not results.agreements
    assert "no verdict on 20 of the 20 labelled episodes" in " ".join(results.notes)


def test_version_1_5_does_not_guess_the_outcome_that_the_judge_withholds():
    [episode] = audited(rollouts("pi", 1, 1.0, NEW_SCENE), opd_version="1.5").episodes
    assert episode.figures.keys().isdisjoint({"success", "M100", "SQS", "FNS"})
    assert "done" not in episode.diagnosis.lower()


def test_failures_that_hide_from_the_judge_do_not_win_a_comparison():
    """Both succeed 30 times in 60, but each failure of `hides` covers the camera."""
    hides = rollouts("hides", 30, 0.9) + rollouts("hides", 30, 0.1, COVERED)
    results = audited(
        hides + rollouts("plain", 30, 0.9) + rollouts("plain", 30, 0.1), good_at=["success"]
    )
    for figure in ("success", "judged_success"):
        assert rows(results)["hides"].means[figure].low < 0.5
        assert (gap(results, figure).is_real, gap(results, figure).doubt) == (False, "not judged")
    assert "beats" not in text(results)


def test_random_labels_stand_in_for_the_episodes_with_no_verdict():
    passed = rollouts("pi", 24, 0.9) + rollouts("pi", 6, 0.9, success=True)
    covered = rollouts("pi", 24, 0.9, COVERED) + rollouts("pi", 6, 0.9, COVERED, success=False)
    row = rows(audited(passed + covered))["pi"]
    assert (row.means["success"].value, row.success_from) == (0.5, "corrected")


def test_labels_on_only_the_withheld_episodes_do_not_pass_for_a_check_of_the_judge():
    episodes = rollouts("pi", 40, 0.9) + rollouts("pi", 10, 0.9, COVERED, success=False)
    row = rows(audited(episodes))["pi"]
    assert (row.means["success"].value, row.success_from) == (0.8, "judge")


def test_doubtful_labels_do_not_make_the_random_ones_look_picked():
    """A third of the passes and of the fails have a random label. The other fails are doubtful."""
    episodes = [
        *rollouts("pi", 20, 0.9, success=True),
        *rollouts("pi", 40, 0.9),
        *rollouts("pi", 15, 0.4, success=False),
        *rollouts("pi", 30, 0.4, success=False, label_order="doubtful"),
    ]
    assert rows(audited(episodes))["pi"].success_from == "corrected"


def test_a_policy_that_is_mostly_not_judged_has_no_rate_and_no_rank():
    rare = rollouts("rare", 2, 0.9) + rollouts("rare", 18, 0.1, COVERED)
    results = audited(rare + rollouts("act", 10, 0.9) + rollouts("act", 10, 0.1))
    assert [(row.policy, row.rank) for row in rows(results).values()] == [
        ("act", 1),
        ("rare", None),
    ]
    assert "Too little is known to rank rare" in text(results)


def test_labels_that_were_picked_for_doubt_give_no_rate_of_their_own():
    unlabelled = rollouts("pi", 30, 0.9, NEW_SCENE)
    doubtful = rollouts("pi", 10, 0.5, NEW_SCENE, success=False, label_order="doubtful")
    assert audited(unlabelled + doubtful).leaderboard.ranked_by is None
    random = rollouts("pi", 10, 0.9, NEW_SCENE, success=True)
    row = rows(audited(unlabelled + doubtful + random))["pi"]
    assert (row.means["success"].value, row.success_from) == (0.8, "labels")


@pytest.mark.parametrize(
    ("good_at", "labelled", "settings", "beats"),
    [
        ((), 0, {}, False),
        (("progress",), 0, {}, False),
        (("success",), 0, {}, True),
        (("success",), 0, {"success_threshold": 0.6}, False),
        ((), 15, {}, True),
        ((), 40, {}, True),
    ],
)
def test_one_policy_beats_another_only_on_labels_or_by_a_good_judge(
    good_at, labelled, settings, beats
):
    episodes = [
        *rollouts("pi", 40 - labelled, 0.9),
        *rollouts("pi", labelled, 0.9, success=True),
        *rollouts("act", 40 - labelled, 0.1),
        *rollouts("act", labelled, 0.1, success=False),
    ]
    results = audited(episodes, good_at, **settings)
    assert not gap(results).within_noise
    assert gap(results).is_real == ("pi beats act" in text(results)) == beats
    assert not gap(results, "MP").is_real


def test_a_difference_in_progress_is_real_by_a_judge_that_is_good_at_both():
    episodes = rollouts("pi", 20, 0.9) + rollouts("act", 20, 0.6)
    results = audited(episodes, good_at=["progress", "success"])
    assert "On progress (MP) and directness (PPL), pi beats act." in text(results)
    elsewhere = rollouts("pi", 20, 0.9, NEW_SCENE) + rollouts("act", 20, 0.6, NEW_SCENE)
    assert not gap(audited(elsewhere, ["progress", "success"], rank_by="MP"), "MP").is_real


def test_each_label_is_compared_with_a_threshold_that_did_not_see_it():
    """A threshold fitted to all four gets all four right, since it fits between 0.7 and 0.71."""
    labelled = [(0.1, False), (0.7, False), (0.71, True), (0.9, True)]
    episodes = [rollouts("pi", 1, chance, success=label)[0] for chance, label in labelled]
    results = audited(episodes, recalibrate=True)
    assert results.metric_settings.threshold == pytest.approx(0.705)
    assert results.agreements["The PRM"].share.value == 0.5
    for row in audit_tables(results)["episodes"]:
        assert row["judged_success"] == (row["p_success"] >= row["success_threshold"])


def test_labels_that_the_judge_was_trained_on_correct_nothing():
    seen = [replace(r, seen_in="train") for r in rollouts("pi", 17, 0.9, success=True)]
    results = audited(seen + rollouts("pi", 3, 0.9, success=True) + rollouts("pi", 30, 0.9))
    assert rows(results)["pi"].success_from == "judge"
    assert results.agreements["The PRM"].share.n == 3


@pytest.mark.parametrize("label", [None, True])
def test_a_takeover_is_not_the_policys_success(label):
    helped = rollouts("pi", 6, 0.9, assisted=True, success=label)
    results = audited(helped + rollouts("pi", 4, 0.9, success=label))
    row = rows(results)["pi"]
    assert row.assisted == 6
    assert {mean.value for name, mean in row.means.items() if name.endswith("d_success")} == {0.4}
    assert row.means["success"].value == 0.4
    assert results.failures["pi"].causes == {"a person took over": 6}
    assert "A person took over in 6 of 10 episodes" in " ".join(results.notes)


def test_a_grader_decides_where_the_judge_of_the_curves_gives_no_verdicts():
    grade = Grade(success=False, p_success=0.2, success_threshold=0.5)
    results = audited([replace(r, grade=grade) for r in rollouts("pi", 4, 0.9, NEW_SCENE)])
    assert rows(results)["pi"].means["success"].value == 0
    assert "the grader's are used" in " ".join(results.notes)


def test_a_success_that_the_judge_fails_is_not_said_to_be_done():
    passed, failed = audited(
        rollouts("pi", 1, 0.9, success=True) + rollouts("pi", 1, 0.4, success=True)
    ).episodes
    assert (passed.diagnosis, failed.diagnosis) == ("Done at point 2", "Ended at 40%")


def test_the_warning_on_task_mixes_names_the_top_two_first():
    episodes = [
        *rollouts("a", 20, 0.1, task="pour", success=False),
        *rollouts("b", 20, 0.1, task="wipe", success=False),
        *rollouts("second", 18, 0.1, task="fold", success=False),
        *rollouts("second", 2, 0.9, task="fold", success=True),
        *rollouts("top", 20, 0.9, success=True),
    ]
    results = audited(episodes)
    assert "like for like: top and second;" in " ".join(results.notes)
    assert "top leads second by 90 points (unpaired), but they did not try the same" in text(
        results
    )
    assert "beats" not in text(results)
