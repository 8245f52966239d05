import shutil
import subprocess
import sys

import pytest

from densejudge.data_prep.check import main
from tests.support.datasets import damage_midway


def test_check_says_what_a_folder_holds_without_loading_torch(blocks):
    program = (
        "import sys; from densejudge.cli import main; main(['data', 'check', sys.argv[1]]); "
        "assert 'torch' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", program, blocks], text=True)
    for fact in ("16, with 160 frames", "to the left (8)", "top as main", "progress: 16 of 16"):
        assert fact in " ".join(output.split())


def test_decoding_finds_a_fault_in_the_middle_of_a_video(blocks, tmp_path, capsys):
    copy = shutil.copytree(blocks, tmp_path / "copy")
    next(copy.rglob("*000002.mp4")).unlink()
    damage_midway(next(copy.rglob("*000005.mp4")))
    with pytest.raises(SystemExit, match="1"):
        main([str(copy), "--decode"])
    output = capsys.readouterr().out
    assert "Episode 5 cannot be used" in output
    assert "2 of 16 episodes have faults" in output


def test_check_shows_how_well_each_rater_agrees_with_the_others(blocks, tmp_path, capsys):
    (tmp_path / "scores.csv").write_text("episode,score_a,score_b\n0,1,2\n1,2,1\n2,3,5\n")
    main([str(blocks), "--labels", str(tmp_path / "scores.csv")])
    assert "a: SRCC 0.50 with the others, on 3 episodes" in capsys.readouterr().out
