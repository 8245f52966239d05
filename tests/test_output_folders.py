"""No run writes over another, or into its recordings, or blocks the next by being stopped."""

import errno
from datetime import datetime
from pathlib import Path
from subprocess import run as run_process
from sys import executable
from unittest.mock import Mock

import pytest

from densejudge import folders
from densejudge.command import run
from densejudge.data_prep.tables.rows import write_table
from densejudge.folders import holding_folders, new_run_folder, require_empty, require_unused
from densejudge.outputs import is_own_output
from tests.support.runs import ROOT


def test_runs_in_the_same_second_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folders, "datetime", Mock(now=lambda: datetime(2025, 5, 1)))
    assert len({new_run_folder("score") for _ in range(3)}) == 3


def test_a_run_folder_is_never_inside_the_recordings(tmp_path, monkeypatch):
    (inside := tmp_path / "data/act").mkdir(parents=True)
    monkeypatch.chdir(inside)
    assert new_run_folder("score", ["..", "."]).parent == tmp_path / "runs"
    assert not any(inside.iterdir())


def test_a_second_process_is_kept_out_of_a_folder_until_the_first_ends(tmp_path):
    script = (
        "from pathlib import Path; from densejudge import command, folders;"
        f"command.run(lambda _: folders.require_unused(Path({str(tmp_path)!r}), []))"
    )

    def second_run():
        return run_process([executable, "-c", script], cwd=ROOT, capture_output=True, text=True)

    with holding_folders():
        require_unused(tmp_path, [])
        assert "another run is writing there" in second_run().stderr
    assert second_run().returncode == 0


def test_a_command_that_is_stopped_says_so_and_leaves_no_folder(tmp_path, monkeypatch, capsys):
    def stopped(_):
        require_unused(new_run_folder("score"), [])
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("densejudge.command.logging", Mock())
    with pytest.raises(SystemExit, match="130"):
        run(stopped)
    assert capsys.readouterr().err.strip() == "Stopped."
    assert not any(tmp_path.iterdir())


def test_what_a_killed_run_left_does_not_block_the_next(tmp_path):
    (tmp_path / ".writing-x/clips").mkdir(parents=True)
    with holding_folders():
        require_empty(tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_full_disk_leaves_no_half_of_a_table(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("epis")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write_table(tmp_path / "to_label.csv", [{"episode": 7}])
    assert not any(tmp_path.iterdir())


def test_a_folder_of_clips_is_ours_only_beside_our_table(tmp_path):
    assert not is_own_output(tmp_path / "clips")
    (tmp_path / "progress.csv").write_text("timesteps,reward\n")
    assert not is_own_output(tmp_path / "clips")
    write_table(tmp_path / "progress.csv", [{"episode": 7, "frame": 0, "seconds": 0}])
    assert is_own_output(tmp_path / "clips")
