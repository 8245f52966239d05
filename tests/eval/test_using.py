"""Scoring, curating and comparing, with a tiny judge that has learned its two tasks."""

import csv
import errno
import json
import shutil
from unittest.mock import Mock

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densejudge import UserError, load_judge, read_episodes
from densejudge.eval import audit, checkpoint, curate, score
from tests.support.datasets import (
    LEFT,
    RIGHT,
    block_frames,
    change_column,
    write_lerobot,
    write_video,
)

pytestmark = [pytest.mark.usefixtures("in_a_hurry"), pytest.mark.slow]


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


def test_a_withheld_verdict_is_neither_printed_nor_stored(run, tmp_path, capsys):
    video = write_video(tmp_path / "0.mp4", block_frames(np.linspace(0.5, 0, 11), 5))
    command = words(video, "--judge", run, "--instruction", "Fold the towel.", "--output_dir")
    score.main([*command, str(tmp_path / "withheld")])
    [row], shown = table(tmp_path / "withheld/verdicts.csv"), capsys.readouterr().out
    assert (row["success"], row["withheld"]) == ("", "unknown_instruction")
    assert "Scored 1: 1 with no verdict." in shown
    assert "No verdict on 1: The instruction is none that the judge knows" in shown
    assert "against a threshold" not in shown
    score.main([*command, str(tmp_path / "given"), "--success_threshold", "0"])
    [row] = table(tmp_path / "given/verdicts.csv")
    assert (row["success"], row["withheld"]) == ("true", "")


def test_the_table_and_the_clip_keep_the_times_of_a_variable_rate(run, tmp_path):
    times = [0, 50, 100, 150, 200, 700, 1200, 1700]
    frames = block_frames(np.linspace(0.5, 0, 8), 5)
    video = write_video(tmp_path / "0.mp4", frames, milliseconds=times)
    flags = ["--instruction", LEFT, "--rate", 100, "--clip", "--output_dir", tmp_path / "out"]
    score.main(words(video, "--judge", run, *flags))
    seconds = [float(row["seconds"]) for row in table(tmp_path / "out/progress.csv")]
    assert seconds == pytest.approx(np.divide(times, 1000))
    with av.open(tmp_path / "out/clips/0.mp4") as file:
        assert [frame.time for frame in file.decode(video=0)] == pytest.approx(seconds)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_scoring_that_is_cut_off_in_a_clip_can_be_run_again(run, tmp_path, monkeypatch, error):
    video = write_video(tmp_path / "0.mp4", block_frames(np.linspace(0.5, 0, 4), 5))
    flags = ["--instruction", LEFT, "--clip", "--output_dir", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr(score, "write_clip", Mock(side_effect=error))
        with pytest.raises(type(error)):
            score.main(words(video, "--judge", run, *flags))
    score.main(words(video, "--judge", run, *flags))
    assert (tmp_path / "out/clips/0.mp4").exists()


def test_clips_never_become_episodes_of_the_dataset(run, tmp_path, monkeypatch):
    write_video(tmp_path / "data/0.mp4", block_frames(np.linspace(0.5, 0, 4), 5))
    monkeypatch.chdir(tmp_path / "data")
    flags = words("--judge", run, "--instruction", LEFT, "--clip")
    score.main([".", *flags])
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["0.mp4"]
    score.main(["0.mp4", *flags])  # one video says nothing of where its dataset ends
    assert len(list(tmp_path.glob("data/runs/*/clips/0.mp4"))) == 1
    [episode] = read_episodes(".")
    assert not episode.origin.holds_rollouts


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


@pytest.mark.parametrize("more", [(), ("--drop_worst", 1)])
def test_curation_keeps_whole_what_has_no_verdict(run, mixed, tmp_path, capsys, more):
    (labels := tmp_path / "mine.csv").write_text("episode,success\n6,no\n")
    task = ["--instruction", "Fold the towel.", "--labels", labels]
    rows = curated(mixed, tmp_path / "out", "--judge", run, *task, *more)
    assert rows.pop(6)["keep"] == "false"
    assert {(row["keep"], row["withheld"]) for row in rows.values()} == {
        ("true", "unknown_instruction")
    }
    assert (rows[5]["first_frame"], rows[5]["last_frame"]) == ("0", "49")
    assert "9 are kept whole and unchecked" in capsys.readouterr().out


def test_cross_fitting_refuses_rollouts_as_training_does(mixed, tmp_path):
    rollouts = shutil.copytree(mixed, tmp_path / "eval_act")
    with pytest.raises(UserError, match=r"look like policy rollouts.* Or give a --judge"):
        curated(rollouts, tmp_path / "out")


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
