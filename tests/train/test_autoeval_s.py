import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from densejudge import Episode, UserError, load_judge
from densejudge.data_prep.episodes.episode import Labels
from densejudge.eval import checkpoint
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.verdict import CHOICES, FIELDS
from densejudge.train.autoeval_s import main
from densejudge.train.grading.calibration import temperature
from densejudge.train.grading.examples import GraderExample, Targets
from densejudge.train.grading.losses import HeadsObjective, TextObjective, written
from densejudge.train.grading.recipe import LossSettings
from tests.support.datasets import (
    LEFT,
    RIGHT,
    block_frames,
    graded_blocks,
    write_graded_blocks,
    write_lerobot,
)

one_family = pytest.mark.parametrize("backbone", ["smolvlm"], indirect=True)


@pytest.fixture(scope="module")
def train(flags, tmp_path_factory):
    data = write_graded_blocks(tmp_path_factory.mktemp("data") / "graded")

    def run(**changes):
        folder = tmp_path_factory.mktemp("grader") / "run"
        options = {"data": data, "frames_per_example": None, "key_frames": 1, "scored_frames": 2}
        main(flags(folder, **options | changes))
        return folder

    return run


@pytest.fixture(scope="module")
def grader(train, backbone):
    return train(model=backbone, max_steps=120, learning_rate=4e-3, cut_rate=0.25)


@pytest.fixture(scope="module")
def writer(train, backbone):
    return train(model=backbone, form="text", max_steps=12, learning_rate=1e-2)


def new_episodes():
    for frames, task, joints, labels in graded_blocks(8, seed=9):
        episode = Episode.from_arrays(frames, task, joints=joints, fps=10)
        yield replace(episode, labels=Labels(**labels))


def read(path):
    return json.loads(path.read_text())


def view_of(judge, episode):
    view = judge.summariser.images_of(FrameLoader(32), episode, judge.cameras_for(episode))
    return judge.summariser.with_kinematics(view, episode)


def test_from_partial_labels_it_learns_success_from_pictures_and_source_from_joints(grader):
    judge = load_judge(grader)
    for episode in new_episodes():
        grade, truth = judge.grade(episode), episode.labels
        assert (grade.success, grade.source) == (truth.success, truth.source)
        assert grade.score == pytest.approx(truth.score, abs=1.5)
        assert not [note for note in grade.notes if not note.startswith("unvalidated")]


@one_family
def test_a_graders_progress_is_its_chance_of_success_on_the_episode_cut_there(grader):
    judge, episode = load_judge(grader), next(new_episodes())
    cuts = [judge.grade(episode.select(range(frame + 1))).p_success for frame in (11, 0, 6)]
    assert judge.progress(episode, [11, 0, 6]) == pytest.approx(cuts)
    assert cuts[0] > 0.5 > cuts[1]


@one_family
@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda _: {"joints": None}, "graded from video: the episode has no usable joints"),
        (lambda _: {"fps": 30.0}, "outside training: the frame rate 30"),
        (lambda _: {"labels": Labels(robot="humanoid")}, "outside training: the robot humanoid"),
        (lambda e: {"joints": e.joints * 10}, "outside training: its velocity variance"),
        (lambda e: {"joints": e.joints[:, :2]}, "outside training: no arm of 2 joints"),
    ],
)
def test_a_grade_says_when_its_episode_is_unlike_training(grader, change, note):
    episode = next(new_episodes())
    grade = load_judge(grader).grade(replace(episode, **change(episode)))
    assert any(given.startswith(note) for given in grade.notes)
    assert 1 <= grade.score <= 10


