"""Reading a Hub dataset, or a part of one, through the real client and a stand-in Hub."""

import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import huggingface_hub
import pytest
from huggingface_hub import _tree_cache, constants

import densejudge.hub
from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.provenance import public_datasets
from densejudge.data_prep.readers import locate
from densejudge.folders import read_yaml
from densejudge.hub import why_cut_off
from densejudge.hub_dataset import HubDataset
from tests.support.datasets import write_jsonl, write_video
from tests.support.formats import WRITERS, frames_of, write_images, write_rlds
from tests.support.hub import COMMIT, FIRST_COMMIT, ID, StandInHub
from tests.support.public_sets import edit_records, write_pairs, write_roboreward

PETABYTE = 10**15


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (folder := tmp_path / "published").mkdir()
    for name in (".gitattributes", "README.md", "raw.hdf5"):
        (folder / name).write_text("never read")
    with StandInHub(folder) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        why_cut_off.cache_clear()
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
        why_cut_off.cache_clear()


def go_offline():
    constants.HF_HUB_OFFLINE = True  # the fixture `hub` restores it
    why_cut_off.cache_clear()


def assert_reads_as_its_folder(hub, part=""):
    def contents(path):
        episodes = read_episodes(path)
        return episodes.skipped, [
            (e.id, e.instruction, e.fingerprint, e.cameras, e.labels.success) for e in episodes
        ]

    assert contents(f"{ID}/{part}".rstrip("/")) == contents(hub.folder / part)
    assert not {"README.md", "raw.hdf5"} & {*hub.downloaded}


def first_trajectory(records):
    records[:] = [r for r in records if all("episode_0/" in name for name in r["image"])]


def test_of_pair_records_only_the_images_that_they_name_are_fetched(hub, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("densejudge"), "propagate", True)
    caplog.set_level(logging.INFO, "densejudge")
    (hub.folder / "json").mkdir()
    some = shutil.copy(write_pairs(hub.folder, 3), hub.folder / "json/some.json")
    records = json.loads(edit_records(some, first_trajectory).read_text())
    assert_reads_as_its_folder(hub, "json/some.json")
    named = {name for record in records for name in record["image"]}
    assert sorted(hub.downloaded) == sorted(["json/some.json", *named])
    assert f"downloading {len(named)} file(s) of " in caplog.text


def test_only_the_archive_beside_the_records_is_fetched(hub):
    for source in ("droid", "libero"):
        write_pairs(hub.folder / source, 2, zipped=True)
    assert_reads_as_its_folder(hub, "droid")
    assert hub.downloaded == ["droid/pairs.json", "droid/images.zip"]
    assert public_datasets(read_episodes(f"{ID}/droid")) == {ID, "droid"}


def test_archives_that_are_not_read_are_named_and_not_fetched(hub):
    edit_records(write_pairs(hub.folder, 2), first_trajectory)
    shutil.rmtree(hub.folder / "images")
    for name in ("episode_0.tar.gz", "episode_1.tar.gz"):
        (hub.folder / name).write_text("packed")
    with pytest.raises(UserError, match=f"hf download {ID} pairs.json episode_0.tar.gz --repo"):
        read_episodes(ID)
    assert hub.downloaded == ["pairs.json"]


@pytest.mark.parametrize("part", ["", "robots/arm"])
def test_a_lerobot_dataset_comes_without_undeclared_videos(hub, blocks, part):
    root = shutil.copytree(blocks, hub.folder / part, dirs_exist_ok=True)
    shutil.copy(next(root.rglob("*.mp4")), root / "videos/depth.mp4")
    (root / "labels.csv").write_text("episode,success\n0,false\n")
    assert_reads_as_its_folder(hub, part)
    assert not any("depth" in name for name in hub.downloaded)


def test_one_split_of_roboreward_comes_without_the_others(hub):
    write_roboreward(hub.folder)
    assert_reads_as_its_folder(hub, "val")
    assert {name.partition("/")[0] for name in hub.downloaded} == {"val"}
    assert_reads_as_its_folder(hub)


