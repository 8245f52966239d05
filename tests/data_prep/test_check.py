import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from densejudge import UserError, read_episodes
from densejudge.data_prep.check import main
from densejudge.data_prep.episodes import lettering
from densejudge.data_prep.episodes.contact_sheet import MAX_EPISODES, _varied
from tests.support.datasets import damage_midway, numbered_frames, write_video


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    """The contact sheet goes under the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_check_says_what_a_folder_holds_without_loading_torch(blocks):
    program = (
        "import sys; from densejudge.cli import main; main(['data', 'check', sys.argv[1]]); "
        "assert 'torch' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", program, blocks], text=True)
    for fact in ("16, with 160 frames", "to the left (8)", "images.top", "progress: 16 of 16"):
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


@pytest.mark.slow
def test_check_shows_how_well_each_rater_agrees_with_the_others(blocks, tmp_path, capsys):
    (tmp_path / "scores.csv").write_text("episode,score_a,score_b\n0,1,2\n1,2,1\n2,3,5\n")
    main([str(blocks), "--labels", str(tmp_path / "scores.csv")])
    assert "a: SRCC 0.50 with the others, on 3 episodes" in capsys.readouterr().out


def test_the_sheet_shows_frames_upright_and_goes_into_a_new_folder(tmp_path):
    upright = np.zeros((3, 48, 64, 3), np.uint8)
    upright[:, :24, :, 2], upright[:, 24:, :, 1] = 255, 255  # blue above green
    video = write_video(tmp_path / "data/pour.mp4", upright[:, ::-1, ::-1], rotation=180)
    main([str(video.parent)])
    main([str(video.parent)])
    first, _ = tmp_path.glob("runs/check-*/contact_sheet.png")
    pixels = np.asarray(Image.open(first)).astype(int)
    blue, green = (np.nonzero(abs(pixels - c).max(2) < 20)[0] for c in ([0, 0, 255], [0, 255, 0]))
    assert blue.max() < green.min()
    assert list(video.parent.iterdir()) == [video]


def test_nothing_is_written_among_the_recordings(tmp_path, monkeypatch):
    video = write_video(tmp_path / "data/pour.mp4", numbered_frames(2))
    monkeypatch.chdir(video.parent)
    main(["."])
    assert len(list(tmp_path.glob("runs/*/contact_sheet.png"))) == 1
    with pytest.raises(UserError, match="inside the recordings"):
        main([".", "--output_dir", "sheet"])
    assert list(video.parent.iterdir()) == [video]


@pytest.mark.parametrize("text", ["打开抽屉 😀", "抽屉\u202e\x07 مرحبا", "抽屉" + "long " * 300])
def test_any_text_is_drawn_and_a_missing_font_is_named(tmp_path, capsys, monkeypatch, text):
    monkeypatch.setattr(lettering, "FONT_FILES", ())
    write_video(tmp_path / "data/a.mp4", numbered_frames(1, first=5))
    (tmp_path / "data/labels.csv").write_text(f"episode,instruction\na,{text}\n", encoding="utf-8")
    main(["data", "--output_dir", "out"])
    assert (tmp_path / "out/contact_sheet.png").exists()
    assert "no installed font" in capsys.readouterr().out


def test_the_sheet_includes_a_rare_outcome(blocks, tmp_path):
    rows = "".join(f"{number},{number != 7}\n" for number in range(16))
    (tmp_path / "outcomes.csv").write_text(f"episode,success\n{rows}")
    chosen = _varied(read_episodes(blocks, tmp_path / "outcomes.csv"))
    assert (len(chosen), "7" in [episode.id for episode in chosen]) == (MAX_EPISODES, True)


@pytest.mark.parametrize("paths", [["my a/IMG_1.mp4"], ["my a"], ["my a", "b"]])
def test_the_table_to_fill_in_works_with_the_printed_flags(tmp_path, capsys, paths):
    for number, folder in enumerate(["my a", "b"]):
        write_video(tmp_path / folder / "IMG_1.mp4", numbered_frames(2, number))
    main([*paths, "--output_dir", "out"])
    again = capsys.readouterr().out.split("Then check again with: ")[1].splitlines()[0]
    form = tmp_path / "out/labels_to_fill_in.csv"
    header, *rows = (line.split(",") for line in form.read_text("utf-8-sig").splitlines())
    typed = {"instruction": "pour the tea", "success": "true"}
    filled = [[typed.get(n, cell) for n, cell in zip(header, row, strict=True)] for row in rows]
    form.write_text("\n".join(map(",".join, [header, *filled])))
    main(shlex.split(again))
    output = capsys.readouterr().out
    assert f"pour the tea ({len(paths)})" in output
    assert "filled in" not in output
