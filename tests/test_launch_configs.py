"""The launch configs that ship, through the real `accelerate launch`."""

import pytest

from tests.support.runs import ROOT, free_port, launch

CONFIGS = sorted((ROOT / "recipes/accelerate").glob("*.yaml"))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_a_launch_keeps_the_gpus_that_the_user_chose(config, tmp_path):
    script = tmp_path / "show.py"
    # One write, so that two processes' lines cannot be mixed.
    script.write_text("import os; os.write(1, b'visible: ' + os.environb[b'CUDA_VISIBLE_DEVICES'])")
    processes = 1 if config.stem == "one_gpu" else 2
    result = launch(
        *("--config_file", config, "--num_machines", 1, "--num_processes", processes),
        *("--main_process_ip", "127.0.0.1", "--main_process_port", free_port(), script),
        CUDA_VISIBLE_DEVICES="5,3",
    )
    assert result.stdout.count("visible: 5,3") == processes, result.stderr[-3000:]
