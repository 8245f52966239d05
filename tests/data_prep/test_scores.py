"""Scores from several raters, and scores fitted to rankings."""

import re

import numpy as np
import pytest
from scipy.stats import rankdata, spearmanr

from densejudge import UserError, read_episodes
from densejudge.data_prep import rank_guided
from densejudge.data_prep.scores import rank_fit
from densejudge.data_prep.tables.labels import read_label_table
from densejudge.data_prep.tables.rows import read_rows, write_table
from densejudge.data_prep.tables.scores import Scale
from tests.support.datasets import block_frames, write_lerobot


def read(tmp_path, text, scale=None, **columns):
    (tmp_path / "labels.csv").write_text(text)
    return read_label_table(tmp_path / "labels.csv", ["0", "1"], columns, Scale.parse(scale)).values


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("episode,rater,score,success\n0,a,10,yes\n0,b,5.5,\n1,a,,\n1,b,1,", {}),
        ("episode,score_a,Score B,success\n0,10,5.5,yes\n1,,1,", {}),
        ("episode,a,b,success\n0,100,50,yes\n1,,0,", {"score": "a+b", "scale": "0-100"}),
        (
            "episode,rater,Grade,success\n0,a,1,yes\n0,b,3,yes\n1,b,5,",
            {"score": "Grade", "scale": "5-1"},
        ),
    ],
)
def test_raters_as_rows_or_columns_on_any_scale_are_averaged(tmp_path, text, options):
    assert read(tmp_path, text, **options) == {
        "0": {"success": True, "score": 7.75, "ratings": {"a": 10, "b": 5.5}},
        "1": {"score": 1, "ratings": {"b": 1}},
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("episode,rater,score\n0,a,3\n1,a,3\n0,a,4", {}, "row 4: .* row 2 already labels it"),
        ("episode,rater,success\n0,a,yes\n0,b,no", {}, "row 3: success .* row 2 says otherwise"),
        ("episode,score\n0,6", {"scale": "1-5"}, "row 2: .* scores run from 1 to 5"),
        ("episode,score\n0,80", {}, "give --score_scale"),
        ("episode,a\n0,8", {"score": "a+Bo"}, "no column 'Bo'"),
        ("episode,score\n0,8", {"scale": "ten"}, "WORST-BEST"),
    ],
)
def test_doubtful_scores_are_named_with_their_row(tmp_path, text, options, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, **options)


def test_text_that_a_spreadsheet_would_run_is_written_as_text_and_read_back(tmp_path):
    write_table(tmp_path / "out.csv", [{"episode": "=1+1", "task": "-x, y", "reward": -1.5}])
    assert "'=1+1,\"'-x, y\",-1.5" in (tmp_path / "out.csv").read_text()
    [row] = read_rows(tmp_path / "out.csv", "episode")
    assert [row.text("episode"), row.text("task"), row.number("reward")] == ["=1+1", "-x, y", -1.5]


def test_the_fit_recovers_a_planted_ordering():
    random = np.random.default_rng(0)
    features = rank_fit.EpisodeFeatures(random.random((200, 4)), *(random.random((2, 200)) < 0.3))
    planted = rank_fit.Formula(np.array([0.5, 0.05, 0.3, 0.15]), 1.5, 3.0)
    truth = planted.raw_scores(features)
    batches = [
        rank_fit.Batch(rows, rankdata(-truth[rows])) for rows in np.arange(120).reshape(12, 10)
    ]
    fitted = rank_fit.fit(features, batches, seed=0)
    assert spearmanr(fitted.raw_scores(features)[120:], truth[120:])[0] > 0.99
    assert fitted.weights == pytest.approx(planted.weights, abs=0.06)


def test_agreement_is_measured_on_batches_that_were_not_fitted():
    """Two batches follow opposite metrics, so each is perfect fitted and useless held out."""
    rising = np.linspace(0.1, 1, 6)
    metrics = np.tile(np.c_[rising, rising[::-1]], (2, 1))
    features = rank_fit.EpisodeFeatures(metrics, *np.zeros((2, 12), bool))
    batches = [
        rank_fit.Batch(np.arange(6), rankdata(rising)),
        rank_fit.Batch(np.arange(6, 12), rankdata(-rising)),
    ]
    assert rank_fit.rank_error(rank_fit.held_out_scores(features, batches, 0, 5), batches) == 3


def test_the_command_writes_a_label_table_on_peoples_scale(tmp_path, capsys):
    random = np.random.default_rng(0)
    shake = random.permutation(np.geomspace(0.001, 0.3, 16))
    episodes = [
        {
            "frames": block_frames([0] * 40, n),
            "task": "t",
            "observation.state": random.normal(0, s, (40, 3)),
        }
        for n, s in enumerate(shake)
    ]
    data = write_lerobot(tmp_path / "data", episodes)
    human_scores = 8.0 - rankdata(shake) / 4
    rows = [f"{n},{n // 4},{shake[n]},{human_scores[n]},policy" for n in range(12)]
    (data / "labels.csv").write_text("\n".join(["episode,batch,rank,score,source", *rows]))

    rank_guided.main([str(data), "--output", str(tmp_path / "rg.csv")])
    labels = [episode.labels for episode in read_episodes(data, tmp_path / "rg.csv")]
    scores = np.array([label.score for label in labels])
    assert spearmanr(scores, -shake)[0] > 0.95
    assert [scores[:12].mean(), scores[:12].std()] == pytest.approx(
        [human_scores[:12].mean(), human_scores[:12].std()], abs=0.01
    )
    assert labels[0].source == "policy"
    assert float(re.search(r"not fitted .* mean SRCC ([\d.]+\d)", capsys.readouterr().out)[1]) > 0.9
    with pytest.raises(UserError, match=r"ends in \.csv"):
        rank_guided.main([str(data), "--output", str(tmp_path / "rg.jsonl")])
    with pytest.raises(UserError, match="--seed is -1"):
        rank_guided.main([str(data), "--output", str(tmp_path / "new.csv"), "--seed", "-1"])
    with pytest.raises(UserError, match="a new file"):
        rank_guided.main([str(data), "--output", str(tmp_path / "rg.csv")])


def test_a_saved_table_is_not_rescaled_by_the_flag_of_the_first_one(tmp_path):
    (table := tmp_path / "labels.csv").write_text(
        "episode,score,scale_of_scores\nsaved,7,1 to 10\nadded,100,\n"
    )
    values = read_label_table(table, ["saved", "added"], {}, Scale(0, 100)).values
    assert [values[id]["score"] for id in ("saved", "added")] == [7, 10]
