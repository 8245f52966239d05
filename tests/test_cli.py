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
