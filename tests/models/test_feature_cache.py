import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from densejudge import UserError
from densejudge.models.backbone import feature_cache
from densejudge.models.backbone.feature_cache import DiskCache, FeatureCache
from tests.support.backbones import load

IMAGES = list(np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DENSEJUDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DENSEJUDGE_CACHE_GB", "1")
    monkeypatch.setattr(feature_cache, "_LEFT_FREE", 0)
    return tmp_path / "cache/features"


def encode(model, **settings):
    """As a new process would: the features, and how many images went through the tower."""
    backbone, passes = load(model, **settings), []
    backbone.model.get_encoder(modality="image").register_forward_hook(lambda *_: passes.append(1))
    return backbone.encoder.encode(IMAGES), len(passes)


def test_a_later_run_reads_every_level_of_the_features_from_disk(backbone):
    (first, fresh), (second, again) = encode(backbone), encode(backbone, lora_rank=2)
    assert (fresh, again) == (2, 0)
    assert torch.equal(first, second)


def test_other_weights_layers_or_preprocessing_at_the_same_path_reuse_nothing(backbones, tmp_path):
    model = shutil.copytree(backbones["smolvlm"], tmp_path / "model")
    encode(model)
    assert encode(model, vision_layers=1)[1] == 2

    weights = load_file(model / "model.safetensors")
    next(weight for name, weight in weights.items() if "connector" in name)[0, 0] += 1
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    assert encode(model)[1] == 2

    config = json.loads((model / "processor_config.json").read_text())
    config["image_processor"]["image_mean"] = [0.4, 0.4, 0.4]
    (model / "processor_config.json").write_text(json.dumps(config))
    assert (encode(model)[1], encode(model)[1]) == (2, 0)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + bytes(9)])
def test_a_damaged_entry_is_not_used_and_is_replaced(backbones, folder, damage):
    whole, _ = encode(backbones["smolvlm"])
    entry = next(folder.rglob("*.features"))
    entry.write_bytes(damage(entry.read_bytes()))
    features, passes = encode(backbones["smolvlm"])
    assert (passes, encode(backbones["smolvlm"])[1]) == (1, 0)
    assert torch.equal(features, whole)


def test_the_limit_holds_and_what_is_in_use_stays_and_other_files_are_left_alone(folder):
    (folder / "00").mkdir(parents=True)
    (folder / "00/notes.txt").write_text("mine")
    limit = 50_000
    for number in range(60):
        DiskCache(folder, limit).put(f"{number:04}", torch.full([500], float(number)))
        assert DiskCache(folder, limit).get("0000") is not None
        assert sum(path.stat().st_size for path in folder.rglob("*.features")) <= limit
    reader = DiskCache(folder, limit)
    assert (reader.get("0001"), reader.get("0059")[0]) == (None, 59)
    assert (folder / "00/notes.txt").exists()


def test_images_that_cannot_all_fit_do_not_keep_the_disk_busy(folder):
    cache = DiskCache(folder, 50_000)
    for number in range(60):
        cache.put(f"{number:04}", torch.zeros(500))
    assert max(n for n in range(60) if cache.get(f"{n:04}") is not None) == 24


def test_memory_keeps_the_entries_used_last_and_never_changes_one_given_out(folder):
    cache = FeatureCache(memory_bytes=8)
    with torch.inference_mode():
        cache.put("a", torch.tensor([1.0]))
    cache.put("b", torch.tensor([2.0]))
    given, _ = cache.get("b"), cache.get("a")
    cache.put("c", torch.tensor([3.0]))
    assert [given, *map(cache.get, "abc")] == [2, 1, None, 3]


def test_a_disk_that_is_nearly_full_is_left_for_checkpoints(folder, monkeypatch, caplog):
    monkeypatch.setattr(feature_cache, "_LEFT_FREE", 1e30)
    cache = FeatureCache(DiskCache(folder, 1e9))
    for key in ("aa", "bb"):
        cache.put(key, torch.ones(3))
    assert cache.get("bb").tolist() == [1, 1, 1]
    assert not list(folder.rglob("*.features"))
    assert caplog.text.count("DENSEJUDGE_CACHE") == 1


@pytest.mark.parametrize("size", ["20GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, size):
    monkeypatch.setenv("DENSEJUDGE_CACHE_GB", size)
    with pytest.raises(UserError, match="number of gigabytes"):
        FeatureCache.from_environment(bytes)


def test_the_plain_path_keeps_its_own_features(backbones):
    packed, _ = encode(backbones["qwen3_vl"])
    (plain, fresh), (_, again) = (
        encode(backbones["qwen3_vl"], runtime={"packing": False}) for _ in range(2)
    )
    assert (fresh, again) == (2, 0)
    torch.testing.assert_close(plain, packed[:, :1])