def test_a_manifest_brings_its_videos_and_a_folder_all_of_them(hub, blocks):
    for folder in ("videos", "lists"):
        (hub.folder / folder).mkdir()
    for number, video in enumerate(sorted(blocks.rglob("*.mp4"))[:3]):
        shutil.copy(video, hub.folder / f"videos/{number}.mp4")
    (hub.folder / "videos/task_instruction.json").write_text('["push the block"]')
    write_jsonl(hub.folder / "lists/one.jsonl", [{"task": "push", "video": "../videos/1.mp4"}])
    assert_reads_as_its_folder(hub, "lists/one.jsonl")
    assert hub.downloaded == ["lists/one.jsonl", "videos/1.mp4"]
    assert_reads_as_its_folder(hub, "videos")


@pytest.mark.slow
def test_an_audit_finds_each_dataset_in_a_folder_of_them(hub, blocks):
    from densejudge.eval.rollouts.reading import dataset_paths

    for policy in ("act", "pi0"):
        shutil.copytree(blocks, hub.folder / policy)
    counts = [len(read_episodes(path)) for path in dataset_paths([ID])]
    assert counts == [len(read_episodes(blocks))] * 2


def test_what_cannot_fit_the_disk_is_refused_with_its_parts(hub):
    write_roboreward(hub.folder)
    video = next((hub.folder / "train").rglob("*.mp4"))
    hub.listed_sizes[video.relative_to(hub.folder).as_posix()] = PETABYTE
    with pytest.raises(UserError, match=rf"needs 1.0 PB.*{ID}/train \(1.0 PB\), {ID}/val \("):
        read_episodes(ID)
    assert all(name.endswith("metadata.jsonl") for name in hub.downloaded)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("", f"no episodes lie directly in it.*{ID}/json "),
        ("/json", f"holds 2 JSON files.*{ID}/json/a.json \\(1.0 GB\\)"),
        ("/json/c.json", f"no such file or folder.*{ID}/json/a.json"),
        ("/jsno/a.json", f"no such file or folder.*{ID}/json "),
    ],
)
def test_a_path_that_is_no_dataset_is_refused_before_any_download(hub, part, message):
    (hub.folder / "json").mkdir()
    for name in ("json/a.json", "json/b.json"):
        (hub.folder / name).write_text("[]")
        hub.listed_sizes[name] = 10**9
    with pytest.raises(UserError, match=message):
        read_episodes(ID + part)
    assert hub.downloaded == []


def test_a_gated_dataset_says_how_to_get_access(hub):
    hub.gated = True
    with pytest.raises(UserError, match=r"Ask for access.*hf auth login"):
        read_episodes(ID)


def test_a_slip_in_a_local_path_is_not_looked_up(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=r"no such file or folder\. Check the path"):
        read_episodes("published/typo/pairs.json")


def test_what_the_download_command_fetched_is_read_offline(hub, backbones):
    from densejudge.train import download

    for source in ("a", "b"):
        write_pairs(hub.folder / source, 2)
    model = ["--model", str(backbones["smolvlm"]), "--robopulse", "none"]
    model += ["--wording_model", "none"]
    model += ["--few_shot_baseline", "false"]
    download.main(["prm", "--config", "qwen3_vl_2b", "--data", f"{ID}/a", *model])
    go_offline()
    assert_reads_as_its_folder(hub, "a")
    with pytest.raises(UserError, match=r"HF_HUB_OFFLINE is set, and the cache lacks.*b/pairs"):
        read_episodes(f"{ID}/b")


