from math import isnan

import pytest

from densejudge import UserError
from densejudge.folders import read_yaml
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.train.autoeval_p import main
from densejudge.train.grading.examples import Targets
from densejudge.train.reasoning.extra_rewards import load_extra_rewards
from densejudge.train.reasoning.questions import Question
from tests.support.reasoners import grpo
from tests.support.runs import history

REWARDS = """
def right(answer, labels):
    assert (labels.reasoning, labels.score) == ("So", None)
    return 3 * (answer.success == labels.success)

def silent(answer, labels):
    return None

def wordy(answer, labels):
    return "good"

def failing(answer, labels):
    return 1 / 0

def lonely(answer):
    return 1

def score(answer, labels):
    return 1
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(REWARDS)
    (tmp_path / "broken.py").write_text("def right(")
    return tmp_path / "mine.py"


def test_a_users_function_is_added_to_the_reward_and_logged(lit_flags, biased, file, tmp_path):
    others = {f"{name}_weight": 0 for name in ("success", "format", "consistency", "paraphrase")}
    options = others | {"max_steps": 1, "logging_steps": 1, "temperature": 0.5}
    words = grpo(lit_flags, run := tmp_path / "run", biased, **options)
    main([*words, "--extra_rewards", "mine.py:right", "mine.py:silent"])
    [right], [success], [total] = (
        history(run, key) for key in ("rewards/right", "rewards/success", "reward")
    )
    assert history(run, "rewards/format") == [1]
    assert 0 < success < 1
    assert right == total == pytest.approx(3 * success)
    assert read_yaml(run / "recipe.yaml")["extra_rewards"] == [f"{file}:right", f"{file}:silent"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["mine.py"], "Write it as FILE.py:FUNCTION"),
        (["mine:right"], "Write it as FILE.py:FUNCTION"),
        (["absent.py:right"], "absent.py: there is no such file"),
        (["broken.py:right"], "broken.py: running it raised SyntaxError"),
        (["mine.py:rihgt"], "it has no function rihgt. Its functions: right, silent"),
        (["mine.py:lonely"], r"write it as `def lonely\(answer, labels\)`"),
        (["mine.py:score"], "another reward is already called score"),
        (["mine.py:right", "mine.py:right"], "another reward is already called right"),
    ],
)
def test_a_reward_that_cannot_be_called_is_refused(file, given, message):
    with pytest.raises(UserError, match=message):
        load_extra_rewards(given)


@pytest.mark.parametrize(
    ("name", "message"),
    [("wordy", "it returned 'good' on episode 7"), ("failing", "ZeroDivisionError.* on episode 7")],
)
def test_a_reward_that_fails_names_itself_and_the_episode(file, name, message):
    [reward], question = load_extra_rewards([f"mine.py:{name}"]), Question("7", None, "", Targets())
    assert isnan(reward(Broken("no end", ""), question))
    with pytest.raises(UserError, match=f"mine.py:{name}: .*{message}"):
        reward(Answer("So"), question)
