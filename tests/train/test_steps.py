"""How long a stage trains, and that a long stage outside the Trainer goes on where it stopped."""

import logging

import pytest
from transformers import TrainingArguments

from densejudge.train import autoeval_p, prm
from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.progress import memory
from densejudge.train.reasoning.side_losses import SideHeads
from densejudge.train.runs import fitting
from densejudge.train.runs.evaluator import Evaluator
from densejudge.train.runs.recipe import parse_recipe
from densejudge.train.runs.steps import StepPlan, has_stalled
from tests.support.runs import assert_same_weights


def parse(*words):
    return parse_recipe(GraderRecipe, "autoeval_s", None, list(map(str, words)))


def steps_saved(folder):
    return sorted(int(path.name.partition("-")[2]) for path in folder.glob("checkpoint-*"))


def test_steps_follow_the_episodes_up_to_max_steps():
    sizes = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 4}
    arguments = TrainingArguments(max_steps=2000, save_steps=0.125, use_cpu=True, **sizes)
    few, many = (StepPlan.of(arguments, count, 100, processes=8) for count in (57, 45_000))
    assert (few.steps, few.validations(arguments), many.steps) == (200, 8, 2000)
    assert few.describe() == (
        "200 steps of up to 32 episodes (batch 1 × accumulation 4 × 8 processes), which is 100 "
        "epochs over 57 episodes. max_epochs lowered that from 2,000 steps."
    )
    assert StepPlan.of(arguments, 57, 40, answers_per_episode=16, processes=8).steps == 1140


def test_steps_that_are_given_as_a_flag_are_obeyed():
    assert parse("--config", "qwen3_vl_4b").settings.max_epochs
    assert parse("--config", "qwen3_vl_4b", "--max_steps", 9000).settings.max_epochs is None


@pytest.mark.parametrize(
    ("errors", "stalled"),
    [
        ([3, 3], False),
        ([3, 3, 4], True),
        ([3, 4, 2], False),
        ([3, 1, 2], False),
        ([3, 1, 2, 1], True),
    ],
)
def test_validation_has_stalled_when_none_of_the_last_beats_the_best_before(errors, stalled):
    rows = [row for error in errors for row in ({"loss": 0}, {"eval_error": error})]
    assert has_stalled(rows, 2) == stalled
    assert not has_stalled(rows, None)


def test_a_run_says_its_epochs_and_stops_when_validation_stalls(
    flags, tmp_path, monkeypatch, caplog
):
    validate = Evaluator.validate

    def best_at_step_2(evaluator, step):
        metrics = validate(evaluator, step)
        evaluator.judge.card.training.validation_error = error = 1 + abs(step - 2)
        return metrics | {"error": error}

    monkeypatch.setattr(Evaluator, "validate", best_at_step_2)
    options = {"max_steps": 100, "max_epochs": 4, "per_device_train_batch_size": 100}
    options |= {
        "save_steps": 1,
        "max_scored_episodes": 1,
        "scored_frames": 2,
        "frames_per_example": 2,
    }
    with caplog.at_level(logging.INFO, "densejudge"):
        prm.main(flags(tmp_path, early_stopping_patience=1, **options))
    assert "Training for 4 steps of up to 100 episodes" in caplog.text
    assert "Stopping at step 3 of 4" in caplog.text
    assert_same_weights(tmp_path, tmp_path / "checkpoint-2")

    resume = ["--output_dir", str(tmp_path), "--resume_from_checkpoint", "latest"]
    prm.main(resume)  # as a job that is requeued would
    assert steps_saved(tmp_path) == [1, 2, 3]
    prm.main([*resume, "--early_stopping_patience", "none"])
    assert steps_saved(tmp_path) == [1, 2, 3, 4]


@pytest.mark.parametrize("recipe", ["paper_eg", "paper_rg"])
@pytest.mark.parametrize(("gpus", "each"), [(1, 4), (2, 2), (4, 1), (3, 1), (8, 1)])
def test_the_papers_recipes_keep_their_batch_or_say_that_they_cannot(
    monkeypatch, caplog, recipe, gpus, each
):
    monkeypatch.setattr("densejudge.train.runs.recipe.process_count", lambda: gpus)
    trainer = parse("--config", recipe).trainer
    assert (trainer["per_device_train_batch_size"], trainer["gradient_accumulation_steps"]) == (
        each,
        1,
    )
    assert (f"A step has {gpus} instead" in caplog.text) == (gpus * each != 4)


def test_a_global_batch_accumulates_what_one_device_cannot_take():
    flags = ["--global_batch_size", 30, "--per_device_train_batch_size", 4]
    trainer = parse("--config", "paper_eg", *flags).trainer
    assert (trainer["per_device_train_batch_size"], trainer["gradient_accumulation_steps"]) == (
        3,
        10,
    )
    assert parse("--config", "paper_eg", *flags[2:]).settings.global_batch_size is None


@pytest.mark.cpu
@pytest.mark.parametrize("stage", ["connector", "memory"])
def test_a_fit_that_is_stopped_goes_on_to_the_same_weights(
    flags, lit_flags, tmp_path, monkeypatch, stage
):
    monkeypatch.setattr(fitting, "SECONDS_BETWEEN_SAVES", 0)
    if stage == "connector":
        main, owner, loss, steps = autoeval_p.main, SideHeads, "forward", 10
        options = {"stages": "warmup", "key_frames": 1, "connector_frames": 2}
        options |= {"max_completion_length": 60, "max_train_images": "none"}
    else:
        main, owner, loss, steps = prm.main, memory, "_loss", 6
        options = {"memory": True, "memory_steps": steps, "memory_frames": 20}
        options |= {"max_scored_episodes": 1, "scored_frames": 2}
    words = lit_flags if stage == "connector" else flags
    main(words(tmp_path / "whole", **options))

    taken, compute = [], getattr(owner, loss)

    def stopping_once(*args):
        taken.append(1)
        if len(taken) == 4:
            raise KeyboardInterrupt
        return compute(*args)

    monkeypatch.setattr(owner, loss, stopping_once)
    again = words(tmp_path / "cut", resume_from_checkpoint="latest", **options)
    with pytest.raises(KeyboardInterrupt):
        main(again)
    monkeypatch.delattr(memory, "_histories")  # they were saved too
    main(again)
    assert len(taken) == steps + 1
    last = "checkpoint-2" if stage == "connector" else "with_memory"
    assert_same_weights(tmp_path / "whole" / last, tmp_path / "cut" / last)
    assert not [*tmp_path.rglob("unfinished*")]


def test_work_that_was_saved_under_other_settings_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "SECONDS_BETWEEN_SAVES", 0)
    fitting.SavedWork(tmp_path / "work.pt", "one").save_if_due(lambda: [1], "Half is done")
    assert [fitting.SavedWork(tmp_path / "work.pt", key).load() for key in ("one", "other")] == [
        [1],
        None,
    ]
