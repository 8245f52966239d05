import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from densejudge import UserError, load_judge, read_episodes
from densejudge.train.prm import main
from tests.support.datasets import LEFT, block_frames, damage_midway, write_blocks, write_lerobot
from tests.support.runs import PLAIN_DESCENT, ROOT, assert_same_weights, launch

one_family = pytest.mark.parametrize("backbone", ["smolvlm"], indirect=True)


def read(path):
    return json.loads(path.read_text())


def test_a_run_leaves_its_best_checkpoint_and_tests_only_that(trained):
    checkpoints = [trained / "checkpoint-80", trained / "checkpoint-160"]
    best = min(
        checkpoints, key=lambda path: read(path / "judge.json")["training"]["validation_error"]
    )
    assert_same_weights(trained, best)
    assert [len(ids) for ids in read(trained / "split.json").values()] == [12, 2, 2]
    for folder in (trained, *checkpoints):
        scorecard = read(folder / "scorecard.json")
        assert scorecard["progress"]["data"].startswith(
            "test" if folder == trained else "validation"
        )
        assert scorecard["robopulse"]["status"].startswith("not run: ")
        assert "pair accuracy" in (folder / "README.md").read_text()
        assert load_judge(folder).card.calibration.truncated_successes == 2


@pytest.mark.usefixtures("in_float32")
def test_the_saved_weights_are_the_ones_that_were_validated(trained, blocks):
    checkpoint = trained / "checkpoint-80"
    judge, episodes = load_judge(checkpoint), read_episodes(blocks)
    validation = [episodes[int(id)] for id in read(checkpoint / "split.json")["validation"]]
    errors = [abs(judge.progress(e) - e.labels.progress).mean() for e in validation]
    recorded = read(checkpoint / "scorecard.json")["progress"]["mae"]["value"]
    assert sum(errors) / len(errors) == pytest.approx(recorded, abs=1e-5)


@pytest.mark.parametrize("stopped_at", [6, 9], ids=["between epochs", "within an epoch"])
@pytest.mark.cpu
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(flags, tmp_path, stopped_at):
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    options = {"max_steps": 14, "save_steps": stopped_at, "per_device_train_batch_size": 2}
    main(flags(unbroken, **options, resume_from_checkpoint="latest"))
    for step in (stopped_at, 14):
        shutil.copytree(unbroken / f"checkpoint-{step}", broken / f"checkpoint-{step}")
    (broken / "checkpoint-14/trainer_state.json").write_text('{"glob')
    (broken / "checkpoint-14/model.safetensors").write_text("")
    main(flags(broken, **options, resume_from_checkpoint="latest"))
    assert_same_weights(unbroken / "checkpoint-14", broken / "checkpoint-14")


def test_a_requeued_job_that_had_finished_trains_no_further(flags, tmp_path):
    command = flags(tmp_path / "run", max_steps=3, resume_from_checkpoint="latest")
    main(command)
    first = shutil.copytree(tmp_path / "run", tmp_path / "first")
    main(command)
    assert [path.name for path in (tmp_path / "run").glob("checkpoint-*")] == ["checkpoint-3"]
    assert_same_weights(first, tmp_path / "run")


@pytest.mark.cpu
def test_the_saved_recipe_repeats_the_run(flags, tmp_path):
    main(flags(tmp_path / "first", seed=7, max_steps=3))
    main(["--config", str(tmp_path / "first/recipe.yaml"), "--output_dir", str(tmp_path / "again")])
    assert_same_weights(tmp_path / "first", tmp_path / "again")


@pytest.mark.cpu
def test_accumulating_and_recomputing_change_nothing(flags, backbone, tmp_path):
    options = {"model": backbone, **PLAIN_DESCENT}
    main(flags(tmp_path / "whole", per_device_train_batch_size=4, **options))
    options |= {"gradient_accumulation_steps": 4, "activation_checkpointing": True}
    main(flags(tmp_path / "parts", per_device_train_batch_size=1, **options))
    assert_same_weights(tmp_path / "whole", tmp_path / "parts", tolerance=1e-6)


def test_mixed_precision_and_loader_workers_train(flags, backbone, tmp_path):
    main(flags(tmp_path / "plain", model=backbone, **PLAIN_DESCENT))
    main(
        flags(
            tmp_path / "mixed", model=backbone, bf16=True, dataloader_num_workers=1, **PLAIN_DESCENT
        )
    )
    assert_same_weights(tmp_path / "plain", tmp_path / "mixed", tolerance=2e-3)