def test_a_cache_without_a_list_of_files_is_read_offline(hub, blocks, tmp_path):
    cached = tmp_path / "cache/datasets--lab--set"
    shutil.copytree(blocks, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    go_offline()
    assert len(read_episodes(ID)) == len(read_episodes(blocks))


@pytest.mark.parametrize("format", WRITERS)
def test_of_the_other_formats_only_their_own_files_are_fetched(hub, format):
    WRITERS[format](hub.folder / "part", 2)
    files = [path for path in (hub.folder / "part").rglob("*") if path.is_file()]
    for name in ("weights.pt", "teaser.png"):
        (hub.folder / "part" / name).write_text("never read")
    assert_reads_as_its_folder(hub, "part")
    assert sorted(hub.downloaded) == sorted(str(path.relative_to(hub.folder)) for path in files)


def test_one_rlds_shard_comes_with_its_description(hub):
    shard = write_rlds(hub.folder / "1.0.0")
    (shard.parent / "pens-val.tfrecord-00000-of-00001").write_text("never read")
    assert_reads_as_its_folder(hub, f"1.0.0/{shard.name}")
    assert len(hub.downloaded) == 3


def test_instructions_beside_recordings_and_each_cameras_video_are_fetched(hub):
    write_images(hub.folder / "bridge/traj0/images0", frames_of(1))
    (hub.folder / "bridge/traj0/lang.txt").write_text("open the drawer")
    for name in ("videos/0", "listed/a", "listed/b"):
        write_video(hub.folder / f"{name}.mp4", frames_of(1))
    (hub.folder / "videos/0.json").write_text(json.dumps({"instruction": "open the drawer"}))
    row = {"task": "open the drawer", "video": {"primary": "a.mp4", "wrist": "b.mp4"}}
    write_jsonl(hub.folder / "listed/manifest.jsonl", [row])
    for part in ("bridge", "videos", "listed"):
        assert read_episodes(f"{ID}/{part}")[0].instruction == "open the drawer"


@pytest.mark.slow
def test_a_pinned_dataset_is_read_at_that_revision_and_keeps_its_ids(hub, blocks):
    for part in ("a", "b"):
        write_pairs(hub.folder / part, 2)
    shutil.copytree(blocks, hub.folder, dirs_exist_ok=True)
    pinned = read_episodes([f"{ID}@v1", f"{ID}@{FIRST_COMMIT}/a"], fps={ID: 5})
    assert hub.commits == {FIRST_COMMIT}
    assert pinned[0].fps == 5
    assert [e.id for e in pinned] == [e.id for e in read_episodes([ID, f"{ID}/a"])]
    assert public_datasets(pinned) == {ID}
    with pytest.raises(UserError, match=f"{ID}: the dataset has no revision v2"):
        read_episodes(f"{ID}@v2")


def test_a_run_records_the_revision_and_resumes_with_it(hub, blocks, flags, tmp_path):
    from densejudge.train import prm

    shutil.copytree(blocks, hub.folder, dirs_exist_ok=True)
    options = {"data": ID, "max_scored_episodes": 1, "scored_frames": 2}
    options |= {"resume_from_checkpoint": "latest"}
    prm.main(flags(tmp_path / "run", max_steps=1, **options))
    hub.revisions["main"] = FIRST_COMMIT
    prm.main(flags(tmp_path / "run", max_steps=2, **options))
    assert read_yaml(tmp_path / "run/checkpoint-2/recipe.yaml")["data"] == [f"{ID}@{COMMIT}"]


@pytest.mark.parametrize("limited", ["/revision/", "/tree/", "/resolve/"])
def test_a_rate_limit_is_named_and_waited_out(hub, monkeypatch, caplog, limited):
    write_pairs(hub.folder, 1, zipped=True)
    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    monkeypatch.setattr(logging.getLogger("densejudge"), "propagate", True)
    monkeypatch.setattr("densejudge.hub._log_waiting", densejudge.hub._log_waiting.__wrapped__)
    hub.rate_limited[limited] = 10**6
    with pytest.raises(UserError, match="the Hub's rate limit did not lift in 12 waits"):
        read_episodes(f"{ID}@main")
    caplog.clear()
    hub.rate_limited[limited] = 10  # more than the client's own retries
    assert_reads_as_its_folder(hub)
    assert "rate limit is reached" in caplog.text
    assert set(waits) == {42}


def test_of_several_readers_at_once_only_the_first_downloads(hub, monkeypatch):
    write_pairs(hub.folder, 3)
    wanted, download = [], huggingface_hub.hf_hub_download
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *a, **k: wanted.append(a[1]) or download(*a, **k)
    )
    with ThreadPoolExecutor(4) as readers:
        assert len(set(readers.map(locate, [ID] * 4))) == 1
    assert sorted(wanted) == sorted(hub.downloaded) == sorted({*hub.downloaded})


def test_the_listing_is_not_checked_again_for_each_file(hub, monkeypatch):
    write_pairs(hub.folder, 3)
    dataset, checks, check = HubDataset(ID), [], _tree_cache.is_valid_tree_entries
    monkeypatch.setattr(
        _tree_cache, "is_valid_tree_entries", lambda e: checks.append(1) or check(e)
    )
    monkeypatch.setattr("densejudge.hub_dataset._THREADS", 1)
    monkeypatch.setattr("huggingface_hub.file_download.is_xet_available", lambda: True)
    dataset.download(dataset.sizes)
    assert len(checks) == 1 < 10 < len(hub.downloaded)
