"""The comparison with the start image: as a few-shot judge, beside a backbone, and as a parent."""

import json
import shutil

import numpy as np
import pytest
import torch

from densejudge import Episode, UserError, load_judge, read_episodes
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.tables.rows import read_rows
from densejudge.data_prep.tables.wordings import OtherTasks, Wordings
from densejudge.eval import audit
from densejudge.folders import read_yaml, write_yaml
from densejudge.models.checkpoint import read_card, read_weights
from densejudge.models.comparison.head import match_patches
from densejudge.models.notes import NoteKind
from densejudge.train.prm import main
from densejudge.train.progress.calibration import calibrate
from tests.support.datasets import LEFT, RIGHT, block_frames, write_video

pytestmark = pytest.mark.slow

ALONE = {"config": "general_cpu", "model": None, "language_layers": None, "scored_frames": 4}
ALONE |= {"per_device_train_batch_size": 2}


def moving(to, task=RIGHT):
    return Episode.from_arrays(block_frames(np.linspace(0.5, to, 6), 900), task)


@pytest.fixture(scope="module")
def alone(flags, dino, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone") / "run"
    main(flags(folder, **ALONE, comparison_model=dino, max_steps=50))
    return folder


@pytest.fixture(scope="module")
def beside(flags, alone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("beside") / "run"
    main(flags(folder, init_from=alone, max_steps=90, learning_rate=3e-3, scored_frames=4))
    return folder


def test_a_patch_that_moved_is_matched_and_one_that_is_new_is_not():
    start = torch.eye(257)[:256]
    now = start.clone()
    now[0], now[15], now[40] = start[15], start[0], torch.eye(257)[256]
    figures = match_patches(start, now)
    assert figures[0].tolist() == [1, 0, 0, 1, 1]  # from one side of the image to the other
    assert figures[40, :3].tolist() == [1, 1, 1]
    assert not figures[100].any()


def test_alone_it_learns_progress_with_no_backbone_and_says_that_it_reads_no_task(alone, dino):
    judge = load_judge(alone)
    curve = judge.progress(moving(1))
    assert curve[0] < 0.2 < 0.7 < curve[-1]
    assert judge.progress(moving(1, LEFT)) == pytest.approx(curve)
    assert (judge.kind, judge.card.base_model) == ("few_shot", str(dino))
    assert not {"model", "lora_rank"} & {*judge.card.settings, *read_yaml(alone / "recipe.yaml")}
    assert all(name.startswith("comparison.") for name in read_weights(alone))
    assert "reads no instruction" in " ".join(judge.grade(moving(1)).notes)
    assert "reads no instruction" in (alone / "README.md").read_text()
    assert not judge.grade(moving(0.5)).success


def test_a_backbone_that_is_added_starts_from_its_answers(flags, alone, tmp_path):
    main(flags(tmp_path / "run", init_from=alone, learning_rate=0, scored_frames=2))
    child = load_judge(tmp_path / "run")
    assert child.settings.lora_rank
    parent = load_judge(alone).progress(moving(1))
    assert child.progress(moving(1)) == pytest.approx(parent, abs=1e-5)


def test_a_memory_alone_is_added_to_a_few_shot_judge_and_no_backbone(flags, alone, tmp_path):
    options = {"model": None, "language_layers": None, "image_size": None, "scored_frames": 2}
    main(flags(tmp_path, **options, init_from=alone, memory_only=True, memory_steps=2))
    assert read_card(tmp_path).kind == "few_shot"
    assert read_card(tmp_path / "with_memory").memory
    before, after = (load_judge(f).progress(moving(1)) for f in (alone, tmp_path / "checkpoint-0"))
    assert after == pytest.approx(before)


@pytest.mark.parametrize("stored_format", [2, 3])
def test_it_resumes_with_the_command_that_started_it(flags, alone, dino, tmp_path, stored_format):
    run = shutil.copytree(alone, tmp_path / "run")
    if stored_format == 2:
        as_backbone = {"model": str(dino), "lora_rank": 0, "max_cameras": 1, "use_goal": False}
        for path in run.rglob("recipe.yaml"):
            write_yaml(path, read_yaml(path) | as_backbone)
        for path in run.rglob("judge.json"):
            card = json.loads(path.read_text()) | {"format_version": 2, "kind": "prm"}
            card["settings"] |= as_backbone | {"comparison_only": True}
            path.write_text(json.dumps(card))
    options = ALONE | {"comparison_model": dino, "resume_from_checkpoint": "latest"}
    main(flags(run, **options, max_steps=51))
    main(["--output_dir", str(run), "--resume_from_checkpoint", "latest", "--max_steps", "52"])
    assert read_card(run / "checkpoint-52").kind == "few_shot"
    with pytest.raises(UserError, match="trained with bins 21, not 5"):
        main(flags(run, **options, bins=5))


def test_success_comes_from_the_head_that_the_calibration_names(beside):
    judge, episode = load_judge(beside), moving(1)
    assert judge.card.calibration.success_source != "comparison"  # which would pass the wrong task
    backbone, comparison = (
        judge.parts()[name].read(episode) for name in ("backbone", "comparison")
    )
    assert backbone.progress == pytest.approx(judge.progress(episode))
    assert comparison.progress != pytest.approx(backbone.progress, abs=1e-3)
    assert comparison.p_success != pytest.approx(backbone.p_success, abs=1e-3)
    for source, expected in {
        "backbone": backbone.p_success,
        "comparison": comparison.p_success,
        "lower": np.minimum(backbone.p_success, comparison.p_success),
    }.items():
        judge.card.calibration.success_source = source
        assert judge.read(episode).p_success == pytest.approx(expected)
        with judge.reusing_answers():
            assert judge.read(episode).p_success == pytest.approx(expected)
        assert judge.grade(episode).has_note(NoteKind.NO_INSTRUCTION) == (source == "comparison")


def test_the_scorecard_names_each_source_and_shows_each_part(beside, alone):
    scorecard, card = json.loads((beside / "scorecard.json").read_text()), read_card(beside)
    assert "comparison" in " ".join(scorecard["judge"]["shortcuts"])
    assert "backbone's success head" in scorecard["judge"]["sources"]["success"]
    assert set(card.calibration.part_thresholds) == {"backbone", "comparison", "lower"}
    parts = scorecard["progress"]["parts"]
    assert parts["backbone"]["mae"] == scorecard["progress"]["mae"] != parts["comparison"]["mae"]
    passes = parts["comparison"]["passes"]
    assert passes["nonsense_task"] == passes["unchanged"]
    assert "| part, comparison, MAE |" in (beside / "README.md").read_text()
    assert "parts" not in json.loads((alone / "scorecard.json").read_text())["progress"]


def test_a_head_that_fails_held_out_successes_does_not_veto_them(beside, blocks):
    judge = load_judge(beside)
    successes = [e for e in assume_demonstrations(read_episodes(blocks)) if e.instruction == RIGHT]
    with torch.no_grad():
        judge.model.success_head.bias -= 20
    calibrate(judge, successes, OtherTasks(successes, Wordings()))
    assert judge.card.calibration.success_source == "comparison"
    assert np.mean([grade.reaches_threshold for grade in judge.grade_many(successes)]) >= 0.8


def test_beside_a_backbone_the_instruction_counts(beside):
    judge = load_judge(beside)
    right, wrong = (judge.progress(moving(1, task), [-1])[0] for task in (RIGHT, LEFT))
    assert right > wrong + 0.5


@pytest.mark.parametrize("run", ["alone", "beside"])
def test_progress_does_not_depend_on_which_frames_are_scored_together(request, run):
    judge = load_judge(request.getfixturevalue(run))
    episode = Episode.from_arrays(block_frames(np.linspace(0.5, 1, 200), 900), RIGHT)
    frames = [0, 90, 199]  # the last lies in a later chunk
    apart = [judge.progress(episode, [frame])[0] for frame in frames]
    assert np.ptp(apart) > 0.3
    assert judge.progress(episode)[frames] == pytest.approx(apart, abs=1e-4)


@pytest.mark.parametrize("only", [False, True])
def test_a_dry_run_counts_it(flags, dino, tmp_path, capsys, only):
    main([*flags(tmp_path / "run", comparison_model=dino, comparison_only=only), "--dry_run"])
    output = " ".join(capsys.readouterr().out.split())
    assert output.count("comparison ") == 2  # among the weights, and in the memory
    assert ("language model" in output.partition("Trainable")[2]) != only


def test_with_no_network_a_run_stops_and_names_the_flag_that_does_without(flags, tmp_path):
    with pytest.raises(UserError, match=r"dinov2-small: .* add --comparison_model none"):
        main(flags(tmp_path / "run", comparison_model=None))
    with pytest.raises(UserError, match=r"dinov2-small: .* cannot do without it"):
        main(flags(tmp_path / "run", **ALONE))
    assert not (tmp_path / "run/recipe.yaml").exists()


def test_another_kind_of_model_is_refused(flags, backbones, tmp_path):
    with pytest.raises(UserError, match="must be a DINOv2, and this is a smolvlm"):
        main(flags(tmp_path / "run", comparison_model=backbones["smolvlm"]))


def test_a_run_from_before_a_recipe_gained_keys_resumes_with_the_same_command(flags, tmp_path):
    newer = ["augmentation_rate", "still_rate", "made_up_task_rate", "comparison_model"]
    main(flags(tmp_path, **dict.fromkeys(newer[:3], 0), scored_frames=2))
    for path in tmp_path.rglob("recipe.yaml"):
        write_yaml(path, {k: v for k, v in read_yaml(path).items() if k not in newer})
    again = {"resume_from_checkpoint": "latest", "comparison_model": None}
    main(flags(tmp_path, **again, max_steps=3, scored_frames=2))
    assert read_yaml(tmp_path / "checkpoint-3/recipe.yaml")["still_rate"] == 0


def test_alone_it_needs_no_instruction_in_an_audit(alone, tmp_path):
    write_video(tmp_path / "act/ep1.mp4", block_frames(np.linspace(0.5, 1, 6), 900))
    audit.main(
        [str(tmp_path / "act"), "--judge", str(alone), "--output_dir", str(tmp_path / "out")]
    )
    [row] = read_rows(tmp_path / "out/episodes.csv", "mp")
    assert float(row.text("mp")) > 0.7
