import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from densejudge import Episode, UserError, load_judge, read_episodes
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.hardware import Runtime
from densejudge.models.prm.judge import PrmJudge
from densejudge.models.progress.model import ProgressOutput
from tests.support.backbones import FAMILIES
from tests.support.datasets import LEFT, RIGHT, block_frames


@pytest.fixture(scope="module")
def judge(trained):
    return load_judge(trained)


@pytest.fixture
def episode():
    """Longer than one pass, and one round of decoding."""
    return Episode.from_arrays(block_frames(np.linspace(0.5, 1, 110), seed=99), RIGHT)


def test_progress_does_not_depend_on_batching_order_or_other_frames(judge, episode):
    frames = [109, 2, 97, 40, 2]
    whole = judge.progress(episode)
    apart = [judge.progress(episode, [frame])[0] for frame in frames]
    assert np.ptp(apart) > 0.1
    assert whole[frames] == pytest.approx(apart, abs=1e-5)
    assert judge.progress(episode, frames) == pytest.approx(apart, abs=1e-5)
    assert judge.progress(episode.select([0, *frames]))[1:] == pytest.approx(apart, abs=1e-5)
    assert len(judge.progress(episode, [])) == 0


def test_it_learns_a_task_that_needs_both_the_image_and_the_instruction(judge):
    def grades(end):
        episode = Episode.from_arrays(block_frames([0.5, end], seed=77), "unused")
        return [judge.grade(episode, instruction) for instruction in (LEFT, RIGHT)]

    # Right under one instruction is wrong under the other, so neither input is enough alone.
    (left_left, left_right), (right_left, right_right) = grades(0.0), grades(1.0)
    assert min(left_left.score, right_right.score) > 8
    assert max(left_right.score, right_left.score) < 3
    assert [g.success for g in (left_left, left_right, right_left, right_right)] == [1, 0, 0, 1]


def test_a_checkpoint_gives_the_same_progress_in_a_new_process(
    trained_on, backbones, blocks, tmp_path
):
    runs = [trained_on(backbones[family]) for family in FAMILIES]
    best_only = shutil.ignore_patterns("check*")
    moved = [shutil.copytree(run, tmp_path / run.name, ignore=best_only) for run in runs]
    program = (
        "import sys, densejudge as d\n"
        "for folder in sys.argv[2:]:\n"
        "    print(d.load_judge(folder).progress(d.read_episodes(sys.argv[1])[3]).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", program, blocks, *moved], text=True)
    for run, line in zip(runs, output.splitlines(), strict=True):
        here = load_judge(run).progress(read_episodes(blocks)[3])
        assert np.ptp(here) > 0.5
        assert json.loads(line) == pytest.approx(here, abs=1e-5)


def test_a_backbone_in_bf16_as_on_a_gpu_gives_nearly_the_same_progress(trained, episode):
    judge = load_judge(trained)
    exact = judge.progress(episode, [10, 60, 100])
    for weight in judge.model.parameters():
        weight.data = weight.data if weight.requires_grad else weight.data.bfloat16()
    assert judge.progress(episode, [10, 60, 100]) == pytest.approx(exact, abs=0.03)


def test_a_grade_is_adapted_from_the_last_frame_and_says_so(judge, episode):
    grade = judge.grade(episode)
    assert grade.score == pytest.approx(1 + 9 * judge.progress(episode, [-1])[0])
    assert (grade.source, grade.p_teleop, grade.reasoning, grade.error) == (None,) * 4
    assert type(grade.success) is bool
    assert [note.partition(":")[0] for note in grade.notes] == ["adapted", "unvalidated"]


def test_the_start_the_goal_and_each_camera_reach_the_score(backbone):
    card = JudgeCard(
        kind="prm",
        settings={"model": str(backbone), "image_size": 32},
        cameras=[["top", "left_wrist", "right_wrist"]],
    )
    torch.manual_seed(0)
    judge = PrmJudge(card, Runtime(torch.device("cpu")))
    dark, light = np.zeros((2, 2, 32, 32, 3), np.uint8)
    light += 200

    def logit(goal=None, **changes):
        cameras = {"top": dark, "left_wrist": dark, "right_wrist": dark} | changes
        cameras = {name: frames for name, frames in cameras.items() if frames is not None}
        return judge.grade(Episode.from_arrays(cameras, LEFT, goal=goal)).p_success

    values = [
        logit(),
        logit(top=np.stack([light[0], dark[1]])),
        logit(top=np.stack([dark[0], light[1]])),
        logit(left_wrist=light),
        logit(right_wrist=light),
        logit(right_wrist=None),
        logit(goal=light[0]),
        logit(goal=dark[0]),
    ]
    assert np.diff(sorted(values)).min() > 1e-6
    assert logit(unknown_scene_camera=light) == values[0]


def test_progress_is_the_mean_of_the_bins_and_spread_their_deviation():
    output = ProgressOutput(torch.tensor([[0.5, 0, 0.5], [0, 0, 1]]).log(), torch.zeros(2))
    assert output.progress.tolist() == [0.5, 1.0]
    assert output.spread.tolist() == [0.5, 0.0]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("judge.json", b'"format_version": 3', b'"format_version": 4', "Upgrade densejudge"),
        ("judge.json", b'"bins": ', b'"novelty": ', "novelty is unknown here. Upgrade"),
        ("judge.json", b'"bins": ', b'"bins": 1', "do not fit"),
        ("judge.json", b"{", b"", "not valid JSON"),
        ("model.safetensors", b"{", b"", "missing or broken"),
    ],
)
def test_a_damaged_checkpoint_is_refused(trained, tmp_path, file, old, new, message):
    path = shutil.copytree(trained, tmp_path / "run") / file
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(UserError, match=message):
        load_judge(path.parent)


def test_wordings_are_averaged_and_each_image_is_encoded_once(trained, episode, monkeypatch):
    judge, encoded = load_judge(trained), []
    run_tower = judge.model.backbone.encoder.run_tower
    monkeypatch.setattr(
        judge.model.backbone.encoder,
        "run_tower",
        lambda images: encoded.extend(images) or run_tower(images),
    )
    averaged = judge.progress(episode, [1, -1], [LEFT, RIGHT])
    assert len(encoded) == 3  # with the start image
    left, right = (judge.progress(episode, [1, -1], text) for text in (LEFT, RIGHT))
    assert abs(left[1] - right[1]) > 0.1
    assert averaged == pytest.approx((left + right) / 2, abs=1e-6)