@one_family
def test_the_scorecard_has_the_protocol_and_a_prediction_for_each_episode(
    grader, real_data, tmp_path
):
    other = write_graded_blocks(tmp_path / "more", count=40)  # the first 32 are the run's own
    robopulse = real_data / "robopulse-layout"
    checkpoint.main(
        list(
            map(
                str,
                [
                    grader,
                    "--eval_actions",
                    other,
                    "--robopulse",
                    robopulse,
                    "--output_dir",
                    tmp_path / "out",
                ],
            )
        )
    )
    scorecard, split = read(tmp_path / "out/scorecard.json"), read(grader / "split.json")
    section = scorecard["eval_actions"]
    assert section["n"] == 8 + len(split["test"])
    assert section["srcc"]["value"] > section["srcc"]["baselines"]["kinematics"]
    assert "of the judge's training episodes" in section["notes"][1]
    assert (scorecard["robopulse"]["n"], scorecard["robopulse"]["adapted"]) == (12, True)
    with (tmp_path / "out/predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == section["n"]
    assert rows[-1]["episode"] == "39"
    assert rows[-1]["source"] == rows[-1]["true_source"] == "policy"


@torch.no_grad()
def test_the_text_form_writes_what_the_stock_model_would_under_the_format(writer):
    judge, episode = load_judge(writer), next(new_episodes())
    backbone, view = judge.model.backbone, view_of(judge, episode)
    backbone.model.float()
    assert view.statistics.startswith("\nVelocity variance")
    processor, pieces = backbone.processor.processor, [f" {LEFT}", *view.context]
    content = [
        {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in pieces
    ]
    chat = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )

    def likelihood(reply):
        images = [piece for piece in pieces if not isinstance(piece, str)]
        inputs = processor(text=[chat + reply], images=[images], return_tensors="pt")
        logits = backbone.model(**inputs).logits[0, :-1].log_softmax(-1)
        return logits.gather(1, inputs["input_ids"][0, 1:, None]).sum().item()

    reply, likelihoods = "", {}
    for field in FIELDS:
        replies = [f"{reply}\n{field}: {choice}." for choice in CHOICES[field]]
        likelihoods[field] = [likelihood(one) for one in replies]
        reply = replies[np.argmax(likelihoods[field])]
    [[verdict]] = judge.ask_at_end([episode], [None])
    assert verdict.score == 1 + np.argmax(likelihoods["score"])
    assert verdict.success_logit == pytest.approx(np.diff(likelihoods["success"])[0], abs=2e-3)
    assert verdict.teleop_logit == pytest.approx(np.diff(likelihoods["source"])[0], abs=2e-3)


def test_training_the_text_form_makes_the_verdict_likelier(train):
    folder = train(form="text", max_steps=30, logging_steps=10, learning_rate=1e-2)
    history = read(folder / "checkpoint-30/trainer_state.json")["log_history"]
    assert all(history[2][field] < 0.9 * history[0][field] for field in FIELDS)


@one_family
@pytest.mark.parametrize(
    ("form", "objective"), [("grader", HeadsObjective), ("writer", TextObjective)]
)
def test_each_form_pays_for_varying_with_the_wording_and_not_for_absent_labels(
    request, backbone, form, objective
):
    judge, objective = load_judge(request.getfixturevalue(form)), objective(LossSettings())
    view = view_of(judge, next(new_episodes()))

    def sums(second):
        cases = [(view, text, Targets(success=1.0)) for text in (LEFT, second)]
        return objective.sums(
            judge.model, [GraderExample("0", cases=cases, reworded_pairs=[(0, 1)])]
        )

    same, different = sums(LEFT), sums(RIGHT)
    assert different["paraphrase"] > 1000 * same["paraphrase"]
    assert different["paraphrase"].requires_grad
    assert (same["score"], same["source"], same["success"] > 0) == (0, 0, True)


def test_a_mean_of_scores_is_written_rounded_and_a_blank_as_unknown():
    assert written(Targets(score=7.5, teleop=1.0)) == ["unknown", "8", "teleop"]


def test_calibration_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 5000)
    labels = (random.random(5000) < 1 / (1 + np.exp(-logits))).astype(float)
    labels[::7] = np.nan
    assert temperature(3 * logits, labels) == pytest.approx(3, rel=0.08)


