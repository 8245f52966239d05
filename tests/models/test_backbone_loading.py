"""Which path a model gets, where its weights go, and which models are refused before fetching."""

import json
import shutil
from unittest.mock import patch

import huggingface_hub
import pytest
import torch
import transformers

from densejudge import UserError
from densejudge.models import hardware
from densejudge.models.backbone import kernels
from densejudge.models.backbone.packed import PackedBackbone
from tests.support.backbones import ALL_FAMILIES, PACKED_FAMILIES, load


def edit_config(folder, text_config=None, **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    config["text_config"] |= text_config or {}
    (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture
def hub(backbones, tmp_path, monkeypatch):
    """A copy of a model that is served as lab/tiny, and whether each request asked for weights."""
    folder, wanted_weights = shutil.copytree(backbones["qwen3_vl"], tmp_path / "model"), []

    def fetch(_, allow_patterns, **__):
        wanted_weights.append("*.safetensors" in allow_patterns)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fetch)
    return folder, wanted_weights


@pytest.mark.parametrize("family", ALL_FAMILIES)
def test_only_families_with_full_attention_are_packed(backbones, family):
    assert isinstance(load(backbones[family]), PackedBackbone) == (family in PACKED_FAMILIES)


@pytest.mark.parametrize(
    ("family", "text_config"),
    [
        ("qwen2_5_vl", {"layer_types": ["sliding_attention"] * 3, "sliding_window": 4}),
        ("smolvlm", {"model_type": "mistral", "sliding_window": 4}),
    ],
)
def test_a_packed_family_with_a_sliding_window_is_not_packed(
    backbones, tmp_path, family, text_config
):
    folder = shutil.copytree(backbones[family], tmp_path / "model")
    edit_config(folder, text_config | {"use_sliding_window": True})
    assert not isinstance(load(folder), PackedBackbone)


@pytest.mark.parametrize(
    ("kernel", "packed"), [("sdpa", True), ("eager", False), ("flex_attention", False)]
)
def test_the_attention_kernel_is_a_choice(backbones, kernel, packed):
    backbone = load(backbones["smolvlm"], {"attention": kernel})
    assert backbone.model.config._attn_implementation == kernel
    assert (backbone.language.config._attn_implementation == kernel) != packed
    assert isinstance(backbone, PackedBackbone) == packed


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: edit_config(f, model_type="llama"), "a llama model, which transformers"),
        (lambda f: edit_config(f, model_type="phi3_v"), "a phi3_v model, which transformers"),
        (lambda f: transformers.BlipConfig().save_pretrained(f), "does not take images as tokens"),
        (lambda f: edit_config(f, quantization_config={"quant_method": "fp8"}), "quantised"),
        (lambda f: (f / "chat_template.jinja").unlink(), "chat template"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_before_its_weights_are_fetched(hub, spoil, message):
    folder, wanted_weights = hub
    load("lab/tiny")
    assert wanted_weights == [False, True]
    wanted_weights.clear()
    spoil(folder)
    with pytest.raises(UserError, match=f"lab/tiny: .*{message}.*Choose an instruction-tuned"):
        load("lab/tiny")
    assert wanted_weights == [False]


def test_a_kernel_that_is_not_installed_is_refused_before_the_weights_are_fetched(hub):
    with pytest.raises(UserError, match="Change --attn_implementation"):
        load("lab/tiny", {"attention": "flash_attention_9"})
    assert hub[1] == [False]


@pytest.mark.parametrize("zero_stage", [None, 2, 3])
def test_under_zero_3_the_language_layers_never_go_to_the_device_whole(
    backbones, monkeypatch, zero_stage
):
    moved, to = set(), torch.Tensor.to

    def record(tensor, *args, **kwargs):
        if args and isinstance(args[0], torch.device):
            moved.add(tensor.data_ptr())
        return to(tensor, *args, **kwargs)

    monkeypatch.setattr(torch.Tensor, "to", record)
    backbone = load(backbones["qwen2_5_vl"], {"zero_stage": zero_stage})
    frozen = [w for name, w in backbone.language.layers.named_parameters() if "lora_" not in name]
    assert {weight.data_ptr() in moved for weight in frozen} == {zero_stage != 3}
    assert all(weight.data_ptr() in moved for weight in backbone.model.model.visual.parameters())


@pytest.mark.parametrize(
    ("bf16_rate", "flag", "dtype"),
    [
        (0.5, None, torch.float32),
        (1.1, None, torch.float32),
        (2.0, None, torch.bfloat16),
        (2.0, False, torch.float32),
        (0.5, True, torch.bfloat16),
    ],
)
def test_a_cpus_precision_is_the_flags_or_else_the_clearly_faster(
    backbones, monkeypatch, bf16_rate, flag, dtype
):
    monkeypatch.setattr(hardware, "has_fast_bf16", hardware.has_fast_bf16.__wrapped__)
    rates = {torch.bfloat16: bf16_rate, torch.float32: 1.0}
    monkeypatch.setattr(hardware, "matmul_flops", lambda _, dtype: rates[dtype])
    backbone = load(backbones["smolvlm"], {"cpu_bf16": flag})
    assert {weight.dtype for weight in backbone.model.model.vision_model.parameters()} == {dtype}
    assert backbone.lm_head.weight.dtype == torch.float32


def test_on_a_gpu_linear_attention_names_the_packages_that_make_it_fast(backbones, caplog):
    for family, device in (("qwen3_vl", "cuda"), ("qwen3_5", "cpu"), ("qwen3_5", "cuda")):
        assert not caplog.text
        config = transformers.AutoConfig.from_pretrained(backbones[family])
        with patch.object(kernels, "find_spec", lambda module: module == "fla"):
            kernels.warn_of_slow_linear_attention(config, torch.device(device))
    assert "Run pip install causal-conv1d." in caplog.text
