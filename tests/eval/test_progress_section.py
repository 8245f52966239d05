from types import SimpleNamespace

import numpy as np
import pytest

from densejudge import UserError
from densejudge.eval.scorecard.progress import progress_section
from densejudge.eval.scorecard.render import model_card
from densejudge.eval.scorecard.score_file import StoredScores
from densejudge.eval.scorecard.scorer import HeldOut, Scorer
from densejudge.eval.scorecard.settings import ScorecardSettings
from tests.support.episodes import make_episode
from tests.support.judges import ScriptedJudge

EPISODES = [
    make_episode(0, length=5, success=True, progress=[0, 0.1, 0.6, 0.3, 1]),
    make_episode(1, length=5, success=False, progress=[0, 0.5, 0.5, 0.4, 0]),
]


def section(curve, episodes=EPISODES, data="lab"):
    return progress_section(ScriptedJudge(curve), episodes, data=data, frames_per_episode=32)


def test_the_truth_scores_perfectly_where_a_clock_misses_every_regression():
    result = section(lambda episode: episode.labels.progress)
    assert [figure["value"] for figure in result["pairs"].values()] == [1, 1, 1]
    regressions = result["regressions"]
    assert (regressions["value"], regressions["interval"], regressions["n"]) == (1, [1, 1], 6)
    assert regressions["baselines"]["clock"] == 0
    assert (result["mae"]["value"], result["mae"]["baselines"]["clock"]) == (0, pytest.approx(0.23))
    assert result["success"]["auc"]["value"] == 1
    assert result["success"]["auc"]["baselines"] == {"length_only": 0.5, "start_distance": 0.5}
    assert result["success"]["accuracy"]["baselines"] == dict.fromkeys(
        ["length_only", "start_distance", "majority"], 0.5
    )


def test_a_judge_that_never_moves_gets_no_pair_right():
    result = section(lambda episode: np.full(len(episode), 0.5))
    assert [figure["value"] for figure in result["pairs"].values()] == [0, 0, 0]
    assert result["success"]["accuracy"]["value"] == 0.5


def test_what_cannot_be_scored_is_counted_with_its_cause():
    def curve(episode):
        if episode.id == "1":
            raise UserError("1.mp4: the video is broken.")
        return np.zeros(len(episode))

    result = section(curve, [*EPISODES, make_episode(2), make_episode(3, success=False)])
    assert (result["n"], result["dropped"], result["mae"]["n"]) == (2, 2, 5)
    assert result["dropped_causes"]["1"] == "1.mp4: the video is broken."


def test_the_error_of_a_reward_is_on_its_own_scale_and_weighs_each_source_alike():
    labels = [("a", 0.5), ("a", 0.5), ("a", 0.5), ("b", 0)]
    rated = [
        make_episode(n, success=False, final_progress=progress, dataset=source)
        for n, (source, progress) in enumerate(labels)
    ]
    result = section(lambda episode: np.full(len(episode), 0.5), rated)
    assert (result["final_mae"]["value"], result["reward_mae"]["value"]) == (0.125, 1)


@pytest.mark.parametrize(("last", "success"), [(0.98, False), (0.99, True)])
def test_a_score_file_is_cut_where_an_audit_cuts_it(last, success):
    scores = SimpleNamespace(signal="progress", curve=lambda e: np.linspace(0, last, len(e)))
    assert StoredScores(scores).grade(EPISODES[0]).success is success


def test_names_from_the_data_stay_text_in_the_model_card():
    judge = ScriptedJudge(lambda episode: episode.labels.progress)
    held_out = HeldOut("<script>a|b", EPISODES)
    card = model_card(Scorer(ScorecardSettings(robopulse=None)).scorecard(judge, held_out, {}))
    assert r"\<script\>a\|b" in card
    assert "| regressions | 1.000 | none | 6 | clock 0.00, start distance" in card
