"""A backbone that was never tuned, read by its token probabilities."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForImageTextToText

from densejudge import Episode, load_judge
from densejudge.eval import checkpoint
from densejudge.models.batched import Request
from densejudge.models.grader.verdict import Verdict
from densejudge.models.prompted import untuned
from densejudge.models.prompted.questions import MAX_EARLIER_FRAMES, earlier_frames
from tests.support.datasets import LEFT, block_frames, write_graded_blocks

pytestmark = pytest.mark.cpu


@pytest.fixture(autouse=True)
def small_images_and_answers(monkeypatch, in_float32):
    monkeypatch.setitem(untuned.SETTINGS, "image_size", 32)
    monkeypatch.setitem(untuned.SETTINGS, "max_completion_length", 8)


def episode(length=12):
    return Episode.from_arrays(block_frames(np.linspace(0.9, 0.1, 12))[:length], LEFT)


def test_the_frames_before_one_are_few_and_begin_at_the_start():
    for frame in range(1, 600):
        shown = earlier_frames(frame)
        assert (shown[0], shown[-1] < frame, len(shown) <= MAX_EARLIER_FRAMES) == (0, True, True)
    assert len({at for frame in range(600) for at in earlier_frames(frame)}) < 25


@pytest.mark.parametrize("family", ["smolvlm", "qwen3_vl", "gemma3"])
def test_progress_is_the_stock_models_chance_of_yes_against_no(backbones, family):
    judge = load_judge(backbones[family])
    [(_, prompt)] = judge._prompts([Request(episode(), 9, LEFT)])
    inputs = judge.model.backbone.processor.batch([prompt], torch.device("cpu")).inputs
    stock = AutoModelForImageTextToText.from_pretrained(backbones[family], dtype=torch.float32)
    chances = stock(**inputs).logits[0, -2].softmax(-1)
    yes, no = (chances[ids].sum().item() for ids in judge._answer_ids)
    assert judge.progress(episode(), [9]) == pytest.approx([yes / (yes + no)], abs=1e-4)


def test_a_frames_progress_depends_on_no_later_frame_and_is_not_rescaled(backbones):
    judge = load_judge(backbones["smolvlm"])
    whole = judge.progress(episode())
    assert judge.progress(episode(7)) == pytest.approx(whole[:7], abs=1e-5)
    assert 0 < whole.min() < whole.max() < 1
    grade = judge.grade(episode())
    assert (grade.p_success, grade.success) == (pytest.approx(whole[-1]), whole[-1] >= 0.5)
    assert (grade.error, grade.familiar) == (None, None)


def test_a_written_answer_that_parses_gives_the_score_source_and_reasoning(backbones, monkeypatch):
    judge = load_judge(backbones["smolvlm"])
    monkeypatch.setattr(judge.model, "verdicts", lambda _: [Verdict(8, 1, 1, "It went well.")])
    grade = judge.grade(episode())
    assert (grade.score, grade.source, grade.reasoning) == (8, "teleop", "It went well.")
    assert grade.p_success == pytest.approx(judge.progress(episode(), [-1])[0])


@pytest.mark.slow
def test_it_sits_the_same_scorecard(backbones, tmp_path):
    data = write_graded_blocks(tmp_path / "data", count=4)
    options = ["--data", str(data), "--robopulse", "none", "--scored_frames", "4"]
    checkpoint.main([str(backbones["qwen3_vl"]), *options, "--output_dir", str(tmp_path / "out")])
    scorecard = json.loads((tmp_path / "out/scorecard.json").read_text())
    assert (scorecard["progress"]["n"], scorecard["eval_actions"]["n"]) == (
        3,
        4,
    )  # one has no outcome
    assert scorecard["progress"]["all_pairs"]["baselines"].keys() == {"clock", "start_distance"}
    assert scorecard["verdict"]["success"]["level"] == "untested"
    assert "with no training" in (tmp_path / "out/README.md").read_text()
