import json
import logging
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from densejudge import Episode, UserError, load_judge, read_episodes
from densejudge.eval import checkpoint
from densejudge.folders import read_yaml
from densejudge.models.checkpoint import load_weights
from densejudge.models.frames import FrameLoader
from densejudge.models.reasoner.answer import AnswerFormat, Broken
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.autoeval_p import main
from densejudge.train.grading.examples import GraderExample, Observations, Targets
from densejudge.train.reasoning.templates import every_sentence
from densejudge.train.reasoning.warmup import (
    WarmupObjective,
    require_short_answers,
    warmup_episodes,
)
from tests.support.backbones import load, save_tiny_backbone
from tests.support.datasets import LEFT, RIGHT, graded_blocks, write_graded_blocks, write_jsonl
from tests.support.runs import ROOT, assert_same_weights

CAUSES = {LEFT: "Wrong_Place.", RIGHT: "slid back"}
VOCABULARY = " ".join(
    [
        AnswerFormat(causes=["slid back"]).request,
        *(f"<think>{text} {text}</think>" for text in every_sentence(["wrong place", "slid back"])),
        "unknown. yes. no. 2 4 7 9 \nVideo:\nGrade this attempt.",
    ]
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_graded_blocks(tmp_path_factory.mktemp("data") / "graded")
    rows = [f"{LEFT},left,train", f"{RIGHT},right,train", f"{LEFT},the left,test"]
    (folder / "wordings.csv").write_text("\n".join(["instruction,wording,split", *rows]))
    labels = [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]
    for row in (row for row in labels if row["success"] is False):
        row["cause"] = CAUSES[[LEFT, RIGHT][row["episode"] % 2]]
    write_jsonl(folder / "labels.jsonl", labels)
    return folder


@pytest.fixture(scope="module")
def command(flags, data, tmp_path_factory):
    model = save_tiny_backbone("smolvlm", tmp_path_factory.mktemp("backbone"), VOCABULARY)
    quick = {"model": model, "data": data, "frames_per_example": None, "scored_frames": 2}
    quick |= {
        "key_frames": 1,
        "connector_frames": 3,
        "max_completion_length": 48,
        "per_device_train_batch_size": 8,
    }
    return lambda folder, **changes: flags(folder, **quick | changes)


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reasoner") / "run"
    main(command(folder, sft_steps=120, sft_learning_rate=5e-3, cut_rate=0, wrong_task_rate=0))
    return folder


def new_episodes():
    for frames, task, joints, labels in graded_blocks(8, seed=9):
        yield Episode.from_arrays(frames, task, joints=joints, fps=10), labels


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("stage", ["warmup", "."])
def test_after_each_stage_it_reasons_and_then_grades(run, stage):
    judge = load_judge(run / stage)
    for episode, truth in new_episodes():
        grade = judge.grade(episode)
        assert (grade.success, grade.source) == (truth["success"], truth["source"])
        assert (grade.p_success > 0.5, grade.p_teleop > 0.5) == (
            grade.success,
            grade.source == "teleop",
        )
        assert grade.score == pytest.approx(truth["score"], abs=2)
        cause = {LEFT: "wrong place", RIGHT: "slid back"}[episode.instruction]
        assert grade.cause == (None if truth["success"] else cause)
        assert grade.reasoning.startswith(f"Fault: {grade.cause or 'none'}.")
        assert any(note.startswith("generated reasoning") for note in grade.notes)


def test_the_scorecard_counts_answers_and_contradictions_and_tests_unseen_wordings(run):
    scorecard = read(run / "scorecard.json")
    graded = scorecard["eval_actions"]
    assert (graded["parsed"]["value"], graded["contradictions"]["value"]) == (1, 0)
    assert any("reward's own checker" in note for note in graded["notes"])
    assert scorecard["paraphrase"]["wordings"] == 1
    assert "Fault: " in (run / "predictions.csv").read_text()
    assert graded["cause"]["value"] == 1
    assert graded["reward"]["value"] > 0.9


def test_wordings_given_to_the_checkpoint_command_leave_out_those_trained_on(run, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(
        f"instruction,wording\n{LEFT},left\n{RIGHT},right\n{LEFT},go left\n{RIGHT},go right\n"
    )
    checkpoint.main(
        [str(run), "--wordings", str(path), "--robopulse", "none", "--output_dir", str(tmp_path)]
    )
    section = read(tmp_path / "scorecard.json")["paraphrase"]
    assert section["wordings"] == 2
    assert "2 wordings are left out" in section["notes"][1]


def test_an_answer_that_is_cut_off_gives_an_error_and_no_verdict(run):
    judge, (episode, _) = load_judge(run), next(new_episodes())
    judge.model.max_new_tokens = 9
    grade = judge.grade(episode)
    assert grade.error == "the answer is broken: it does not end within 9 tokens"
    assert (grade.score, grade.success, grade.p_success, grade.source) == (None,) * 4
    assert grade.reasoning.startswith("<think>Fault")
    assert np.isnan(judge.progress(episode, [-1])).all()


def test_broken_answers_are_all_wrong_on_the_scorecard(run, tmp_path, monkeypatch):
    data = write_graded_blocks(tmp_path / "data", count=4, seed=9)
    (data / "wordings.csv").write_text(f"instruction,wording\n{LEFT},the left\n{RIGHT},the right\n")
    monkeypatch.setattr(ReasonerModel, "parse_completion", lambda *_: Broken("no end", "<think>"))
    options = ["--data", str(data), "--robopulse", "none", "--scored_frames", "2"]
    checkpoint.main([str(run), *options, "--output_dir", str(tmp_path / "out")])
    scorecard = read(tmp_path / "out/scorecard.json")
    graded = scorecard["eval_actions"]
    assert (graded["n"], graded["dropped"], graded["parsed"]["value"]) == (4, 0, 0)
    assert graded["success"]["accuracy"]["value"] == graded["source"]["accuracy"]["value"] == 0
    assert graded["srcc"]["undefined"] == "no answer could be read"
    assert scorecard["progress"]["success"]["accuracy"]["value"] == 0
    assert scorecard["paraphrase"]["scr"]["all"]["value"] == 1


def test_the_warm_up_takes_a_tables_reasoning_for_the_episode_but_not_for_its_negatives(run, data):
    judge, episode = load_judge(run), read_episodes(data)[1]
    judge.model.backbone = load(judge.settings.model, language_layers=2)  # with every word
    episode = replace(episode, labels=replace(episode.labels, reasoning="A clean push."))
    view = judge.summariser.images_of(FrameLoader(32), episode, judge.cameras_for(episode))
    example = GraderExample(episode.id)
    example.add(view, RIGHT, RIGHT, Targets(1, 7, 1), Observations(cause="none"))
    example.add(view, LEFT, LEFT, Targets(success=0, teleop=1, progress=0))
    objective = WarmupObjective(judge, [episode])
    positive, negative = (objective.answer(example, case)[0] for case in (0, 1))
    assert "".join(positive) == (
        "<think>A clean push.</think>\nsuccess: yes.\ncause: none.\nscore: 7.\nsource: teleop."
    )
    assert negative[0] == "<think>The robot moved.</think>"

    # The negative has no score or cause. Their placeholders are no targets, nor is composed
    # reasoning that cannot name the fault.
    taught = objective.answer(example, 1)[1]
    assert taught == [False, True, True, True, False, True, False, True, True]
    with torch.no_grad():
        parts = judge.model.predict([(view, RIGHT, positive), (view, LEFT, negative)])
        loss = objective.sums(judge.model, [example])["answer"]
    assert parts[1, 6] < -1
    assert loss == pytest.approx(float(parts[1, [0, 4, 6]].sum() - parts.sum()), rel=1e-4)

    wordy = replace(episode, labels=replace(episode.labels, reasoning="very " * 60))
    with pytest.raises(UserError, match=r"episode 1 makes an answer of \d+ tokens"):
        require_short_answers(judge.model, [episode, wordy])


def test_a_small_warm_up_has_every_written_reasoning_and_composes_only_what_is_lacking(data):
    episodes = [
        replace(e, labels=replace(e.labels, reasoning="Fine." if at % 8 == 0 else None))
        for at, e in enumerate(read_episodes(data))
    ]
    for count, expected in ((2, 4), (7, 7), (None, 32)):
        chosen = warmup_episodes(episodes, count)
        assert len(chosen) == expected
        assert sum(bool(episode.labels.reasoning) for episode in chosen) == 4


def test_the_verdict_is_the_language_models_and_follows_reasoning_that_is_put_in_its_place(run):
    judge, episodes = load_judge(run), [episode for episode, _ in new_episodes()]
    stored = load_file(run / "model.safetensors")
    assert not any("head" in name for name in stored)
    grades = judge.grade_many(episodes)
    again = judge.answers_after(episodes, [grade.reasoning for grade in grades])
    assert [(a.success, a.score) for a in again] == [(g.success, g.score) for g in grades]
    [swapped] = judge.answers_after(episodes[2:3], [grades[0].reasoning])
    assert swapped.reasoning == grades[0].reasoning != grades[2].reasoning
    figures = read(run / "scorecard.json")["eval_actions"]["swapped_reasoning"]
    assert figures["success"]["baselines"]["follows_it"] > 0


def test_the_plain_path_writes_the_same_with_a_cut_output_layer(run):
    packed, episodes = load_judge(run), [episode for episode, _ in new_episodes()]
    plain = Reasoner(packed.card, replace(packed.model.backbone.runtime, packing=False))
    load_weights(run, plain.model)
    assert len(plain.model.backbone.lm_head.weight) == len(packed.card.training.vocabulary)
    for one, other in zip(packed.grade_many(episodes), plain.grade_many(episodes), strict=True):
        assert (one.reasoning, one.score) == (other.reasoning, other.score)
        assert one.p_success == pytest.approx(other.p_success, abs=1e-3)


def test_grpo_that_does_harm_leaves_the_warm_up_as_the_runs_judge(command, run, tmp_path):
    options = {"stages": "grpo", "init_from": run / "warmup", "model": None, "image_size": None}
    # This decay wipes out the adapters, whatever the rewards are.
    main(command(tmp_path, **options, learning_rate=0.5, warmup_steps=0, weight_decay=2))
    assert_same_weights(tmp_path, run / "warmup")
    assert read(tmp_path / "scorecard.json")["judge"]["stage"].startswith("This is the warm-up")
    assert "This is the warm-up" in (tmp_path / "README.md").read_text()


@pytest.mark.cpu
def test_a_run_stopped_in_its_warm_up_goes_on_through_both_stages(command, tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    main(command(whole, max_steps=2, save_steps=1, max_scored_episodes=1))
    assert read_yaml(whole / "recipe.yaml")["sft_steps"] == 2
    shutil.copytree(whole / "warmup/checkpoint-1", cut / "warmup/checkpoint-1")
    shutil.copy(whole / "recipe.yaml", cut)
    main(["--output_dir", str(cut), "--resume_from_checkpoint", "latest"])
    for last in ("warmup/checkpoint-2", "checkpoint-2"):
        assert_same_weights(whole / last, cut / last, 1e-6)


def test_extending_grpo_leaves_the_warm_up_alone_and_other_questions_are_refused(run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    resume = ["--output_dir", str(tmp_path / "run"), "--resume_from_checkpoint", "latest"]
    with pytest.raises(UserError, match="wordings_per_episode 2, not 4"):
        main([*resume, "--wordings_per_episode", "4"])
    main([*resume, "--max_steps", "3"])
    assert read_yaml(tmp_path / "run/checkpoint-3/recipe.yaml")["sft_steps"] == 120


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"per_device_train_batch_size": 6},
            "--per_device_train_batch_size 8 or 16 or 24, or --gradient_accumulation_steps 4",
        ),
        ({"num_generations": 2}, "num_generations of 3 or more"),
        ({"scale_rewards": "group"}, "scale_rewards none"),
        ({"lora_rank": 0}, "nothing to train"),
        ({"glance": True}, "--glance can no longer be trained with.*connector_frames"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_training(
    command, tmp_path, changes, message
):
    with pytest.raises(UserError, match=message):
        main(command(tmp_path / "run", **changes))
    assert not [*tmp_path.glob("run/*")]


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl"])
def test_the_papers_recipe_runs_and_with_no_wordings_says_how_to_make_them(
    command, backbones, family, tmp_path, caplog
):
    data = write_graded_blocks(tmp_path / "data", count=12)
    (data / "wordings.csv").unlink()
    options = {"config": "paper", "model": backbones[family], "data": data, "max_steps": 1}
    with caplog.at_level(logging.INFO, "densejudge"):
        main(command(tmp_path / "run", **options, max_completion_length=8, use_wordings=True))
    assert "Each task has one wording" in caplog.text
    assert "give other wordings as --wordings" in caplog.text
    assert load_judge(tmp_path / "run").card.settings["inputs"] == "paper"


def test_over_several_wordings_a_grade_is_the_mean_with_reasoning_that_fits_it(run):
    judge, (episode, _) = load_judge(run), next(new_episodes())
    passed, failed = (judge.grade(episode, text) for text in (LEFT, RIGHT))
    assert (passed.success, failed.success) == (True, False)
    grade = judge.grade(episode, [RIGHT, LEFT, LEFT])
    assert grade.p_success == pytest.approx((2 * passed.p_success + failed.p_success) / 3, abs=1e-4)
    assert grade.score == pytest.approx((2 * passed.score + failed.score) / 3)
    assert (grade.success, grade.reasoning) == (True, passed.reasoning)


def test_the_scorecard_and_the_model_card_name_the_shortcuts(run):
    shortcuts = read(run / "scorecard.json")["judge"]["shortcuts"]
    assert "the language model is cut to its first 2 layers" in shortcuts
    assert all(shortcut in (run / "README.md").read_text() for shortcut in shortcuts)


@pytest.mark.slow
def test_without_a_connector_only_the_backbone_trains_and_it_reads_the_joints_as_text(
    command, tmp_path
):
    main(command(tmp_path, stages="warmup", connector_frames=0, max_scored_episodes=1))
    assert all(name.startswith("backbone.") for name in load_file(tmp_path / "model.safetensors"))
    judge, (episode, _) = load_judge(tmp_path), next(new_episodes())
    calm = replace(episode, joints=episode.joints / 25)
    prompts = judge.model.prompts([(judge.summarise(e, 11), LEFT) for e in (episode, calm)])
    assert not any(torch.is_tensor(piece) for piece in prompts[0].context)
    shakes = [
        float(re.search(r"acceleration variance (\S+),", piece)[1])
        for prompt in prompts
        for piece in prompt.context
        if isinstance(piece, str) and "motion" in piece
    ]
    assert shakes[0] > 0.5 > -0.5 > shakes[1]


@pytest.mark.parametrize("glance", [True, False])
def test_a_stored_judge_with_a_retired_part_is_not_trained_further(command, tmp_path, glance):
    parent = shutil.copytree(ROOT / "tests/format_2/autoeval_p", tmp_path / "parent")
    card = read(parent / "judge.json")
    card["settings"] |= {"glance": glance, "model": str(ROOT / "tests/format_1/tiny/smolvlm")}
    (parent / "judge.json").write_text(json.dumps(card))
    shape = dict.fromkeys([*card["settings"], "connector_frames"])
    with pytest.raises(UserError, match=f"has a {'glance' if glance else 'motion token'}, which"):
        main(command(tmp_path / "run", **shape, init_from=parent))


@pytest.mark.cpu
@pytest.mark.slow
@pytest.mark.usefixtures("in_float32")
def test_a_stored_glance_reaches_the_answer_alike_on_both_paths(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/format_1")  # where its backbone is a folder
    packed, episodes = load_judge("autoeval_p"), [episode for episode, _ in new_episodes()][:2]
    plain = Reasoner(packed.card, replace(packed.model.backbone.runtime, packing=False))
    load_weights(ROOT / "tests/format_1/autoeval_p", plain.model)

    def chances(judge):
        return np.array([grade.p_success for grade in judge.grade_many(episodes)], float)

    with_glance = chances(packed)
    assert chances(plain) == pytest.approx(with_glance, abs=1e-4)
    packed.model.glance = None
    assert chances(packed) != pytest.approx(with_glance, abs=1e-3)


def test_the_connector_alone_gives_success_and_nothing_else(run):
    episodes, labels = zip(*new_episodes(), strict=True)
    grades = load_judge(run).parts()["connector"].grade_many(episodes)
    assert [grade.reaches_threshold for grade in grades] == [truth["success"] for truth in labels]
    assert {(grade.score, grade.source, grade.reasoning) for grade in grades} == {(None,) * 3}
    assert read(run / "scorecard.json")["eval_actions"]["parts"]["connector"]
