"""RoboPulse++ and RoboRewardBench, on stand-ins in their published layouts."""

import json
from dataclasses import replace

import numpy as np
import pytest

from densejudge import Grade, UserError, read_episodes
from densejudge.data_prep.episodes.episode import Origin, Segment
from densejudge.data_prep.readers.benchmarks.roboreward import PUBLISHED_TEST, path_of_test_split
from densejudge.eval.scorecard import robopulse_plus_plus, roboreward_bench
from densejudge.eval.scorecard.render import model_card
from densejudge.eval.scorecard.robopulse_plus_plus import robopulse_plus_plus_section
from densejudge.eval.scorecard.roboreward_bench import roboreward_bench_section
from densejudge.eval.scorecard.scorer import HeldOut, Scorer
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.eval.scorecard.summary import summary_lines
from densejudge.train.runs.anonymous import anonymous_scorecard
from tests.support.datasets import numbered_frames, numbers_on, write_jsonl
from tests.support.episodes import make_episode
from tests.support.judges import ScriptedJudge
from tests.support.public_sets import write_robopulse_plus_plus, write_roboreward

INTERVALS = [[(6, 1), (7, -1), (3, 0)], [(2, 0), (5, -1), (8, 1)], [(2, 1), (5, 0), (1, -1)]]


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("densejudge.eval.figures.bootstrap.RESAMPLES", 20)


@pytest.fixture
def marked(tmp_path):
    """Each frame shows its true progress, out of 40."""
    return write_robopulse_plus_plus(
        tmp_path / "marked", INTERVALS, numbered_frames(40).__getitem__
    )


def true_progress(episode):
    return np.array(numbers_on(episode.frames(range(len(episode))))) / 40


def true_reward(episode):
    return np.full(len(episode), episode.labels.final_progress)


def values(group):
    return {name: figure["value"] for name, figure in group.items()}


def scorecard(judge, seen=(), **settings):
    scorer = Scorer(ScorecardSettings.checked(settings))
    seen = dict.fromkeys(seen, "train")
    return scorer.scorecard(judge, HeldOut("", []), seen, with_native=False)


def test_segments_are_read_with_both_ends_at_a_frame_a_second(marked):
    first = read_episodes(marked)[0]
    assert first.labels.segments == ((0, 6, 1), (6, 13, -1), (13, 16, 0))
    assert (len(first), first.fps, first.labels.success) == (17, 1, None)


@pytest.mark.parametrize(
    ("curve", "figure"), [(true_progress, 1), (lambda e: -true_progress(e), 0)]
)
def test_true_progress_scores_1_and_its_reverse_0(marked, curve, figure):
    section = robopulse_plus_plus_section(ScriptedJudge(curve), read_episodes(marked), data="")
    flat = values(section["flat"])
    assert flat.pop("drift") == 0
    figures = [values(section["by_step"]), values(section["by_interval"]), flat]
    assert {value for group in figures for value in group.values()} == {figure}
    assert section["by_step"]["accuracy"]["n"] == 2 + 3 + 1 + 4
    assert section["by_interval"]["falling"]["baselines"]["clock"] == 0


@pytest.mark.parametrize(("constant", "auc"), [(0.5, 0.5), (np.nan, 0)])
def test_no_change_or_no_answer_is_wrong(marked, constant, auc):
    judge = ScriptedJudge(lambda episode: [constant] * len(episode))
    section = robopulse_plus_plus_section(judge, read_episodes(marked), data="")
    assert values(section["by_interval"]) == {"auc": auc, "accuracy": 0, "rising": 0, "falling": 0}
    assert values(section["by_step"]) == {"macro_f1": 0, "accuracy": 0}


def test_the_papers_figure_by_hand():
    """The scored steps arrive at frames 3 and 4, and at 9 and 10. The curve falls a frame late."""
    episode = make_episode(length=13, segments=(Segment(0, 6, 1), Segment(6, 12, -1)))
    curve = np.array([0, 1, 2, 3, 4, 5, 6, 7, 6, 5, 4, 3, 2]) / 10
    section = robopulse_plus_plus_section(ScriptedJudge(lambda _: curve), [episode], data="")
    # Frame 9 is above frame 4, so it is taken as rising. F1 is 4/5 for rising, and 2/3 for falling.
    assert values(section["by_step"]) == pytest.approx({"accuracy": 3 / 4, "macro_f1": 11 / 15})


def test_an_episode_whose_labels_would_fall_on_other_frames_is_skipped(marked):
    for image in marked.glob("images/ep001/004_*"):
        image.unlink()
    rows = list(map(json.loads, (marked / "RoboPulsePlusPlus.jsonl").read_text().splitlines()))
    rows[1]["segments"][-1]["end_frame"] += 1
    good = rows[2]["segments"][0]
    faults = [{"end_frame": 99}, {"reward_label": 2}, {"start_frame": None}]
    rows += [rows[2] | {"segments": [good | fault]} for fault in faults]
    write_jsonl(marked / "RoboPulsePlusPlus.jsonl", rows)
    episodes = read_episodes(marked)
    assert episodes[0].labels.segments[-1] == (7, 15, 1)
    causes = ["the frames 0 to 16", "segment 1: end_frame", "1, 0 or -1", "start_frame"]
    assert all(a in b for a, b in zip(causes, episodes.skipped.values(), strict=True))


