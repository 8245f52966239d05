import shutil
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from densejudge import UserError
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language.embedding import Embedder
from densejudge.data_prep.paraphrase import main
from densejudge.data_prep.paraphrasing import checkers
from densejudge.data_prep.paraphrasing.generator import Request, WordingGenerator, parse_list_items
from densejudge.data_prep.paraphrasing.selection import SHARED, WordingFilter, with_splits
from densejudge.data_prep.tables.rows import read_rows
from densejudge.data_prep.tables.wordings import read_wordings
from tests.support.datasets import numbered_frames, write_lerobot
from tests.support.episodes import make_episode
from tests.support.text_models import Inference

OPEN, CLOSE = "Open the drawer.", "Close the drawer."
CPU = torch.device("cpu")


def tasks_of(*instructions):
    return checkers.TaskIndex(make_episode(task=text) for text in instructions)


def both_ways(one, other, rng=1.0):
    return {(one, other): rng, (other, one): rng}


@pytest.fixture(scope="module")
def command(tmp_path_factory, chat_model, embedding_model, entailment_model):
    episodes = [{"frames": numbered_frames(3), "task": task} for task in (OPEN, CLOSE)]
    data = write_lerobot(tmp_path_factory.mktemp("data") / "drawer", episodes)
    meanings = {"Pull the drawer open.": OPEN, "=Slide it open.": OPEN, "Shut the drawer.": CLOSE}
    chances = {}
    for text, meaning in meanings.items():
        for instruction in (OPEN, CLOSE):
            chances |= both_ways(instruction, text, float(instruction == meaning))
    flags = ["--model", chat_model, "--embedding_model", embedding_model, "--rounds", 1]
    flags += ["--entailment_models", entailment_model(chances), "--temperature", 0.05]
    flags += ["--near_misses", False]
    return lambda output, *more: main(list(map(str, [data, "--output", output, *flags, *more])))


@pytest.mark.slow
def test_the_command_writes_a_table_that_training_reads(command, tmp_path, capsys):
    command(tmp_path / "wordings.csv")

    wordings = read_wordings(tmp_path / "wordings.csv")
    assert {(w.instruction, w.text, w.type) for w in wordings} == {
        (OPEN, "Pull the drawer open.", "lexical"),
        (OPEN, "=Slide it open.", "lexical"),
        (CLOSE, "Shut the drawer.", "lexical"),
    }
    assert sorted(w.use for w in wordings if w.instruction == OPEN) == ["test", "train"]
    saved = (tmp_path / "wordings.csv").read_text(encoding="utf-8")
    assert ",'=Slide" in saved
    assert saved.count("model-written") == 3

    rejected = read_rows(tmp_path / "wordings.rejected.csv", "rejected")
    assert {(r.text("instruction"), r.text("rejected"), r.text("checker")) for r in rejected} == {
        (OPEN, CLOSE, "other task"),
        (OPEN, "Shut the drawer.", "details"),
        (CLOSE, "Pull the drawer open.", "details"),
        (CLOSE, "=Slide it open.", "details"),
    }
    with pytest.raises(UserError, match="no row names a column 'wording'"):
        read_wordings(tmp_path / "wordings.rejected.csv")
    shown = capsys.readouterr().out
    assert "Of 24 candidates, 17 were repeats, 0 were not needed, 4 were rejected and 3" in shown
    assert "details: 3 rejected" in shown


