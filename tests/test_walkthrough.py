"""The manual's walk-through, run as it is written but with a tiny encoder."""

import csv
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from densejudge import cli
from densejudge.eval.fitting import few_shot
from tests.support.datasets import RIGHT, block_frames, write_blocks, write_lerobot
from tests.support.runs import ROOT

pytestmark = pytest.mark.usefixtures("in_a_hurry")

REACHED = {"act": 1.0, "diffusion": 0.7}


def fill_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(
            row | {"success": "yes" if "act/" in row["episode"] else "no"} for row in rows
        )


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.slow
def test_its_commands_go_from_a_lerobot_dataset_to_a_ranking(tiny_general, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(few_shot, "_MAX_STEPS", 60)
    monkeypatch.setattr(sys, "argv", ["densejudge"])
    write_blocks(Path("demos"))
    for policy, end in REACHED.items():
        films = [block_frames(np.linspace(0.5, end, 10), seed=900 + n) for n in range(6)]
        write_lerobot(Path("rollouts", policy), [{"frames": film, "task": RIGHT} for film in films])
    tiny = "--robopulse none --threads 1 --folds 2 --scored_frames 4"

    commands = re.findall(r"^densejudge (.*)", (ROOT / "docs/walkthrough.md").read_text(), re.M)
    assert len(commands) == 4
    for command in commands:
        if "--labels" in command:
            fill_in(Path("audit/to_label.csv"))
        cli.main(shlex.split(f"{command} {tiny}" if command.startswith("train") else command))

    assert Path("audit/learned_judge/judge.json").exists()
    assert Path("checked/contact_sheet.png").exists()
    with Path("audit/leaderboard.csv").open(encoding="utf-8-sig") as file:
        first, second = (row for row in csv.DictReader(file) if row["scope"] == "overall")
    assert (first["policy"], second["policy"]) == tuple(REACHED)
    assert float(first["MP"]) > float(second["MP"]) + 0.1
