"""The recipes and commands that stand for the papers' tables."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from densejudge import UserError, cli
from densejudge.models.prompted import untuned
from densejudge.train import autoeval_p, autoeval_s
from examples import convert_to_manifest
from tests.support.datasets import LEFT, RIGHT, block_frames
from tests.support.public_sets import (
    write_pairs,
    write_raw_ratings,
    write_robopulse_plus_plus,
    write_roboreward,
)
from tests.support.runs import ROOT

PAGE = (ROOT / "docs/papers.md").read_text()
UNTUNED = untuned.SETTINGS | {"image_size": 32, "max_completion_length": 8}
# The figure that the page's table takes from each section.
FIGURES = {
    "robopulse": ("by_hop", "all"),
    "robopulse_plus_plus": ("by_step", "macro_f1"),
    "roboreward_bench": ("mae",),
    "eval_actions": ("rl2",),
    "paraphrase": ("scr", "lexical"),
}


@pytest.mark.parametrize(
    ("trainer", "recipe"),
    [(autoeval_s, "paper_eg"), (autoeval_s, "paper_rg"), (autoeval_p, "paper")],
)
def test_a_papers_recipe_does_not_train_on_the_sample_unasked(trainer, recipe, tmp_path):
    with pytest.raises(UserError, match=r"names no data.*--data sample"):
        trainer.main(["--config", recipe, "--output_dir", str(tmp_path / "run")])
    assert not any(tmp_path.rglob("*.*"))


def write_stand_ins():
    write_raw_ratings(Path("RAW"), 12)
    ranks = [f"{n:03},{n // 4},{n % 4 + 1}" for n in range(12)]
    Path("ranks.csv").write_text("\n".join(["episode,batch,rank", *ranks]))
    write_pairs(Path("pulse"), trajectories=2, length=3).rename("pulse/RoboPulse.json")
    intervals = [[(6, 1), (6, -1)], [(2, 0), (6, 1)]]
    write_robopulse_plus_plus(Path("plus"), intervals, lambda at: block_frames(at / 40), RIGHT)
    write_roboreward(Path("rewards"))
    rewordings = [f"{text},{text.replace('move', 'push')},lexical" for text in (LEFT, RIGHT)]
    Path("wordings.csv").write_text("\n".join(["instruction,wording,type", *rewordings]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.usefixtures("in_a_hurry")
@pytest.mark.parametrize("backbone", ["smolvlm"], indirect=True)
def test_each_command_of_the_page_gives_its_tables_figure(
    trained, backbones, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["densejudge"])
    monkeypatch.setattr("densejudge.eval.figures.bootstrap.RESAMPLES", 20)
    monkeypatch.setattr(untuned, "SETTINGS", UNTUNED)
    write_stand_ins()
    names = {"JUDGE": trained, "ROBOT": "ur5", "teetone/RoboReward/test": "rewards/test"}
    names["Qwen/Qwen3-VL-4B-Instruct"] = backbones["qwen3_vl"]
    more = {
        "checkpoint": "--robopulse pulse --robopulse_plus_plus plus --roboreward_bench rewards",
        "train": f"--model {backbones['qwen3_vl']} --image_size 32 --key_frames 1 --max_steps 1 "
        "--threads 1 --dataloader_num_workers 0 --bf16 false",
        "autoeval_p": "--sft_steps 1 --max_completion_length 80 --num_generations 4",
    }

    scored = set()
    commands = re.findall(r"^(densejudge|python examples/\S+) (.*)", PAGE, re.MULTILINE)
    for number, (program, line) in enumerate(commands):
        words = [str(names.get(word, word)) for word in shlex.split(line)]
        if program != "densejudge":
            convert_to_manifest.main(words)
            continue
        words += shlex.split(" ".join(more.get(word, "") for word in words[:2]))
        if "--sections" not in words:
            cli.main(words)
            continue
        cli.main([*words, "--output_dir", str(number)])
        scorecard = json.loads(Path(f"{number}/scorecard.json").read_text())
        name = words[words.index("--sections") + 1]
        assert [key for key in FIGURES if scorecard.get(key, {}).get("status") == "ok"] == [name]
        figure = scorecard[name]
        assert (figure["dropped"], "published" in figure) == (0, False), line
        for key in FIGURES[name]:
            figure = figure[key]
        assert figure["value"] is not None, line
        scored.add(name)
    assert scored == FIGURES.keys()
