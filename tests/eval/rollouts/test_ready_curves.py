"""Audits with no judge: of curves and labels that the input has."""

import csv
import math
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from densejudge import UserError, opd, read_episodes
from densejudge.data_prep.readers import SAMPLE_FOLDER
from densejudge.eval.audit import main
from densejudge.eval.rollouts.output import sole_use_of
from tests.support.datasets import (
    numbered_frames,
    write_blocks,
    write_jsonl,
    write_lerobot,
    write_video,
)

DONE, STUCK = [0.3, 0.6, 1.0], [0.3, 0.4, 0.4, 0.4, 0.4]


def case(id, curve, **more):
    return {"case_id": id, "task": "stack", "policy": "act", "progress": curve} | more


def test_the_published_curves_give_the_published_figures(audit, real_data):
    episodes = audit(real_data / "judged-rollouts", "--whole_curve", "--frame_size", 0).episodes
    assert len(episodes) == 10
    for id, row in episodes.items():
        file = real_data / "judged-rollouts" / id / "step_metrics.csv"
        *_, published = csv.DictReader(file.read_text().splitlines())
        assert (row["success"] == "true") == (published["EpisodeSuccess"] == "1")
        for name in ("MP", "PPL", "CRA"):
            assert 100 * float(row[name]) == pytest.approx(float(published[name]), abs=0.006)


def test_idling_after_a_success_costs_nothing_unless_asked(audit):
    cases = [case("brisk", DONE), case("idle", DONE + [1.0] * 9)]
    brisk, idle = audit(cases).episodes.values()
    assert brisk | {"episode": "idle"} == idle
    assert (idle["STR"], idle["points_to_success"]) == ("0.0", "3")
    assert audit(cases, "--whole_curve").episodes["idle"]["STR"] == "0.75"


def test_ending_a_curve_at_its_success_does_not_cost_it_the_last_milestone(audit):
    row = audit([case("a", [0.5, 0.995, 1.0, 1.0])]).episodes["a"]
    assert (row["points_to_success"], row["M100"]) == ("2", "1.0")


def test_a_moment_at_the_goal_is_no_success(audit):
    row = audit([case("a", [0.5, 1.0, 0.2, 0.2])]).episodes["a"]
    assert (row["success"], row["MP"]) == ("false", "1.0")
    assert row["diagnosis"] == "Fell from 100% to 20% after point 2; ended at 20%"


def test_a_goal_that_is_held_and_then_undone_is_no_success_and_has_no_perfect_figures(audit):
    curve = [0.5, 1.0, 1.0, 1.0, 1.0, 0.4, 0.0]
    row = audit([case("a", curve)]).episodes["a"]
    assert (row["success"], row["PPL"], row.get("points_to_success", "")) == ("false", "0.0", "")
    assert float(row["CRA"]) == pytest.approx(opd(curve)["CRA"], abs=1e-6)
    assert "done" not in row["diagnosis"].lower()


@pytest.mark.parametrize(
    ("lapse", "done"), [([0.9], "2"), ([0.5, 0.2, 0.5], "8"), ([0.2, 1.0, 0.2], "8")]
)
def test_a_success_is_timed_from_when_it_stays_done(audit, lapse, done):
    row = audit([case("a", [0.5, 1, 1, 1, *lapse, 1])]).episodes["a"]
    assert row["points_to_success"] == done


@pytest.mark.parametrize("version", ["1.0", "1.5"])
def test_labels_and_a_threshold_fitted_to_them_move_no_figure_of_the_curve(audit, version):
    curves = [DONE + [1.0] * 4, STUCK, [0.4, 0.8, 0.8, 0.8, 0.8], [0.6, 1, 1, 1, 0.1]]
    plain = audit([case(n, c) for n, c in enumerate(curves)], "--opd_version", version).episodes
    cases = [case(n, c, label=n > 1) for n, c in enumerate(curves)]
    labelled = audit(cases, "--opd_version", version, "--recalibrate").episodes
    for name in ("MP", "PPL", "CRA", "STR"):
        assert [row[name] for row in labelled.values()] == [row[name] for row in plain.values()]


def test_the_time_to_finish_counts_the_successes_that_the_judge_missed(audit):
    curves = [DONE, [0.2, 0.4, 0.6, 0.8, 0.9, 0.9, 0.9], [0.1] * 10]
    output = audit([case(n, curve, label="success") for n, curve in enumerate(curves)])
    assert [row["points_to_success"] for row in output.episodes.values()] == ["3", "5", "10"]
    assert output.overall["act"]["points_to_success_low"] == "1"


def test_policies_that_tie_share_a_rank_whatever_their_progress(audit, capsys):
    cases = [case("a", [0.2], policy="act"), case("b", [0.8], policy="pi")]
    assert {row["rank"] for row in audit(cases).overall.values()} == {"1"}
    assert "pi and act tie" in capsys.readouterr().out


