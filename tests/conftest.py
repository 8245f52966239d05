import gc
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.datasets import write_blocks

# Before anything imports the Hub client: no test may depend on the network.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["DENSEJUDGE_CACHE_GB"] = "0"  # nor on what another left on disk
os.environ["HF_HUB_CACHE"] = str(Path(__file__).with_name("no-such-cache"))

HAS_GPU = pytest.StashKey[bool]()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


gc.set_threshold(50_000)  # or a fifth of torch's import goes on finding no garbage


@pytest.hookimpl(tryfirst=True)  # before -m selects by the marks
def pytest_collection_modifyitems(items):
    """Mark what trains or opens a browser as slow, and start with the slowest files.

    No worker is then left with one of those at the end.
    """
    for item in items:
        if {"flags", "browser"}.intersection(item.fixturenames):
            item.add_marker("slow")
    slow = ("test_processes", "test_grpo", "test_benchmark", "test_wheel", "test_report")
    items.sort(key=lambda item: (item.path.stem not in slow, item.path.parent.name != "train"))


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """Each Trainer collects garbage, which takes longer over all that is alive than a tiny run."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test marked `cpu` sees no GPU, nor do the fixtures and processes that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("cpu") or item.get_closest_marker("forks"):
            import torch

            # CUDA reads the variable once. It must do so first, or later tests would lose the GPU.
            item.stash[HAS_GPU] = torch.cuda.is_available()
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setattr(torch.cuda, "device_count", lambda: 0)
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Beside a GPU, autograd has threads that a fork loses, so a test that forks starts afresh."""
    if not (pyfuncitem.get_closest_marker("forks") and pyfuncitem.stash[HAS_GPU]):
        return None
    result = subprocess.run(
        [sys.executable, "-m", "pytest", pyfuncitem.nodeid],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-6000:]
    return True


@pytest.fixture(scope="session")
def real_data():
    if "DENSEJUDGE_REAL_DATA" not in os.environ:
        pytest.skip("DENSEJUDGE_REAL_DATA does not name the folder of real recordings")
    return Path(os.environ["DENSEJUDGE_REAL_DATA"]).resolve()


@pytest.fixture
def in_float32(monkeypatch):
    """A judge that is loaded answers exactly as in its run, even on a CPU with fast bf16."""
    monkeypatch.setattr("densejudge.models.hardware.has_fast_bf16", lambda _: False)


@pytest.fixture(scope="module")
def in_a_hurry():
    from tests.support.hurry import hurried

    with hurried():
        yield


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """A folder that `write` fills once, for all the workers of this run."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    shared.mkdir(exist_ok=True)

    def folder(name, write):
        with FileLock(shared / f"{name}.lock"):
            if not (done := shared / f"{name}.done").exists():
                write(shared / name)
                done.touch()
        return shared / name

    return folder


@pytest.fixture(scope="session")
def backbones(once):
    import torch

    from tests.support.backbones import ALL_FAMILIES, save_tiny_backbone

    torch.set_num_threads(1)  # more only get in each other's way on tensors this small
    return {name: once(name, partial(save_tiny_backbone, name)) for name in ALL_FAMILIES}


@pytest.fixture(scope="session")
def dino(once):
    from tests.support.backbones import save_tiny_dino

    return once("dino", save_tiny_dino)


@pytest.fixture
def tiny_general(once, dino, monkeypatch):
    """`general` is an untrained judge on a tiny DINOv2, so that it needs no download."""
    from densejudge.models import loading
    from tests.support.few_shot import save_untrained

    folder = once("tiny-general", partial(save_untrained, dino))
    monkeypatch.setattr(loading, "GENERAL_FOLDER", folder)
    return folder


@pytest.fixture(scope="session", params=["smolvlm", "qwen2_5_vl", "qwen3_vl"])
def backbone(request, backbones):
    return backbones[request.param]


@pytest.fixture(scope="session")
def blocks(once):
    return once("blocks", write_blocks)


@pytest.fixture(scope="session")
def flags(backbones, blocks):
    """The command line of a quick run. A keyword changes a flag, and None takes it away."""

    def build(output_dir, **changes):
        values = {
            "config": "smolvlm2_cpu",
            "model": backbones["smolvlm"],
            "data": blocks,
            "output_dir": output_dir,
            "image_size": 32,
            "language_layers": 2,
            "max_steps": 2,
            "save_steps": 1000,
            "frames_per_example": 5,
            "robopulse": "none",
            "bf16": False,
            "threads": 1,
            "disable_tqdm": True,
        } | changes
        is_default_prm = values["config"] == "smolvlm2_cpu" and values["frames_per_example"]
        if is_default_prm and "init_from" not in values:  # that recipe's DINOv2 is not here
            values.setdefault("comparison_model", "none")
        return [str(w) for key, v in values.items() if v is not None for w in (f"--{key}", v)]

    return build


@pytest.fixture(scope="session")
def trained_on(flags, once):
    from densejudge.train.prm import main
    from tests.support.hurry import hurried

    def train(backbone, folder):
        with hurried():
            options = {"max_steps": 160, "save_steps": 80, "learning_rate": 3e-3}
            main(flags(folder, model=backbone, augmentation_rate=0.1, **options))

    return lambda backbone: once(f"run-{backbone.name}", partial(train, backbone))


@pytest.fixture(scope="session")
def trained(backbone, trained_on):
    """The folder of a run on `blocks`, for each family."""
    return trained_on(backbone)
