"""The benchmark's code keeps running. What it measures is no test's business."""

import math
from types import SimpleNamespace

import pytest

from benchmarking import bench, caching, grpo, memory, reading, scoring, serving, throughput
from benchmarking.bench import Bench
from densejudge.models.settings import BackboneSettings
from tests.support.datasets import write_graded_blocks
from tests.support.runs import preloaded_context, python

pytestmark = pytest.mark.usefixtures("in_a_hurry")


@pytest.mark.parametrize(
    ("module", "lines"),
    [(scoring, 2), (caching, 2), (grpo, 1), (memory, 2), (serving, 2), (throughput, 4)],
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