def test_an_audit_that_dies_while_writing_leaves_the_earlier_results(audit, monkeypatch):
    folder = audit([case("a", DONE)]).folder
    before = {file.name: file.read_bytes() for file in folder.glob("*.*")}

    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("densejudge.eval.rollouts.run.write_report", die)
    with pytest.raises(KeyboardInterrupt):
        audit([case("a", STUCK), case("b", DONE, policy="pi")])
    assert {file.name: file.read_bytes() for file in folder.glob("*.*")} == before


def test_a_folder_that_an_audit_is_running_in_is_refused(audit, tmp_path):
    with sole_use_of(tmp_path / "out"), pytest.raises(UserError, match="another audit is running"):
        audit([case("a", DONE)])
    assert list(audit([case("a", DONE)]).episodes) == ["a"]


def test_a_curve_with_a_video_has_times_and_can_be_thinned_to_a_rate(audit, tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(31))
    curve = np.minimum(np.arange(31) / 20, 1)
    cases = [case("a", curve.tolist(), video="a.mp4")]
    row = audit(cases, "--rate", 2).episodes["a"]
    assert (row["seconds_to_success"], row["points_to_success"], row["rate"]) == ("2.0", "4", "2.0")
    assert audit(cases).episodes["a"]["points_to_success"] == "21"


def test_every_table_states_the_method(audit):
    cases = [case("a", DONE), case("b", STUCK, policy="pi")]
    output = audit(cases, "--opd_version", "1.5", "--smoothing", 0.02)
    stated = {"opd_version": "1.5", "rate": "as given", "smoothing": "0.02", "format_version": "1"}
    for name in ("episodes.csv", "leaderboard.csv", "differences.csv"):
        assert all(row.items() >= stated.items() for row in output.table(name))
    assert float(output.episodes["b"]["FNS"]) == pytest.approx(opd(STUCK, "1.5")["FNS"])
    assert (output.episodes["a"]["FNS"], output.overall["act"]["SQS_n"]) == ("", "1")


def test_policies_are_ranked_overall_and_by_task_and_paired_by_seed(audit):
    wins = {("pi", "stack"): 10, ("pi", "pour"): 4, ("act", "stack"): 1, ("act", "pour"): 5}
    cases = [
        case(
            f"{policy}-{task}-{seed}",
            DONE if seed < n else STUCK,
            policy=policy,
            task=task,
            seed=seed,
        )
        for (policy, task), n in wins.items()
        for seed in range(10)
    ]
    output = audit(cases)
    columns = ("task", "policy", "success", "within_noise_of")
    assert [tuple(row[c] for c in columns) for row in output.table("leaderboard.csv")] == [
        ("", "pi", "0.7", ""),
        ("", "act", "0.3", ""),
        ("pour", "act", "0.5", "pi"),
        ("pour", "pi", "0.4", "act"),
        ("stack", "pi", "1.0", ""),
        ("stack", "act", "0.1", ""),
    ]
    first = output.table("differences.csv")[0]
    assert (first["figure"], first["difference"], first["paired_scenes"]) == (
        "success",
        "0.4",
        "20",
    )
    assert "like for like" not in output.notes
    assert "like for like" in audit(cases[:30]).notes


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"progress": [0.1, math.nan]}, "the curve of bad is NaN at index 1"),
        ({"progress": [10, 80]}, "the curve of bad is 10.0 at index 0"),
        ({"progress": [0.1, None]}, "list of numbers"),
        ({"progress": None}, "names no video"),
        ({"video": "gone.mp4"}, "the video is missing"),
    ],
)
def test_a_bad_episode_is_listed_with_its_cause_and_is_in_no_mean(audit, fault, cause):
    output = audit([case("good", DONE), case("bad", DONE) | fault])
    assert cause in output.episodes["bad"]["left_out"]
    assert output.episodes["bad"]["MP"] == ""
    act = output.overall["act"]
    assert (act["MP"], act["episodes"], act["left_out"]) == ("1.0", "1", "1")


def test_a_policy_with_nothing_readable_is_listed_without_a_rank(audit):
    pi = audit([case("a", STUCK), case("b", [2.0], policy="pi")]).overall["pi"]
    assert (pi["rank"], pi["success"], pi["left_out"]) == ("", "", "1")