@pytest.mark.parametrize("without", ["use_images", "use_kinematics"])
def test_an_ablated_input_cannot_reach_the_grade(train, backbone, without):
    judge = load_judge(train(model=backbone, **{without: False}))
    episode, *_, other = new_episodes()
    moved, recoloured = (
        replace(episode, joints=other.joints),
        replace(episode, streams=other.streams),
    )
    changed = [judge.grade(one).score != judge.grade(episode).score for one in (recoloured, moved)]
    assert changed == [without != "use_images", without != "use_kinematics"]


def test_a_robot_can_be_held_out(train):
    folder = train(hold_out_robots="big")
    assert list(read(folder / "split.json")["test"]) == ["0", "1", "2", "3"]
    section = read(folder / "scorecard.json")["eval_actions"]
    assert list(section["by_robot"]) == ["big"]
    assert any("the robot big was not trained on" in note for note in section["notes"])


def test_what_was_never_labelled_is_not_answered(train, blocks):
    grade = load_judge(train(data=blocks)).grade(next(new_episodes()))
    with pytest.raises(UserError, match="nothing to learn"):
        train(data=blocks, cut_rate=0)
    assert (grade.score, grade.source, type(grade.reaches_threshold)) == (None, None, bool)
    assert "not given: training had too few labels for score or source" in grade.notes


@pytest.mark.cpu
def test_a_resumed_run_equals_an_unbroken_one_and_init_from_keeps_its_scaling(train, tmp_path):
    unbroken = train(max_steps=6, save_steps=3)
    shutil.copytree(unbroken / "checkpoint-3", tmp_path / "run/checkpoint-3")
    main(["--resume_from_checkpoint", str(tmp_path / "run/checkpoint-3")])
    weights = [
        load_file(run / "checkpoint-6/model.safetensors") for run in (unbroken, tmp_path / "run")
    ]
    torch.testing.assert_close(*weights, atol=0, rtol=0)

    child = train(init_from=unbroken, learning_rate=0, hold_out_robots="big")
    episode = next(new_episodes())
    one, other = (load_judge(run).ask_at_end([episode], [None]) for run in (child, unbroken))
    assert one == other


def test_nan_in_the_joints_is_refused_before_a_model_loads(train, tmp_path):
    joints = np.zeros((4, 6, 2))
    joints[2, 4] = np.nan
    episodes = [
        {"frames": block_frames([0] * 6, n), "task": LEFT, "observation.state": joints[n]}
        for n in range(4)
    ]
    with pytest.raises(UserError, match="episode 2 has NaN in its joints at row 4"):
        train(data=write_lerobot(tmp_path, episodes), model=tmp_path / "no-model")


@pytest.mark.slow
def test_without_a_joint_head_the_joints_reach_the_backbone_as_text(train):
    folder = train(joint_head=False, max_scored_episodes=1)
    assert not any("joint_head" in name for name in load_file(folder / "model.safetensors"))
    judge, episode = load_judge(folder), next(new_episodes())
    calm = replace(episode, joints=episode.joints / 25)
    assert "acceleration variance +" in view_of(judge, episode).statistics
    assert "acceleration variance -" in view_of(judge, calm).statistics
    assert judge.grade(episode).p_teleop != judge.grade(calm).p_teleop


@one_family
def test_each_part_judges_alone_from_what_it_is_shown(grader):
    """Only the pictures show success, and only the joints show the source."""
    judge, episodes = load_judge(grader), [*new_episodes()]
    whole = judge.grade_many(episodes)
    by_backbone, by_joints = (part.grade_many(episodes) for part in judge.parts().values())
    assert judge.card.calibration.part_thresholds.keys() == {"backbone", "joint_head"}
    successes, sources = ([getattr(e.labels, k) for e in episodes] for k in ("success", "source"))
    assert [grade.reaches_threshold for grade in by_backbone] == successes
    assert [grade.reaches_threshold for grade in by_joints] != successes
    assert [grade.source for grade in by_joints] == sources
    assert [grade.source for grade in by_backbone] != sources
    assert judge.grade_many(episodes) == whole
    shown = read(grader / "scorecard.json")["eval_actions"]["parts"]
    assert shown.keys() == {"backbone", "joint_head"}