def test_published_figures_stand_only_beside_all_of_robopulse_plus_plus(marked, monkeypatch):
    def section(**options):
        judge = ScriptedJudge(true_progress)
        return scorecard(judge, robopulse_plus_plus=str(marked), **options)["robopulse_plus_plus"]

    stand_in = section()
    assert "published" not in stand_in
    monkeypatch.setattr(robopulse_plus_plus, "PUBLISHED_COUNTS", stand_in["counts"])
    assert section()["published"] == robopulse_plus_plus.PUBLISHED
    trained = section(seen=[read_episodes(marked)[0].fingerprint])
    assert (trained["n"], trained["seen_in_training"], "published" in trained) == (2, 1, False)


def rated(*rows):
    return [
        make_episode(number, dataset=source, final_progress=(reward - 1) / 4)
        for number, (source, reward) in enumerate(rows)
    ]


def test_roborewardbench_by_hand():
    episodes = rated(("a", 1), ("a", 3), ("a", 5), ("b", 2))
    said = [1.4, 4.2, 2.8, 4.6]  # which round to 1, 4, 3 and 5, so the errors are 0, 1, 2 and 3
    judge = ScriptedJudge(lambda episode: [(said[int(episode.id)] - 1) / 4] * len(episode))
    section = roboreward_bench_section(judge, episodes, data="")
    assert values(section["mae_by_source"]) == {"a": 1, "b": 3}
    assert section["mae"]["value"] == 2  # the mean over episodes would be 1.5
    assert section["unrounded_mae"]["value"] == pytest.approx(((0.4 + 1.2 + 2.2) / 3 + 2.6) / 2)
    assert section["mae"]["baselines"] == pytest.approx({"best_constant": 5 / 6})  # always 2
    assert section["order"]["value"] == 3 / 6


def test_the_true_reward_scores_1_its_reverse_0_and_a_broken_answer_the_worst():
    episodes = rated(*(("a", reward) for reward in (1, 2, 3, 4, 5)))
    broken = ScriptedJudge(true_reward)
    broken.grade = lambda *_: Grade(error="it is cut off")
    judges = (ScriptedJudge(true_reward), ScriptedJudge(lambda e: 1 - true_reward(e)), broken)
    sections = [roboreward_bench_section(judge, episodes, data="") for judge in judges]
    assert [section["order"]["value"] for section in sections[:2]] == [1, 0]
    assert [section["mae"]["value"] for section in sections] == pytest.approx([0, 2.4, 3.2])


def test_published_figures_stand_only_beside_all_of_roborewardbench(monkeypatch):
    local, judge = rated(("a", 1), ("a", 5)), ScriptedJudge(true_reward)
    real = [replace(episode, origin=Origin(PUBLISHED_TEST)) for episode in local]
    monkeypatch.setattr(roboreward_bench, "PUBLISHED_ROWS", 2)
    sections = [roboreward_bench_section(judge, e, data="") for e in (real, real[:1], local)]
    assert ["published" in section for section in sections] == [True, False, False]
    assert path_of_test_split("teetone/RoboReward") == PUBLISHED_TEST


def test_only_the_named_sections_are_scored_and_shown(tmp_path):
    rewards = str(write_roboreward(tmp_path / "secret"))
    result = scorecard(
        ScriptedJudge(true_reward), sections=["roboreward_bench"], roboreward_bench=rewards
    )
    assert (result["roboreward_bench"]["n"], result["verdict"]) == (6, {})
    assert result["robopulse"]["status"] == "not run: it is not among --sections."
    assert summary_lines(result) == [
        "Figures:",
        "  RoboReward layout, 6 episodes, MAE from 1 to 5: 0.000.",
    ]
    assert [line for line in model_card(result).splitlines() if line.startswith("## ")] == [
        "## Where each number comes from",
        "## RoboRewardBench",
    ]
    assert "droid" not in json.dumps(anonymous_scorecard(result))
    with pytest.raises(UserError, match=r"read as RoboReward\. Give data in RoboPulse\+\+"):
        scorecard(None, robopulse_plus_plus=rewards)


def test_a_run_scores_what_it_trains_whatever_the_sections():
    judge, scorer = ScriptedJudge(true_reward), Scorer(ScorecardSettings(sections=["paraphrase"]))
    result = scorer.scorecard(judge, HeldOut("lab", rated(("a", 1))), {})
    assert result["progress"]["status"].startswith("not run: no held-out episode has a label")
    assert result["eval_actions"]["status"].endswith("--sections.")


def test_sections_are_named_in_any_usual_way_and_a_wrong_name_lists_the_right_ones():
    settings = ScorecardSettings.checked({"sections": "Progress, eval_actions"})
    assert settings.sections == ["progress", "eval_actions"]
    with pytest.raises(UserError, match=r"--sections is .*'roboreward_bench'"):
        ScorecardSettings.checked({"sections": ["roboreward"]})