def test_an_existing_file_is_left_as_it_is(command, tmp_path):
    (tmp_path / "wordings.csv").write_text("mine")
    with pytest.raises(UserError, match="it exists"):
        command(tmp_path / "wordings.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_rejections_of_an_earlier_try_are_kept_and_do_not_block_the_next(command, tmp_path):
    (tmp_path / "wordings.rejected.csv").write_text("mine")
    command(tmp_path / "wordings.csv")
    assert (tmp_path / "wordings.rejected.csv").read_text() == "mine"
    assert read_rows(tmp_path / "wordings.rejected.2.csv", "rejected")


@pytest.mark.slow
def test_every_entailment_model_must_accept(command, entailment_model, tmp_path):
    sceptic = entailment_model(both_ways(OPEN, CLOSE, 0.0))
    with pytest.raises(UserError, match="no wording passed"):
        command(tmp_path / "wordings.csv", "--entailment_models", sceptic)
    assert not (tmp_path / "wordings.csv").exists()
    assert sceptic in (tmp_path / "wordings.rejected.csv").read_text(encoding="utf-8")


@pytest.mark.slow
def test_entailment_must_hold_both_ways_and_best_for_the_wordings_own_task(entailment_model):
    more, less, either, is_same_task = (
        "Open it wide.",
        "Touch it.",
        "Move the drawer.",
        "Slide it out.",
    )
    chances = {(OPEN, more): 0.0, (more, OPEN): 1.0, (OPEN, less): 1.0, (less, OPEN): 0.0}
    chances |= both_ways(OPEN, either, 0.6) | both_ways(CLOSE, either)
    chances |= both_ways(OPEN, is_same_task) | both_ways(CLOSE, is_same_task, 0.0)
    model = entailment_model(chances, steps=120)
    checker = checkers.EntailmentChecker(model, CPU, 0.5, tasks_of(OPEN, CLOSE))
    assert checker.rejection_reason(Wording(OPEN, more)).startswith("it does not follow")
    assert checker.rejection_reason(Wording(OPEN, less)).startswith(
        "the instruction does not follow"
    )
    assert checker.rejection_reason(Wording(OPEN, either)) == f"it fits {CLOSE!r} as well"
    assert checker.rejection_reason(Wording(OPEN, is_same_task)) is None


def test_a_wording_far_from_its_instruction_is_rejected(embedding_model):
    checker = checkers.SimilarityChecker(Embedder(embedding_model, "cpu"), threshold=0.95)
    assert checker.rejection_reason(Wording(OPEN, "Open the drawer!")) is None
    assert "far" in checker.rejection_reason(Wording(OPEN, "你好"))


def test_a_wording_may_not_be_another_tasks_instruction_or_wording():
    checker = checkers.OtherTaskChecker(tasks_of(OPEN, CLOSE), [Wording(CLOSE, "Push it in.")])
    assert CLOSE in checker.rejection_reason(Wording(OPEN, "close the  drawer"))
    assert CLOSE in checker.rejection_reason(Wording(OPEN, "Push it in!"))
    assert checker.rejection_reason(Wording(CLOSE, "Push it in!")) is None


def test_a_wording_that_passes_for_two_tasks_is_kept_for_neither():
    selection = WordingFilter(tasks_of(OPEN, CLOSE, "Wipe it."), [], count=1)
    for instruction in selection.tasks.instructions:
        selection.add(Wording(instruction, "Handle the drawer.", "goal"))
    assert selection.kept == []
    assert [rejection.checker for rejection in selection.rejected] == [SHARED] * 3
    assert selection.unfilled([Request(OPEN, "goal")]) == [(OPEN, "goal")]


def test_two_instructions_of_one_task_share_no_wording():
    episodes = [replace(make_episode(task=text), task="drawer") for text in (OPEN, "Pull it.")]
    selection = WordingFilter(checkers.TaskIndex(episodes), [], count=1)
    for instruction, text in [
        (OPEN, "Pull it"),
        (OPEN, "Tug it"),
        ("Pull it.", "Tug it!"),
        (OPEN, "Yank"),
    ]:
        selection.add(Wording(instruction, text, "lexical"))
    assert [wording.text for wording in selection.kept] == ["Tug it"]
    assert (selection.repeats, selection.surplus, selection.rejected) == (2, 1, [])


@pytest.mark.parametrize(
    ("count", "share", "reserved"), [(6, 1 / 3, 2), (2, 0.1, 1), (1, 0.9, 0), (6, 0, 0)]
)
def test_each_type_has_its_share_reserved(count, share, reserved):
    wordings = [Wording(OPEN, f"{t} {n}", t) for t in ("goal", "lexical") for n in range(count)]
    tested = [w.type for w in with_splits(wordings, share, [], seed=0) if w.use == "test"]
    assert tested == ["lexical"] * reserved + ["goal"] * reserved


def test_a_wording_that_came_with_the_data_keeps_its_split():
    wordings = [Wording(OPEN, f"way {n}", "goal") for n in range(4)]
    known = [*wordings[:2], replace(wordings[2], use="test")]
    for seed in range(5):
        tested = {w.text for w in with_splits(wordings, 0.5, known, seed) if w.use == "test"}
        assert tested == {"way 2", "way 3"}


def test_only_whole_list_items_are_taken_from_a_reply():
    reply = 'Sure, here they are:\n\n1. "Open it."\n2) **Pull it.**\n- 拉开\n3. Put the red'
    assert parse_list_items(reply, finished=False) == ["Open it.", "Pull it.", "拉开"]
    assert parse_list_items(reply, finished=True)[-1] == "Put the red"


def test_a_model_that_cannot_do_its_job_is_refused(embedding_model, entailment_model):
    sentiment = entailment_model(both_ways(OPEN, CLOSE), labels=("sad", "glad"), steps=0)
    with pytest.raises(UserError, match="none is entailment"):
        checkers.EntailmentChecker(sentiment, CPU, 0.5, tasks_of(OPEN))
    with pytest.raises(UserError, match="has no weight classifier"):
        checkers.EntailmentChecker(str(embedding_model), CPU, 0.5, tasks_of(OPEN))


def test_a_writer_needs_a_chat_template_and_weights_that_are_not_pickled(chat_model, tmp_path):
    folder = shutil.copytree(chat_model, tmp_path / "writer")
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(UserError, match="no chat template"):
        WordingGenerator(str(folder), CPU, 1.0)
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="Download it again"):
        WordingGenerator(str(folder), CPU, 1.0)
    (folder / "model.safetensors").unlink()
    weights = AutoModelForCausalLM.from_pretrained(chat_model).state_dict()
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="pickled weights are not loaded"):
        WordingGenerator(str(folder), CPU, 1.0)


def test_a_near_miss_is_rejected_if_it_may_mean_the_same(monkeypatch):
    monkeypatch.setattr(checkers, "Entailment", Inference)
    tasks = tasks_of(OPEN, CLOSE)
    entailment = checkers.EntailmentChecker("", CPU, 0.5, tasks)
    other_task = checkers.OtherTaskChecker(tasks, [Wording(OPEN, "Tug it.")])
    texts = ["Open the drawer wide.", "Tug it.", "Never open the drawer.", "Open the jar.", CLOSE]
    near_misses = [Wording(OPEN, text, same_task=False) for text in texts]
    rejected = [
        w.text
        for w in near_misses
        if entailment.rejection_reason(w) or other_task.rejection_reason(w)
    ]
    assert rejected == texts[:2]


@pytest.mark.slow
def test_a_backbone_can_be_the_writer(backbone):
    writer = WordingGenerator(str(backbone), CPU, 1.0)
    prompts = []
    generate = writer.model.generate
    writer.model.generate = lambda **given: prompts.append(given["input_ids"]) or generate(**given)
    assert len(writer.generate([Request(OPEN, "reverse"), Request(CLOSE, "goal")])) == 2
    assert OPEN in writer.tokenizer.decode(prompts[0][0])