def test_the_launched_script_prints_a_scorecard_and_tracks_offline_on_request(flags, tmp_path):
    places = dict.fromkeys(["WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"], str(tmp_path))
    options = flags(tmp_path / "run", report_to="wandb", logging_steps=1, disable_tqdm=False)
    result = launch(
        ROOT / "train/prm.py",
        *options,
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        **places,
    )
    assert result.returncode == 0, result.stderr
    ending = result.stdout[result.stdout.index("Verdict, on") :].partition("Episodes skipped")[0]
    assert "Pairs with small / medium / large gaps" in ending
    assert len(ending.splitlines()) <= 20
    assert "pair accuracy, small" in (tmp_path / "run/README.md").read_text()
    assert "2/2" in result.stderr
    [history] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert all(key in history.read_bytes() for key in (b"train/ranking", b"eval/mae"))


@one_family
def test_init_from_goes_on_from_a_judge_with_a_new_camera(flags, trained, tmp_path):
    episodes = [{"frames": block_frames([0.5, 0.3, 0], n), "task": LEFT} for n in range(100, 105)]
    data = write_lerobot(tmp_path / "robot", episodes, cameras=["front", "wrist"])
    options = {"data": data, "init_from": trained, "model": None, "image_size": None}
    main(flags(tmp_path / "run", learning_rate=0, **options))
    assert_same_weights(trained, tmp_path / "run")
    card = read(tmp_path / "run/judge.json")
    assert card["cameras"] == [["front", "wrist"], ["observation.images.top"]]
    assert len(card["training"]["inherited"]) == 14
    with pytest.raises(UserError, match="--bins is 3, but"):
        main(flags(tmp_path / "other", bins=3, **options))


def test_broken_videos_are_skipped_named_and_counted(flags, tmp_path):
    data = write_blocks(tmp_path / "data", count=8)
    (data / "labels.csv").write_text("episode,split\n0,train\n")
    damage_midway(next(data.rglob("*000000.mp4")))
    next(data.rglob("*000001.mp4")).unlink()
    main(flags(tmp_path / "run", data=data, max_steps=4))
    skipped = read(tmp_path / "run/scorecard.json")["skipped_episodes"]
    assert ["broken" in skipped["0"], "missing" in skipped["1"], len(skipped)] == [True, True, 2]


class TestBadInput:
    """Each is refused in one line. The model's path is wrong too, so none can have been loaded."""

    @pytest.fixture
    def refused(self, flags, tmp_path):
        def check(message, output_dir=tmp_path / "run", **changes):
            with pytest.raises(UserError, match=message) as error:
                main(flags(output_dir, **{"model": tmp_path / "no-model", **changes}))
            assert "\n" not in str(error.value)
            assert not (tmp_path / "run").exists()

        return check

    def test_a_missing_path(self, refused, tmp_path):
        refused("typo: there is no such file or folder", data=tmp_path / "typo")

    def test_no_videos(self, refused, real_data):
        refused("reachy-no-video: every video", data=real_data / "reachy-no-video")

    def test_only_failures(self, refused, tmp_path):
        failed = {"task": LEFT, "next.success": [False] * 2}
        episodes = [{"frames": block_frames([0, 1], n), **failed} for n in range(4)]
        data = write_lerobot(tmp_path / "pens", episodes)
        refused("pens: no episode is a success.*--outcomes success", data=data)

    def test_too_few_episodes(self, refused, tmp_path):
        refused("two: too few episodes", data=write_blocks(tmp_path / "two", count=2))

    @pytest.mark.parametrize(
        ("name", "table"), [("eval_act", None), ("runs", "episode,source\n0,policy")]
    )
    def test_rollouts_without_outcomes(self, refused, tmp_path, name, table):
        episodes = [{"frames": block_frames([0, 1], n), "task": LEFT} for n in range(4)]
        data = write_lerobot(tmp_path / name, episodes)
        if table:
            (data / "labels.csv").write_text(table)
        refused(f"{name}: these look like policy rollouts.*episode,success", data=data)

    def test_an_unknown_task_to_hold_out(self, refused):
        refused("names 'juggle', but the tasks are", hold_out_tasks="juggle")

    @one_family
    def test_a_folder_with_another_run(self, refused, trained):
        refused("holds another run.*--resume_from_checkpoint latest", output_dir=trained)
        refused(
            "it was trained with .* Resume with the same",
            output_dir=trained,
            resume_from_checkpoint="latest",
        )

    def test_the_command_shows_no_traceback(self, tmp_path):
        result = subprocess.run(
            [sys.executable, Path(__file__).parents[2] / "train/prm.py", "--lora_rnk", "4"],
            capture_output=True,
            text=True,
            cwd=tmp_path,
        )
        assert result.returncode == 1
        assert result.stderr == "error: --lora_rnk is not a setting. Did you mean lora_rank?\n"
