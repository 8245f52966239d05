"""Scoring, curating and comparing, with a tiny judge that has learned its two tasks."""

import csv
import json
import shutil
from importlib import import_module
from subprocess import CompletedProcess
from types import SimpleNamespace

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densejudge import UserError, load_judge, read_episodes
from densejudge.eval import audit, checkpoint, curate, score
from densejudge.eval.curation import cross_fitting
from densejudge.models.checkpoint import seen_fingerprints
from tests.support.datasets import (
    LEFT,
    RIGHT,
    block_frames,
    change_column,
    write_lerobot,
    write_video,
)

pytestmark = pytest.mark.usefixtures("in_a_hurry")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def words(*arguments):
    return list(map(str, arguments))


@pytest.fixture(scope="module")
def run(trained_on, backbones):
    return trained_on(backbones["smolvlm"])


def test_one_video_gives_a_table_a_plot_and_a_clip(run, tmp_path, capsys):
    video = write_video(tmp_path / "$x_$.mp4", block_frames(np.linspace(0.5, 0, 11), 5))
    command = words(video, "--judge", run, "--instruction", LEFT, "--output_dir", tmp_path / "out")
    score.main([*command, "--clip", "--threads", "1"])
    rows = table(tmp_path / "out/progress.csv")
    assert [*rows[0]] == ["episode", "frame", "seconds", "progress", "p_success"]
    assert [(row["frame"], row["seconds"]) for row in rows[::5]] == [("0", "0.0"), ("10", "1.0")]
    expected = load_judge(run).progress(read_episodes(video)[0], range(0, 11, 2), LEFT)
    assert [float(row["progress"]) for row in rows] == pytest.approx(expected, abs=1e-5)
    assert (tmp_path / "out/progress.png").stat().st_size > 5000
    [clip] = (tmp_path / "out/clips").iterdir()
    with av.open(clip) as file:
        assert len(list(file.decode(video=0))) == 11
    assert "a success, with a chance" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(UserError, match=r"already holds a progress\.csv"):
        score.main(command)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    whole = np.linspace(0.5, 1, 10)
    paths = [
        *[(RIGHT, whole)] * 5,
        (RIGHT, [*[0.5] * 20, *whole, *[1] * 20]),
        (RIGHT, np.linspace(0.5, 0.6, 10)),
        (RIGHT, [*whole, *whole[::-1]]),
        (LEFT, whole),
        (RIGHT, np.linspace(0.5, 1, 90)),
    ]
    episodes = [
        {"frames": block_frames(positions, 500 + number), "task": task}
        for number, (task, positions) in enumerate(paths)
    ]
    return write_lerobot(tmp_path_factory.mktemp("mixed") / "data", episodes)


def curated(mixed, folder, *flags):
    curate.main(words(mixed, "--rate", 10, "--threads", 1, "--output_dir", folder, *flags))
    return {int(row["episode"]): row for row in table(folder / "curation.csv")}


def test_curation_names_each_fault_trims_idle_ends_and_changes_no_recording(run, mixed, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in mixed.rglob("*")}
    rows = curated(mixed, tmp_path, "--judge", run)
    reasons = [rows[number]["reason"] for number in range(10)]
    assert reasons == [""] * 6 + ["failed", "undone", "another task", "slow"]
    assert RIGHT in rows[8]["detail"]
    assert 14 <= int(rows[5]["first_frame"]) <= 20
    assert 29 <= int(rows[5]["last_frame"]) <= 36
    assert list(rows).index(9) == 3  # the worst come first, and the slow after the failed
    assert json.loads((tmp_path / "episodes.json").read_text()) == [0, 1, 2, 3, 4, 5]
    assert before == {path: path.stat().st_mtime_ns for path in mixed.rglob("*")}


@pytest.mark.parametrize(("share", "count"), [(0.1, 1), (0.6, 6)])
def test_the_worst_share_is_dropped_whatever_the_faults(run, mixed, tmp_path, share, count):
    rows = curated(mixed, tmp_path, "--judge", run, "--drop_worst", share)
    assert [row["keep"] for row in rows.values()] == ["false"] * count + ["true"] * (10 - count)


