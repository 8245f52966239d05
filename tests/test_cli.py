import re
import subprocess
import sys
from dataclasses import fields

import pytest
from transformers import TrainingArguments

from densejudge import cli
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.runs.flags import check_flags, parse_flags

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")


@pytest.fixture(autouse=True)
def empty_command_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["densejudge"])


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_is_reached_by_its_name(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main([*command.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: densejudge {command}")


def test_an_unknown_command_lists_the_real_ones(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["train", "rpm"])
    assert "train prm" in capsys.readouterr().err


def test_a_trainers_help_leads_with_the_launch_and_then_with_its_own_judge(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["train", "autoeval_p", "--help"])
    text = capsys.readouterr().out
    flags = ["--data V", "--max_steps V", "--num_generations V", "--model V", "--columns V"]
    assert sorted(flags, key=text.index) == flags


def test_the_list_of_commands_waits_for_no_large_library():
    code = "import sys, densejudge.cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "densejudge" in loaded.split()
    assert not {"torch", "numpy", "pydantic", "av"} & {*loaded.split()}


@pytest.mark.slow
def test_help_does_not_wait_for_torch():
    code = """
import sys, densejudge.cli as cli
for command in cli.COMMANDS:
    try:
        cli.main([*command.split(), "--help"])
    except SystemExit as end:
        print("ended:", command, end.code, "torch" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    ends = [line for line in output.splitlines() if line.startswith("ended:")]
    assert ends == [f"ended: {command} 0 False" for command in cli.COMMANDS]


def test_the_early_check_lets_every_argument_of_the_trainer_through(monkeypatch):
    keys = [field.name for field in fields(TrainingArguments) if field.init]
    monkeypatch.setattr(sys, "argv", ["prm", *(f"--{key}=1" for key in keys)])
    check_flags(PrmRecipe, "prm", None)
    assert parse_flags(PrmRecipe, "prm", None, None, dict.fromkeys(keys, str)).keys() >= {*keys}


@pytest.mark.parametrize(
    "command", [c for c in cli.COMMANDS if not re.search("check$|simulate|rank|download|export", c)]
)
def test_every_command_that_runs_a_model_takes_threads(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main([*command.split(), "--help"])
    assert "--threads" in capsys.readouterr().out


def test_any_command_suggests_the_flag_that_was_meant(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["eval", "score", "attempt.mp4", "--clipp"])
    assert capsys.readouterr().err.endswith("--clipp. Did you mean --clip?\n")
