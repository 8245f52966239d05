"""Judges that each format stored, and what they answered then. Never write those files again."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest

from densejudge import Episode, load_judge
from densejudge.eval.scorecard.render import model_card
from densejudge.models.checkpoint import FORMAT_VERSION, read_card, write_card
from densejudge.train import download
from tests.support.datasets import graded_blocks

pytestmark = pytest.mark.cpu  # the stored answers are from float32

TESTS = Path(__file__).parent
KINDS = ["prm", "autoeval_s", "autoeval_p"]


@pytest.fixture(params=["format_1", "format_2"])
def folder(request, monkeypatch, in_float32):
    monkeypatch.chdir(TESTS / "format_1")  # where `tiny/smolvlm` is a folder
    return TESTS / request.param


def answers(judge):
    for frames, task, joints, _ in graded_blocks(3, seed=7):
        episode = Episode.from_arrays(frames, task, joints=joints, fps=10)
        given = judge.grade(episode)
        # Verdicts were never withheld then, so the stored ones are the threshold's.
        grade = asdict(given) | {"success": given.reaches_threshold}
        del grade["notes"]
        yield grade | dict(zip("abc", judge.progress(episode, [2, 6, 11]).tolist(), strict=True))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_stored_judge_gives_the_answers_that_it_gave(folder, kind):
    stored = json.loads((folder / "answers.json").read_text())[kind]
    judge = load_judge(folder / kind)
    for now, then in zip(answers(judge), stored, strict=True):
        assert now.pop("familiar") is None  # these judges have no record of their scenes
        assert now.pop("cause") is now.pop("withheld") is None
        assert now.pop("success_threshold") in (None, judge.success_threshold)
        assert now == pytest.approx(then, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("kind", KINDS)
def test_its_recipe_and_scorecard_still_open(folder, kind, capsys):
    offline = ["--wording_model", "none"]
    if kind == "prm":
        offline += ["--few_shot_baseline", "false"]
    download.main([kind, "--config", str(folder / kind / "recipe.yaml"), *offline])
    assert "All is here" in capsys.readouterr().out
    scorecard = json.loads((folder / kind / "scorecard.json").read_text())
    assert f"{scorecard['eval_actions']['rl2']['value']:.3f}" in model_card(scorecard)


@pytest.mark.parametrize("folder", ["format_2"], indirect=True)
@pytest.mark.parametrize("name", ["prm_with_memory", "autoeval_p_with_connector"])
@pytest.mark.slow
def test_the_parts_that_format_2_added_give_the_answers_that_they_gave(folder, name, monkeypatch):
    """The PRM also has a comparison with the start image, and a trained tower."""
    monkeypatch.chdir(folder)
    stored = json.loads((folder / "answers.json").read_text())[name]
    for now, then in zip(answers(load_judge(name)), stored, strict=True):
        assert {key: now[key] for key in then} == pytest.approx(then, abs=1e-3)


@pytest.mark.parametrize(
    ("checkpoint", "kind", "success_source"),
    [
        ("format_1/prm", "prm", None),
        ("format_2/prm_with_memory", "prm", "lower"),
        ("releases/general_2", "few_shot", None),
    ],
)
def test_an_earlier_card_is_read_as_one_of_todays_format(
    tmp_path, checkpoint, kind, success_source
):
    card = read_card(TESTS / checkpoint)
    assert (card.format_version, card.kind) == (FORMAT_VERSION, kind)
    assert card.calibration.success_source == success_source
    assert "comparison_only" not in card.settings
    assert ("model" in card.settings) == (kind == "prm")
    write_card(tmp_path, card)
    assert read_card(tmp_path) == card


@pytest.mark.parametrize("folder", ["format_2"], indirect=True)
@pytest.mark.parametrize("kind", [*KINDS, "few_shot"])
def test_format_3_gives_the_answers_and_withholds_the_verdicts_that_it_did(
    folder, kind, monkeypatch
):
    """Its graders have no side network, so they also hold the text of the kinematics."""
    monkeypatch.chdir(folder)
    stored = json.loads((TESTS / "format_3/answers.json").read_text())[kind]
    for now, then in zip(answers(load_judge(TESTS / "format_3" / kind)), stored, strict=True):
        assert {key: now[key] for key in then} == pytest.approx(then, abs=1e-3, nan_ok=True)