def test_with_no_judge_no_episode_is_scored_by_one_that_saw_it(run, mixed, tmp_path, monkeypatch):
    scored_by, score_episodes = [], curate.score_episodes

    def noting(judge, episodes, rate):
        scored_by.append({episode.fingerprint for episode in episodes})
        return score_episodes(judge, episodes, rate)

    def in_this_process(command, **_):
        import_module(command[2]).main(command[3:])
        return CompletedProcess(command, 0)

    monkeypatch.setattr(curate, "score_episodes", noting)
    monkeypatch.setattr(cross_fitting, "subprocess", SimpleNamespace(run=in_this_process))
    flags = f"--config smolvlm2_cpu --init_from {run} --max_steps 1 --bf16 false"
    rows = curated(mixed, tmp_path, "--folds", 2, f"--train_flags={flags}")
    assert len(rows) == len(set.union(*scored_by)) == 10
    for fold, scored in enumerate(scored_by):
        seen = seen_fingerprints(tmp_path / f"folds/{fold}/judge").keys()
        assert not seen & scored
        assert seen >= scored_by[1 - fold]


@pytest.fixture(scope="module")
def scored_by_a_clock(mixed, tmp_path_factory):
    """With the scores of a judge that is only a clock, at every third frame, but for episode 0."""
    data = shutil.copytree(mixed, tmp_path_factory.mktemp("scored") / "data")
    rows = [
        {"index": 0, "episode_index": number, "frame_index": frame, "clock.stage": 7}
        | {"clock.progress": frame / (len(episode) - 1)}
        for number, episode in enumerate(read_episodes(data))
        for frame in {*range(0, len(episode), 3), len(episode) - 1}
        if number
    ]
    first = 0
    for path in sorted(data.glob("data/*/*.parquet")):
        frames = pq.read_metadata(path).num_rows
        change_column(path, "index", range(first, first + frames))
        first += frames
    (data / "scores").mkdir()
    pq.write_table(pa.Table.from_pylist(rows[::-1]), data / "scores/clock.parquet")
    return data


def test_a_score_file_is_audited_and_what_the_audit_writes_is_one(scored_by_a_clock, tmp_path):
    data, out = scored_by_a_clock, tmp_path / "out"
    flags = ["--frame_size", 0, "--rabc", "--repo_id", "lab/blocks", "--output_dir", out]
    audit.main(words(data, "--judge", data / "scores/clock.parquet", *flags))
    rows = {row["episode"]: row for row in table(out / "episodes.csv")}
    assert "has no score for it" in rows.pop("0")["left_out"]
    assert {row["PPL"] for row in rows.values()} == {"1.0"}
    written = pq.ParquetFile(out / "rabc/data/scores/densejudge.parquet")
    assert written.num_row_groups == 9
    assert written.read()["densejudge.progress"][:10].to_numpy() == pytest.approx(
        np.linspace(0, 1, 10)
    )
    identity = json.loads(written.schema_arrow.metadata[b"lerobot.scores.dataset"])
    assert (identity["repo_id"], identity["total_episodes"]) == ("lab/blocks", 10)


def test_another_datasets_scores_or_another_signal_are_refused(mixed, scored_by_a_clock, tmp_path):
    file = scored_by_a_clock / "scores/clock.parquet"
    with pytest.raises(UserError, match="may be another dataset's"):
        audit.main(words(mixed, "--judge", file, "--output_dir", tmp_path))
    with pytest.raises(UserError, match=r"clock\.stage is not from 0 to 1"):
        audit.main(words(mixed, "--judge", f"{file}:clock.stage", "--output_dir", tmp_path))


def test_two_judges_are_compared_on_the_same_episodes(run, scored_by_a_clock, tmp_path):
    def compare(one, other, name):
        flags = ["--data", scored_by_a_clock, "--robopulse", "none", "--scored_frames", 5]
        checkpoint.main(words(one, "--against", other, *flags, "--output_dir", tmp_path / name))
        return json.loads((tmp_path / name / "scorecard.json").read_text())

    assert compare(run, run, "same")["against"]["mae"]["interval"] == [0, 0]
    scorecard = compare(scored_by_a_clock / "scores/clock.parquet", run, "clock")
    against, mae = scorecard["against"], scorecard["against"]["mae"]
    assert (against["n"], against["dropped"]) == (9, 1)
    assert mae["baselines"]["this"] == pytest.approx(scorecard["progress"]["mae"]["value"])
    assert mae["value"] == pytest.approx(mae["baselines"]["this"] - mae["baselines"]["other"])
    assert mae["interval"][1] < 0  # these labels come from time
    assert "Paired differences" in (tmp_path / "clock/README.md").read_text()
