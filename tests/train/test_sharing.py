"""Downloading for an offline node, and exporting for others. The Hub is a stand-in."""

import json
import shutil

import huggingface_hub
import pytest

from densejudge import UserError, load_judge, read_episodes
from densejudge.data_prep.readers.robopulse import PUBLISHED_ID
from densejudge.eval import checkpoint
from densejudge.train import download, export, prm
from tests.support.datasets import write_blocks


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
    assert not (tmp_path / "new").exists()
    with pytest.raises(UserError, match="not empty"):
        export.main([str(run), "--output_dir", str(run), "--base_model", "lab/tiny"])


def test_an_upload_is_private_unless_asked_and_opens_by_its_id(run, hub, tmp_path, monkeypatch):
    (repositories, _), made = hub, {}

    def upload(repo_id, folder_path):
        repositories[repo_id] = shutil.copytree(folder_path, tmp_path / repo_id)

    monkeypatch.setattr(
        huggingface_hub, "create_repo", lambda id, private, **_: made.update({id: private})
    )
    monkeypatch.setattr(huggingface_hub, "upload_folder", upload)
    export.main([str(run), "--hub_id", "lab/one", "--base_model", "lab/tiny"])
    export.main([str(run), "--hub_id", "lab/two", "--base_model", "lab/tiny", "--public"])
    assert made == {"lab/one": True, "lab/two": False}
    assert load_judge("lab/one").card.training.step == 2


def test_downloading_asks_for_all_that_the_run_then_asks_for(hub, flags, tmp_path):
    _, asked = hub
    options = flags(
        tmp_path / "run", config="quickstart", model="lab/tiny", data="lab/blocks", robopulse=None
    )
    with pytest.raises(UserError, match=f"{PUBLISHED_ID}.*All else is here"):
        download.main(["prm", *options])
    downloaded = set(asked)
    asked.clear()
    prm.main(options)
    assert set(asked) == downloaded == {"lab/tiny", "lab/blocks", PUBLISHED_ID}
