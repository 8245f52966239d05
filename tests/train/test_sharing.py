"""Downloading for an offline node, and exporting for others. The Hub is a stand-in."""

import json
import shutil
from threading import Thread

import huggingface_hub
import pytest
from huggingface_hub import constants

from densejudge import UserError, load_judge, read_episodes
from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.eval import checkpoint
from densejudge.hub import why_cut_off
from densejudge.models.checkpoint import read_card, seen_fingerprints, write_card
from densejudge.train import autoeval_s, download, export, prm
from tests.support.datasets import graded_blocks, write_blocks, write_jsonl, write_lerobot
from tests.support.hub import StandInHub
from tests.support.runs import ROOT


@pytest.fixture(scope="module")
def run(flags, tmp_path_factory):
    """One of its videos is missing, so that its scorecard names a file."""
    data = write_blocks(tmp_path_factory.mktemp("secret place") / "blocks")
    next(data.rglob("*.mp4")).unlink()
    folder = tmp_path_factory.mktemp("run") / "run"
    prm.main(flags(folder, data=data))
    return folder


@pytest.fixture
def hub(monkeypatch, backbones, blocks):
    """Its repositories by id, and the ids that were asked for."""
    repositories, asked = {"lab/tiny": backbones["smolvlm"], "lab/blocks": blocks}, []

    def fetch(id, **_):
        asked.append(id)
        return repositories[id]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fetch)
    return repositories, asked


def test_an_export_judges_alike_and_holds_no_path_and_no_optimiser(run, hub, blocks, tmp_path):
    private = str(tmp_path.parent)
    assert private in (run / "scorecard.json").read_text()
    export.main(
        [
            str(run / "checkpoint-2"),
            "--output_dir",
            str(tmp_path / "step"),
            "--base_model",
            "lab/tiny",
        ]
    )
    export.main([str(run), "--output_dir", str(tmp_path / "best"), "--base_model", "lab/tiny"])
    for folder in (tmp_path / "step", tmp_path / "best"):
        assert {file.name for file in folder.iterdir()} == {
            *("judge.json", "model.safetensors", "split.json"),
            *("recipe.yaml", "scorecard.json", "README.md"),
        }
        assert not any(private.encode() in file.read_bytes() for file in folder.iterdir())
    assert 'base_model: "lab/tiny"' in (folder / "README.md").read_text()
    assert len(json.loads((folder / "scorecard.json").read_text())["skipped_episodes"]) == 1

    episode = read_episodes(blocks)[0]
    assert (
        load_judge(folder).progress(episode).tolist() == load_judge(run).progress(episode).tolist()
    )
    scored = tmp_path / "scored"
    checkpoint.main(
        [str(folder), "--data", str(blocks), "--robopulse", "none", "--output_dir", str(scored)]
    )
    assert json.loads((scored / "scorecard.json").read_text())["progress"]["seen_in_training"] > 10


def test_an_export_needs_a_backbone_that_others_have_and_writes_over_nothing(run, tmp_path):
    with pytest.raises(UserError, match="--base_model"):
        export.main([str(run), "--output_dir", str(tmp_path / "new")])
    assert not [*tmp_path.glob("new/*")]
    with pytest.raises(UserError, match="not empty"):
        export.main([str(run), "--output_dir", str(run), "--base_model", "lab/tiny"])


@pytest.fixture
def server(hub, tmp_path, monkeypatch):
    """The real client creates and inspects models here. The files themselves go to `hub`."""
    repositories, _ = hub

    def upload(_api, repo_id, folder_path):
        repositories[repo_id] = shutil.copytree(folder_path, tmp_path / repo_id)

    monkeypatch.setattr(huggingface_hub.HfApi, "upload_folder", upload)
    with StandInHub(tmp_path) as server:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        why_cut_off.cache_clear()
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
        why_cut_off.cache_clear()


def test_an_upload_is_private_unless_asked_and_opens_by_its_id(run, server):
    export.main([str(run), "--hub_id", "lab/one", "--base_model", "lab/tiny"])
    export.main([str(run), "--hub_id", "lab/two", "--base_model", "lab/tiny", "--public"])
    assert server.models == {"lab/one": True, "lab/two": False}
    assert load_judge("lab/one").card.training.step == 2


@pytest.mark.parametrize("private", [False, None])
def test_nothing_goes_into_a_public_repository_without_the_flag(run, server, hub, private):
    (repositories, _), server.models["lab/open"] = hub, private
    command = [str(run), "--hub_id", "lab/open", "--base_model", "lab/tiny"]
    with pytest.raises(UserError, match=r"is public, so nothing was uploaded\. Add --public"):
        export.main(command)
    assert "lab/open" not in repositories
    export.main([*command, "--public"])
    assert "lab/open" in repositories


def test_a_private_repository_stays_private_and_the_export_says_so(run, server, capsys):
    server.models["lab/closed"] = True
    export.main([str(run), "--hub_id", "lab/closed", "--base_model", "lab/tiny", "--public"])
    assert "lab/closed is private" in capsys.readouterr().out


SECRET = "zebra"  # it is in every name that the data gives