@pytest.mark.parametrize(
    ("cases", "flags", "message"),
    [
        ([case("a", [math.nan])], [], "none of the 1 .* the curve of a is NaN"),
        ([case("a", None, video="a.mp4")], [], "Give --judge"),
        ([case("a", DONE)], ["--rate", 2], "no video to give it times"),
        ([case("a", DONE)], ["--rate", 0], "--rate is '0'"),
        ([case("a", DONE)], ["--rank_by", "score"], "which no episode has"),
        ([case("a", DONE)], ["--rabc"], "for LeRobot datasets"),
        ([case("a", DONE)], ["--held_out"], "needs the --judge"),
    ],
)
def test_what_cannot_be_audited_is_refused_and_writes_no_table(
    audit, tmp_path, cases, flags, message
):
    write_video(tmp_path / "a.mp4", numbered_frames(3))
    with pytest.raises(UserError, match=message):
        audit(cases, *flags)
    assert not list(tmp_path.glob("out/*.*"))


def test_text_stays_text_in_the_tables(audit):
    output = audit(
        [case("=1", DONE, policy="=cmd()", task='@x, "y"'), case("b", DONE, policy="+b")]
    )
    cells = [
        cell
        for file in output.folder.glob("*.csv")
        for row in output.table(file.name)
        for cell in row.values()
    ]
    assert {"'=1", "'=cmd()", '\'@x, "y"', "'+b"} <= set(cells)
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_an_audit_may_be_repeated_but_is_never_written_over_by_another(audit, tmp_path):
    before = audit([case("a", DONE)]).episodes
    assert audit([case("a", DONE)]).episodes == before
    with pytest.raises(UserError, match="an audit of other data"):
        audit(write_jsonl(tmp_path / "other.jsonl", [case("b", STUCK)]))
    (tmp_path / "out/audit.json").unlink()
    with pytest.raises(UserError, match=r"a file episodes\.csv"):
        audit([case("a", DONE)])


def test_a_folder_of_videos_for_each_policy_needs_no_table(audit, tmp_path):
    for name in ("act/stack_1_failure", "act/stack_2_success", "pi/stack_1_success"):
        write_video(tmp_path / f"all/{name}.mp4", numbered_frames(3))
    parent = audit(tmp_path / "all")
    each = audit(tmp_path / "all/act", tmp_path / "all/pi", into="each")
    assert parent.overall == each.overall
    assert [(p, row["success"]) for p, row in each.overall.items()] == [
        ("pi", "1.0"),
        ("act", "0.5"),
    ]


def test_folders_named_for_outcomes_are_not_policies(audit, tmp_path):
    for name in ("successes/stack_success", "failures/stack_failure"):
        write_video(tmp_path / f"act/{name}.mp4", numbered_frames(3))
    assert list(audit(tmp_path / "act").overall) == ["act"]


def test_a_dataset_for_each_policy_is_audited_by_its_true_progress(audit, tmp_path):
    for name, reached in (("act", 0.5), ("pi", 1)):
        episode = {
            "frames": numbered_frames(11),
            "task": "stack",
            "progress": np.linspace(0, reached, 11),
        }
        write_lerobot(tmp_path / "all" / name, [episode])
    output = audit(tmp_path / "all")
    assert [(p, row["MP"]) for p, row in output.overall.items()] == [("pi", "1.0"), ("act", "0.5")]
    assert output.episodes["pi/0"]["curves_from"] == "true progress"
    assert not (output.folder / "to_label.csv").exists()


def test_a_curve_without_a_video_is_still_of_no_use_for_training(tmp_path):
    with pytest.raises(UserError, match="names no video"):
        read_episodes(write_jsonl(tmp_path / "cases.jsonl", [case("a", DONE)]))


@pytest.mark.slow
def test_the_rabc_export_has_every_frame_under_the_datasets_own_numbers(tmp_path):
    copy = shutil.copytree(SAMPLE_FOLDER, tmp_path / "sample")
    (copy / "labels.csv").write_text("episode,done_frame\n1,9999\n")  # so that it is left out
    main([str(copy), "--rabc", "--frame_size", "0", "--output_dir", str(tmp_path / "out")])
    export = pq.read_table(tmp_path / "out/rabc/sample.parquet")
    data = pq.read_table(copy / "data/chunk-000/file-000.parquet")
    assert export.column_names == ["index", "episode_index", "frame_index", "progress_sparse"]
    assert (
        export.drop("progress_sparse").to_pydict()
        == data.select(export.column_names[:3]).to_pydict()
    )
    progress, truth = export["progress_sparse"].to_numpy(), data["progress"].to_numpy()
    audited = data["episode_index"].to_numpy() != 1
    sampled = audited & (data["frame_index"].to_numpy() % 5 == 0)
    assert np.array_equal(np.isfinite(progress), audited)
    assert np.array_equal(progress[sampled], truth[sampled])
    assert np.abs(progress - truth)[audited].mean() < 0.02


def test_the_rabc_export_does_not_make_up_an_index(audit, tmp_path):
    with pytest.raises(UserError, match="no column index"):
        audit(write_blocks(tmp_path / "blocks", count=1), "--rabc")
