import json
import re
import shutil
from importlib import import_module

import pytest
from safetensors.torch import load_file

from densejudge import UserError
from densejudge.train import autoeval_p, prm


@pytest.fixture
def no_weights(backbones, tmp_path):
    def copy(family):
        ignore = shutil.ignore_patterns("*.safetensors")
        return shutil.copytree(backbones[family], tmp_path / family, ignore=ignore)

    return copy


@pytest.fixture(autouse=True)
def steady_machine(monkeypatch):
    monkeypatch.setattr("densejudge.train.estimating.machine._measured_flops", lambda *_: 1e11)


def numbers(pattern, text):
    return [float(found.replace(",", "")) for found in re.findall(pattern, text)]


@pytest.mark.parametrize(
    ("kind", "family", "stages"),
    [
        ("prm", "qwen3_vl_moe", ["Training"]),
        ("autoeval_s", "gemma3", ["Training"]),
        ("autoeval_p", "qwen3_5", ["Warm-up", "GRPO"]),
        ("autoeval_p", "smolvlm", ["Warm-up", "GRPO"]),
    ],
)
def test_a_dry_run_needs_no_weights_and_writes_nothing(
    flags, lit_flags, no_weights, tmp_path, capsys, monkeypatch, kind, family, stages
):
    model = no_weights(family)
    monkeypatch.chdir(tmp_path)
    words = (flags if kind == "prm" else lit_flags)(tmp_path / "run", model=model, max_steps=7)
    import_module(f"densejudge.train.{kind}").main([*words, "--dry_run"])
    output = capsys.readouterr().out
    assert re.findall(r"(\S+): 7 steps", output) == stages
    estimates = numbers(r"Peak memory about (\S+) GB", output) + numbers(r"or (\S+) s a", output)
    assert len(estimates) == 2 * len(stages)
    assert min(estimates) > 0
    assert [path.name for path in tmp_path.iterdir()] == [family]


def test_it_counts_the_episodes_and_weights_that_the_run_then_has(flags, tmp_path, capsys):
    words = flags(tmp_path, vision_tuning="lora", max_steps=1, max_scored_episodes=1)
    prm.main([*words, "--dry_run"])
    output = capsys.readouterr().out
    prm.main(words)
    split = json.loads((tmp_path / "split.json").read_text())
    for part in ("train", "validation", "test"):
        assert numbers(rf"{part} +(\d+) episodes", output) == [len(split[part])]
    saved = load_file(tmp_path / "model.safetensors")
    assert numbers(r"weights: (\S+) of", output) == [sum(w.numel() for w in saved.values())]
    in_tower = sum(weight.numel() for name, weight in saved.items() if ".tower." in name)
    assert numbers(r"vision tower ([\d,]+)", output) == [in_tower]


def test_its_estimate_follows_the_models_size_and_the_settings(flags, no_weights, tmp_path, capsys):
    model = no_weights("qwen2_5_vl")
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["intermediate_size"] = 100_000_000  # 28.8 billion weights in 3 layers
    (model / "config.json").write_text(json.dumps(config))

    def estimate(part, **changes):
        options = {"model": model, "lora_rank": 0, "use_cpu": True, "language_layers": 3} | changes
        prm.main([*flags(tmp_path / "run", **options), "--dry_run"])
        output = capsys.readouterr().out
        assert "It will not fit" in output or part == "weights"
        return numbers(rf"[(,] ?{part} ([\d.]+)", output)[0]

    assert estimate("weights") == pytest.approx(28.8 * 4, abs=0.1)
    assert estimate("gradients and optimiser", full_fine_tuning=True) == pytest.approx(
        28.8 * 12, abs=0.2
    )
    usual = estimate("activations")
    assert estimate("activations", activation_checkpointing=True) < 0.6 * usual
    assert estimate("activations", per_device_train_batch_size=1) < 0.5 * usual


def test_for_other_gpus_it_takes_their_recipe_precision_and_number(
    flags, no_weights, tmp_path, capsys
):
    model = no_weights("qwen2_5_vl")
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["intermediate_size"] = 20_000_000  # 5.76 billion weights in 3 layers
    (model / "config.json").write_text(json.dumps(config))

    def dry_run(gpus, **changes):
        options = {"config": None, "model": model, "language_layers": None, "lora_rank": 0}
        options |= {"max_steps": None, "gpus": gpus} | changes
        prm.main([*flags(tmp_path / "run", **options), "--dry_run"])
        return capsys.readouterr().out

    h100, a100 = dry_run("8xH100"), dry_run("8 x a100")
    assert "100 steps of up to 32 episodes (batch 1 × accumulation 4 × 8 processes)" in h100
    assert numbers(r", weights ([\d.]+)", h100) == [pytest.approx(5.76 * 2, abs=0.1)]
    assert "of the 80 GB there is" in h100
    [slower], [faster] = (numbers(r"or (\S+) s a step", text) for text in (a100, h100))
    assert slower / faster == pytest.approx(989 / 312, rel=0.02)
    assert "It fits only with zero2.yaml" in dry_run(
        "8xH100", full_fine_tuning=True, frames_per_example=2
    )
    assert not (tmp_path / "run").exists()


def test_it_has_every_stage(flags, lit_flags, tmp_path, capsys):
    scoring = ["Validating 1 checkpoint(s)", "Testing the best"]
    prm.main([*flags(tmp_path, memory=True, gpus="H100"), "--dry_run"])
    autoeval_p.main([*lit_flags(tmp_path, gpus="2xH100", plain_grpo=False), "--dry_run"])
    stages = re.findall(r"^(\w.*?): (?:about|\d+ steps)", capsys.readouterr().out, re.M)
    assert stages == [
        *("Training", scoring[0], "Summarising for the memory", "The memory", scoring[1], "In all"),
        *("The connector", "Warm-up", *scoring, "GRPO", *scoring, "In all"),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--gpus", "8xH100"], "--gpus only names the machine that --dry_run estimates for"),
        (["--gpus", "8", "--dry_run"], "--gpus is '8'. Write a number and a card, such as 8xH100"),
        (["--gpus", "0xH100", "--dry_run"], "--gpus is '0xH100'"),
        (["--gpus", "8xH10", "--dry_run"], "The cards: B200, H200, H100"),
    ],
)
def test_gpus_that_it_does_not_know_are_refused(words, message):
    with pytest.raises(UserError, match=message):
        prm.main(words)
