"""The benchmark's code keeps running. What it measures is no test's business."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gpu_check
import pytest

from benchmarking import (
    against,
    bench,
    caching,
    grpo,
    loading,
    memory,
    reading,
    scoring,
    serving,
    waste,
)
from benchmarking.bench import Bench
from densejudge import UserError
from densejudge.models.settings import BackboneSettings
from tests.support.datasets import write_graded_blocks
from tests.support.runs import ROOT, preloaded_context, python

pytestmark = pytest.mark.usefixtures("in_a_hurry")


@pytest.mark.parametrize(
    ("module", "lines"),
    [(scoring, 2), (caching, 2), (grpo, 1), (memory, 2), (serving, 2)],
)
@pytest.mark.slow
def test_each_measurement_runs_on_a_tiny_backbone(
    backbones, dino, tmp_path, monkeypatch, module, lines
):
    if module in (caching, serving):  # their recipes have a second encoder
        monkeypatch.setattr(
            "densejudge.models.comparison.encoder.model_path", lambda *_, **__: dino
        )
    backbone = BackboneSettings(model=str(backbones["qwen3_vl"]), image_size=32)
    data = write_graded_blocks(tmp_path / "data", 16)
    measured = list(module.measure(Bench(backbone, tmp_path, quick=True, data=data)))
    assert len(measured) == lines
    assert all(0 < line.value < math.inf for line in measured)
    if module is caching:
        assert measured[0].detail.endswith("the losses differ by at most 0")


@pytest.mark.slow
def test_the_reading_measurement_runs_on_a_tiny_backbone(backbones, tmp_path, monkeypatch):
    def check_output(command, env):
        result = python(command[1:], env)
        result.check_returncode()
        return result.stdout

    # Its processes then start without importing torch again.
    monkeypatch.setattr(reading, "subprocess", SimpleNamespace(check_output=check_output))
    monkeypatch.setattr(bench, "get_context", lambda _: preloaded_context())
    backbone = BackboneSettings(model=str(backbones["smolvlm"]), image_size=32)
    measured = list(reading.measure(Bench(backbone, tmp_path, quick=True)))
    assert len(measured) == 5
    assert all(0 <= line.value < math.inf for line in measured)


@pytest.mark.slow
def test_the_counts_of_waste_meet_their_goals(backbones, tmp_path):
    data = write_graded_blocks(tmp_path / "data", 16)
    measured = waste.measure(Bench(BackboneSettings(), tmp_path, quick=True, data=data))
    assert [line.value for line in measured] == [0, 1, 1, 1]


@pytest.mark.slow
def test_the_measurements_of_loading_and_of_another_checkout_run(backbones, tmp_path, monkeypatch):
    def run(command, env, **_):  # its process then starts without importing torch again
        return python(command[1:], env)

    monkeypatch.setattr(against, "subprocess", SimpleNamespace(run=run))
    backbone = BackboneSettings(model=str(backbones["qwen3_vl"]), image_size=32)
    quick = Bench(backbone, tmp_path, quick=True, data=write_graded_blocks(tmp_path / "data", 16))
    measured = [
        *loading.measure_workers(quick),
        *loading.measure_first_step(quick),
        *against.measure(quick, ROOT),
    ]
    assert len(measured) == 7
    assert all(0 < line.value < math.inf for line in measured)


@pytest.mark.slow
def test_the_gpu_check_runs_with_a_tiny_model():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        [ROOT / "scripts/gpu_check.sh", "--tiny", "--threads", "1"],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-6000:]
    assert (
        len(re.findall(r"MFU.* [1-9][\d,]* tokens a second.* GB at the peak", result.stdout)) == 4
    )
    assert "All three judges trained, saved, reloaded and graded" in result.stdout


@pytest.mark.cpu
def test_without_a_gpu_the_check_does_not_build_the_large_model():
    with pytest.raises(UserError, match=r"no GPU was found.*--tiny"):
        gpu_check.main([])
