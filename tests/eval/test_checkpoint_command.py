import csv
import json
import shutil

import numpy as np
import pytest

from densejudge import UserError
from densejudge.eval.checkpoint import main
from densejudge.train import autoeval_s
from tests.support.datasets import graded_blocks, write_blocks, write_graded_blocks, write_lerobot

pytestmark = pytest.mark.parametrize("backbone", ["smolvlm"], indirect=True)


def progress_of(folder):
    return json.loads((folder / "scorecard.json").read_text())["progress"]


@pytest.mark.usefixtures("in_float32")
def test_with_no_data_it_repeats_the_runs_own_test_figures(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main([str(trained)])
    [written] = tmp_path.glob("runs/*")
    assert progress_of(written)["mae"]["value"] == pytest.approx(
        progress_of(trained)["mae"]["value"], abs=1e-6
    )
    assert progress_of(written)["pairs"] == progress_of(trained)["pairs"]


def test_training_episodes_are_known_under_any_name(trained, blocks, tmp_path):
    renamed = shutil.copytree(blocks, tmp_path / "renamed")
    fresh = write_blocks(tmp_path / "fresh", count=3, seed=5)
    main(
        [
            str(trained / "checkpoint-80"),
            "--data",
            str(renamed),
            str(fresh),
            "--output_dir",
            str(tmp_path / "out"),
        ]
    )
    section = progress_of(tmp_path / "out")
    assert (section["n"], section["seen_in_training"]) == (2 + 3, 14)


def test_it_never_writes_over_a_scorecard(trained):
    with pytest.raises(UserError, match=r"already holds a scorecard\.json"):
        main([str(trained), "--output_dir", str(trained)])


def test_a_checkpoint_from_another_machine_still_sits_a_benchmark(trained, blocks, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "recipe.yaml").write_text(f"data: [{tmp_path / 'elsewhere'}]")
    fresh = write_blocks(tmp_path / "fresh", count=3, seed=5)
    (tmp_path / "scores.csv").write_text("episode,score\n0,100\n1,100\n")
    flags = ["--eval_actions", fresh, "--labels", tmp_path / "scores.csv", "--score_scale", "0-100"]
    main(list(map(str, [copy, *flags, "--output_dir", tmp_path / "out"])))
    scorecard = json.loads((tmp_path / "out/scorecard.json").read_text())
    assert scorecard["progress"]["status"].startswith("not run")
    assert (scorecard["eval_actions"]["n"], scorecard["eval_actions"]["rl2"]["value"] < 5) == (
        2,
        True,
    )


def test_a_grader_can_be_told_the_units_and_grippers_of_another_log(backbone, flags, tmp_path):
    data, grader = write_graded_blocks(tmp_path / "data", count=8), tmp_path / "grader"
    autoeval_s.main(flags(grader, data=data, frames_per_example=None, scored_frames=2))
    [(frames, task, joints, _)] = graded_blocks(1, seed=9)

    def p_teleop(name, log, *options):
        new = write_lerobot(
            tmp_path / name, [{"frames": frames, "task": task, "observation.state": log}]
        )
        (new / "labels.csv").write_text("episode,source\n0,teleop\n")
        main(list(map(str, [grader, "--data", new, "--output_dir", new / "out", *options])))
        with (new / "out/predictions.csv").open(encoding="utf-8-sig") as file:
            return float(next(csv.DictReader(file))["p_teleop"])

    other = np.column_stack([np.arange(len(joints)) % 2, np.degrees(joints)])
    usual = pytest.approx(p_teleop("usual", joints), abs=1e-6)
    assert p_teleop("told", other, "--joint_units", "degrees", "--gripper_channels", 0) == usual
    assert p_teleop("untold", other) != usual
