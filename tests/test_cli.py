import subprocess
import sys

import pytest

from densejudge import cli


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
