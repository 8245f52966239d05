"""The benchmark's code keeps running. What it measures is no test's business."""

import math

import pytest

from benchmarking import caching, grpo, memory, reading, scoring, serving, throughput
from benchmarking.bench import Bench
from densejudge.models.settings import BackboneSettings


@pytest.mark.parametrize(
    ("module", "lines"),
    [(scoring, 2), (caching, 2), (grpo, 1), (memory, 2), (serving, 2), (throughput, 4)],
)
def test_each_measurement_runs_on_a_tiny_backbone(backbones, tmp_path, module, lines):
    backbone = BackboneSettings(model=str(backbones["qwen3_vl"]), image_size=32)
    measured = list(module.measure(Bench(backbone, tmp_path, quick=True)))
    assert len(measured) == lines
    assert all(0 < line.value < math.inf for line in measured)
    if module is caching:
        assert measured[0].detail.endswith("the losses differ by at most 0")


def test_the_reading_measurement_runs_on_a_tiny_backbone(backbones, tmp_path):
    backbone = BackboneSettings(model=str(backbones["smolvlm"]), image_size=32)
    measured = list(reading.measure(Bench(backbone, tmp_path, quick=True)))
    assert len(measured) == 5
    assert all(0 <= line.value < math.inf for line in measured)
