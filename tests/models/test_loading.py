"""Opening a judge runs nothing that its files hold."""

import json
import pickle
import shutil

import pytest

from densejudge import UserError, load_judge


class Touch:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def copy(backbones, tmp_path):
    return shutil.copytree(backbones["qwen3_vl"], tmp_path / "backbone")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_pickled_weights_are_refused_unopened(copy, tmp_path):
    (copy / "model.safetensors").unlink()
    (copy / "pytorch_model.bin").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(UserError, match="safetensors"):
        load_judge(copy)
    assert not (tmp_path / "ran").exists()


def test_code_that_comes_with_a_model_is_not_run(copy, tmp_path):
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass")
    classes = ["AutoConfig", "AutoModelForImageTextToText", "AutoProcessor"]
    for file in ("config.json", "processor_config.json"):
        edit(copy / file, auto_map=dict.fromkeys(classes, "own.Own"))
    assert type(load_judge(copy).model.backbone.model).__module__.startswith("transformers.models")
    assert not (tmp_path / "ran").exists()


def test_weights_that_were_cut_off_in_download_are_named(copy):
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(UserError, match="Download it again"):
        load_judge(copy)