@pytest.fixture(scope="module")
def grader_of_secrets(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp(SECRET)
    episodes, rows = [], []
    for number, (frames, task, joints, labels) in enumerate(graded_blocks(24)):
        episodes.append({"frames": frames, "task": f"{SECRET} {task}", f"{SECRET}.state": joints})
        score = labels.pop("score")
        labels |= {f"score_{SECRET}": score, f"score_{SECRET}2": score, "episode": number}
        names = {key: f"{SECRET} {key} {number % 2}" for key in ("robot", "policy", "dataset")}
        rows.append(labels | names | {"trajectory": f"{SECRET}{number}"})
    paths = [write_lerobot(folder / f"{SECRET}-{at}", episodes[at::2]) for at in (0, 1)]
    for at, path in enumerate(paths):
        numbered = [row | {"episode": number} for number, row in enumerate(rows[at::2])]
        write_jsonl(path / "labels.jsonl", numbered)
    next(paths[0].rglob("*.mp4")).unlink()
    options = {"data": None, "frames_per_example": None, "scored_frames": 2, "run_name": SECRET}
    options |= {"joints": f"{SECRET}.state", "hold_out_robots": f"{SECRET} robot 1"}
    autoeval_s.main([*flags(folder / "run", max_steps=1, **options), "--data", *map(str, paths)])
    return folder / "run"


def secrets_in(folder):
    """Which files have the secret as text, or as a hash that guessing would find."""
    guesses = [SECRET, text_hash(SECRET)]
    guesses += [digest(f"{SECRET}{number}".encode()) for number in range(24)]
    files = (file for file in folder.iterdir() if file.is_file())
    return {f.name for f in files if any(guess.encode() in f.read_bytes() for guess in guesses)}


@pytest.mark.slow
def test_an_export_gives_away_no_name_and_no_word_unless_asked(
    grader_of_secrets, hub, blocks, tmp_path, capsys
):
    text_files = {"judge.json", "recipe.yaml", "split.json", "scorecard.json", "README.md"}
    assert secrets_in(grader_of_secrets) >= text_files
    command = [str(grader_of_secrets), "--base_model", "lab/tiny", "--peft", "--output_dir"]
    export.main([*command, str(tmp_path / "plain")])
    assert not secrets_in(tmp_path / "plain")
    assert "cannot:\n  - give a verdict under a wording" in capsys.readouterr().out
    export.main([*command, str(tmp_path / "kept"), "--keep_text"])
    assert secrets_in(tmp_path / "kept") == {"judge.json"}

    episode = read_episodes(blocks)[0]
    judges = map(load_judge, (grader_of_secrets, tmp_path / "plain"))
    assert len({judge.grade(episode).p_success for judge in judges}) == 1
    before, after = (
        json.loads((folder / "scorecard.json").read_text())["eval_actions"]
        for folder in (grader_of_secrets, tmp_path / "plain")
    )
    assert after["success"] == before["success"]
    assert [*after["by_task"].values()] == [*before["by_task"].values()]


def test_a_list_of_the_words_in_written_reasoning_is_exported_only_if_asked(run, tmp_path):
    source = shutil.copytree(run, tmp_path / "run")
    card = read_card(source)
    card.training.vocabulary, card.training.reasoning_written = [5, 8], 3
    write_card(source, card)
    with pytest.raises(UserError, match=r"written reasoning.*--keep_text"):
        export.main([str(source), "--base_model", "lab/tiny", "--output_dir", str(tmp_path / "a")])
    assert not [*tmp_path.glob("a/*")]


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/format_*/*/judge.json")))
def test_a_stored_run_of_any_format_is_exported(stored, tmp_path):
    source = shutil.copytree(stored.parent, tmp_path / "run")
    contents = json.loads(stored.read_text())
    for key in {"model", "comparison_model"} & {k for k, v in contents["settings"].items() if v}:
        contents["settings"][key] = "lab/tiny"
    (source / "judge.json").write_text(json.dumps(contents))
    export.main([str(source), "--output_dir", str(tmp_path / "out")])
    assert not getattr(read_card(tmp_path / "out").familiarity, "words", None)
    assert seen_fingerprints(tmp_path / "out").items() <= seen_fingerprints(source).items()
    assert seen_fingerprints(tmp_path / "out")


def test_downloading_asks_for_all_that_the_run_then_asks_for(hub, flags, tmp_path):
    _, asked = hub
    options = flags(
        tmp_path / "run", config="quickstart", model="lab/tiny", data="lab/blocks", robopulse=None
    )
    with pytest.raises(UserError, match=r"MiniLM.*--wording_model none"):
        download.main(["prm", *options])
    options += ["--wording_model", "none", "--route_instructions", "false"]
    asked.clear()
    with pytest.raises(UserError, match=f"{PUBLISHED_ID}.*All else is here"):
        download.main(["prm", *options])
    downloaded = set(asked)
    asked.clear()
    prm.main(options)
    assert set(asked) == downloaded == {"lab/tiny", "lab/blocks", PUBLISHED_ID}

    with pytest.raises(UserError, match="dinov2"):
        download.main(["prm", *options, "--few_shot_baseline", "true"])
    with pytest.raises(UserError, match="--sections names robopulse, but"):
        prm.main([*options, "--sections", "robopulse", "--output_dir", str(tmp_path / "table")])
