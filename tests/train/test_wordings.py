"""A run's rewordings and near misses, and its routing, with scripted text models."""

import json
import logging

import numpy as np
import pytest

from densejudge import load_judge, read_episodes
from densejudge.data_prep.paraphrasing import checkers, rounds
from densejudge.data_prep.paraphrasing.types import TYPES
from densejudge.data_prep.tables.wordings import read_wordings, text_hash
from densejudge.eval import checkpoint
from densejudge.train import export, prm
from densejudge.train.runs.anonymous import anonymous_card
from tests.support.datasets import LEFT, RIGHT
from tests.support.text_models import Embedding, Inference, script_routing

SIDES = {LEFT: "left", RIGHT: "right"}
WRITTEN = {
    "lexical": ["slide the block to the {}", "shove the block to the {}", "move the cup to the {}"],
    "object": ["move the apple to the {}", "move the pear to the {}", "nudge the block to the {}"],
}


class Writer:
    """The last item of each of its lists is wrong."""

    calls = 0

    def __init__(self, *_):
        Writer.calls += 1

    def generate(self, requests):
        return [[t.format(SIDES[r.instruction]) for t in WRITTEN.get(r.type, [])] for r in requests]


def script_text_models(patch):
    patch.setattr(rounds, "WordingGenerator", Writer)
    patch.setattr(rounds, "Embedder", Embedding)
    patch.setattr(checkers, "Entailment", Inference)
    script_routing(patch)


@pytest.fixture
def text_models(monkeypatch):
    script_text_models(monkeypatch)
    Writer.calls = 0


@pytest.fixture(scope="module")
def run(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written") / "run"
    with pytest.MonkeyPatch.context() as patch:
        script_text_models(patch)
        prm.main(flags(folder, route_instructions=True, few_shot_baseline=False))
    return folder


@pytest.fixture
def episode(blocks):
    return read_episodes(blocks)[0]


def test_a_run_writes_what_its_data_lacks_and_keeps_only_what_the_checkers_pass(run):
    written = read_wordings(run / "wordings.csv")
    assert {(w.text, w.same_task) for w in written if w.instruction == LEFT} == {
        ("slide the block to the left", True),
        ("shove the block to the left", True),
        ("move the apple to the left", False),
        ("move the pear to the left", False),
    }
    training = load_judge(run).card.training
    hashes = {*training.wordings, *training.near_misses}
    assert [text_hash(w.text) in hashes for w in written] == [w.use == "train" for w in written]
    assert (run / "wordings.csv").read_text(encoding="utf-8").count("model-written") == 8


def test_the_scorecard_tests_the_written_wordings_with_routing_and_without(
    run, text_models, tmp_path, capsys
):
    section = json.loads((run / "scorecard.json").read_text())["paraphrase"]
    assert section["verdicts_kept"]["all"]["value"] == 1
    assert "scr" in section["without_routing"]
    checkpoint.main([str(run), "--sections", "paraphrase", "--output_dir", str(tmp_path)])
    assert "of its verdicts stay the same" in " ".join(capsys.readouterr().out.split())


def test_a_resumed_run_reads_the_table_and_writes_nothing(flags, text_models, tmp_path):
    prm.main(flags(tmp_path, few_shot_baseline=False))
    table = tmp_path / "wordings.csv"
    corrected = table.read_text(encoding="utf-8").replace("slide", "glide").replace("shove", "bump")
    table.write_text(corrected, encoding="utf-8")
    prm.main(flags(tmp_path, few_shot_baseline=False, max_steps=3, resume_from_checkpoint="latest"))
    assert (Writer.calls, table.read_text(encoding="utf-8")) == (1, corrected)


def test_only_the_missing_types_are_asked_for(flags, text_models, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(Writer, "generate", lambda _, r: [asked.append(one) or [] for one in r])
    (tmp_path / "own.csv").write_text(f"instruction,wording\n{LEFT},leftwards\n")
    prm.main(flags(tmp_path / "run", wordings=tmp_path / "own.csv", few_shot_baseline=False))
    near_misses = [name for name, type in TYPES.items() if not type.same_task]
    assert [r.type for r in asked if r.instruction == LEFT] == near_misses
    assert [r.type for r in asked if r.instruction == RIGHT] == list(TYPES)


@pytest.mark.parametrize("routes", [True, False])
def test_with_no_writer_it_says_so_and_gives_verdicts_only_under_its_instructions(
    flags, episode, tmp_path, caplog, routes
):
    with caplog.at_level(logging.INFO):
        prm.main(flags(tmp_path, route_instructions=routes, few_shot_baseline=False))
    assert "goes on without written wordings" in caplog.text
    assert not (tmp_path / "wordings.csv").exists()
    judge = load_judge(tmp_path)
    assert judge.grade(episode, LEFT.upper()).familiar
    assert not judge.grade(episode, "move the apple to the left").familiar
    assert judge.grade(episode, "move the apple to the left").success is None


def test_a_new_rewording_gets_its_instructions_answers(run, text_models, episode):
    judge, text = load_judge(run), "Push the block to the left."
    assert judge.grade(episode, text) == judge.grade(episode)
    assert np.array_equal(judge.progress(episode, instruction=text), judge.progress(episode))
    alone = judge.without_routing()
    assert not np.array_equal(alone.progress(episode, instruction=text), alone.progress(episode))


@pytest.mark.parametrize(
    "text",
    [
        "move the plum to the left",
        "do not move the block to the left",
        "move the red block to the left",
        "move the block to the left and move the plum",
    ],
)
def test_a_text_that_means_no_task_gets_no_verdict(run, text_models, episode, text):
    grade = load_judge(run).grade(episode, text)
    assert (grade.success, grade.familiar) == (None, False)
    assert "means none that it was trained on" in " ".join(grade.notes)


def test_an_export_holds_no_instruction_and_says_what_that_costs(run, tmp_path, capsys):
    assert LEFT in (run / "judge.json").read_text()
    export.main([str(run), "--output_dir", str(tmp_path), "--base_model", "lab/tiny"])
    assert not any(
        b"block" in file.read_bytes().replace(b"_blocks", b"") for file in tmp_path.iterdir()
    )
    assert "not exactly one that it was trained on" in " ".join(capsys.readouterr().out.split())
    assert not anonymous_card(load_judge(run).card).settings["route_instructions"]
