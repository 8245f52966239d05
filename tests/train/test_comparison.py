"""The PRM's comparison with the start image: alone, beside a backbone, and as a parent."""

import json

import numpy as np
import pytest
import torch

from densejudge import Episode, UserError, load_judge
from densejudge.data_prep.tables.rows import read_rows
from densejudge.eval import audit
from densejudge.folders import read_yaml, write_yaml
from densejudge.models.checkpoint import read_weights
from densejudge.models.comparison.head import match_patches
from densejudge.models.prm import PrmOutput
from densejudge.train.prm import main
from tests.support.datasets import LEFT, RIGHT, block_frames, write_video


def moving(to, task=RIGHT):
    return Episode.from_arrays(block_frames(np.linspace(0.5, to, 6), 900), task)


@pytest.fixture(scope="module")
def alone(flags, dino, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone") / "run"
    options = {"config": "general_cpu", "model": None, "comparison_model": dino}
    main(flags(folder, **options, max_steps=50, scored_frames=4, per_device_train_batch_size=2))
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
    assert judge.card.settings["model"] == str(dino)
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


def test_a_success_needs_both_the_comparison_and_the_backbone():
    bins, logits = torch.zeros(3, 2), torch.tensor([[9.0, 9, -3], [20, -2, 20]])
    output = PrmOutput(bins, logits[0], comparison=PrmOutput(bins, logits[1]))
    assert [reading.p_success for reading in output.readings()] == pytest.approx(
        torch.tensor([9.0, -2, -3]).sigmoid().tolist()
    )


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


def test_with_no_network_a_bundled_recipe_runs_without_it_unless_it_is_asked_for(
    flags, tmp_path, caplog
):
    main(flags(tmp_path / "run", scored_frames=2))
    assert "This run has no comparison with the start image" in caplog.text
    card = json.loads((tmp_path / "run/judge.json").read_text())
    assert card["settings"]["comparison_model"] is None
    with pytest.raises(UserError, match="dinov2-small: there is no such file or folder"):
        main(flags(tmp_path / "other", comparison_model="facebook/dinov2-small"))


def test_another_kind_of_model_is_refused(flags, backbones, tmp_path):
    with pytest.raises(UserError, match="must be a DINOv2, and this is a smolvlm"):
        main(flags(tmp_path / "run", comparison_model=backbones["smolvlm"]))


def test_a_run_from_before_a_recipe_gained_keys_resumes_with_the_same_command(flags, tmp_path):
    newer = ["augmentation_rate", "still_rate", "made_up_task_rate", "comparison_model"]
    main(flags(tmp_path, **dict.fromkeys(newer[:3], 0), scored_frames=2))
    for path in tmp_path.rglob("recipe.yaml"):
        write_yaml(path, {k: v for k, v in read_yaml(path).items() if k not in newer})
    main(flags(tmp_path, max_steps=3, resume_from_checkpoint="latest", scored_frames=2))
    assert read_yaml(tmp_path / "checkpoint-3/recipe.yaml")["still_rate"] == 0


def test_alone_it_needs_no_instruction_in_an_audit_and_finds_no_task_unfamiliar(alone, tmp_path):
    write_video(tmp_path / "act/ep1.mp4", block_frames(np.linspace(0.5, 1, 6), 900))
    audit.main(
        [str(tmp_path / "act"), "--judge", str(alone), "--output_dir", str(tmp_path / "out")]
    )
    [row] = read_rows(tmp_path / "out/episodes.csv", "mp")
    assert float(row.text("mp")) > 0.7
    notes = load_judge(alone).grade(moving(1, "juggle three oranges")).notes
    assert not [note for note in notes if note.startswith("unfamiliar task")]
