"""Machines with GPUs, as stand-ins for nvidia-smi and torch.cuda. The compiler is the real one."""

import re
import shutil
import sysconfig

import pytest
import torch

from densejudge import UserError, gpu
from densejudge.pretrained import chosen_device

A100, V100, B200 = ("A100", "8.0"), ("V100", "7.0"), ("B200", "10.0")
CUDA_13_KERNELS = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
GCC = shutil.which("gcc")


@pytest.fixture(autouse=True)
def unchecked():
    checks = (gpu.require_usable_gpu, gpu.require_triton_compiler)
    for check in checks:
        check.cache_clear()
    yield
    for check in checks:
        check.cache_clear()


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`usable` are the cards that torch sees, and `smi` replaces the script of nvidia-smi."""

    def build(*cards, driver=580, cuda="13.0", usable=(), visible=None, smi=None):
        rows = [f"{name}, GPU-{n}abc, {driver}.65.06, {cc}" for n, (name, cc) in enumerate(cards)]
        listing = "\n".join(f"echo '{row}'" for row in rows) or "echo No devices were found; exit 6"
        write_program(tmp_path / "nvidia-smi", smi or listing)
        for number in range(len(cards)):
            (tmp_path / str(number)).mkdir()
            (tmp_path / f"{number}/vendor").write_text("0x10de\n")
            (tmp_path / f"{number}/class").write_text("0x030200\n")
        monkeypatch.setattr(gpu, "_PCI_DEVICES", tmp_path)
        monkeypatch.setattr(gpu, "version", {"torch": "2.14.1+cpu", "torchvision": "0.29.1"}.get)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        for name, stand_in in {
            "is_available": lambda: bool(usable),
            "device_count": lambda: len(usable),
            "get_device_name": lambda n: usable[n][0],
            "get_device_capability": lambda n: tuple(map(int, usable[n][1].split("."))),
            "get_arch_list": lambda: CUDA_13_KERNELS,
        }.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)

    return build


@pytest.mark.parametrize(
    ("card", "state", "cause", "remedy"),
    [
        (
            A100,
            {"driver": 535},
            "needs driver 580",
            "torch==2.14.1+cu126 torchvision==0.29.1+cu126",
        ),
        (B200, {"driver": 570}, "has 570", "torch==2.11.0+cu128 torchvision==0.26.0+cu128"),
        (A100, {"driver": 470}, "has 470", "Update the NVIDIA driver"),
        (A100, {"cuda": None}, "without CUDA", "whl/cu130`"),
        (V100, {"cuda": None}, "without CUDA", "whl/cu126`"),
        (V100, {"usable": [V100]}, "compute capability 7.0", "whl/cu126`"),
        (("K80", "3.7"), {"driver": 470}, "has 470", "use another GPU"),
        (A100, {}, "does not start", "torch.cuda.init()"),
    ],
)
def test_an_unusable_gpu_is_refused_with_cause_and_remedy(machine, card, state, cause, remedy):
    machine(card, **state)
    message = f'{card[0]}: .*{cause}.*{re.escape(remedy)}.*CUDA_VISIBLE_DEVICES=""'
    with pytest.raises(UserError, match=message):
        chosen_device()
    assert chosen_device("cpu").type == "cpu"


def test_a_driver_too_old_to_report_capabilities_is_refused(machine):
    machine(A100, smi='case "$1" in *compute_cap*) exit 2;; esac; echo "A100, GPU-0, 470.57.02"')
    with pytest.raises(UserError, match="has 470"):
        chosen_device()


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles"])
def test_hidden_gpus_mean_the_cpu(machine, visible):
    machine(A100, driver=470, visible=visible)
    assert chosen_device().type == "cpu"


BROKEN = 'echo "NVIDIA-SMI has failed because it couldn\'t communicate with the driver."; exit 9'


@pytest.mark.parametrize("smi", [None, BROKEN])
def test_a_login_node_runs_on_the_cpu(machine, smi):
    machine(smi=smi)
    assert chosen_device().type == "cpu"


def test_a_card_without_a_working_driver_is_refused(machine):
    machine(A100, smi=BROKEN)
    with pytest.raises(UserError, match=r"driver does not work \(NVIDIA-SMI has failed"):
        chosen_device()


@pytest.mark.parametrize(("visible", "usable"), [("2", []), ("0,2", [A100]), ("GPU-f", [])])
def test_naming_a_gpu_that_does_not_exist_is_refused(machine, visible, usable):
    machine(A100, A100, visible=visible, usable=usable)
    with pytest.raises(UserError, match=r"names GPU (2|GPU-f), .*only 0 \(A100\), 1 \(A100\)"):
        gpu.require_usable_gpu()


@pytest.mark.parametrize("card", [A100, ("L4", "8.9"), ("a later card", "13.0")])
def test_a_usable_gpu_passes_without_nvidia_smi_being_run(machine, tmp_path, card):
    machine(card, V100, usable=[card, V100], smi=f"echo > {tmp_path}/ran")
    gpu.require_usable_gpu()
    assert not (tmp_path / "ran").exists()


def test_the_machine_is_checked_once(machine, tmp_path):
    machine(smi=f"echo run >> {tmp_path}/runs")
    chosen_device()
    runs = (tmp_path / "runs").read_text()
    chosen_device()
    assert (tmp_path / "runs").read_text() == runs


class TestTritonCompiler:
    @pytest.fixture(autouse=True)
    def headers(self, tmp_path, monkeypatch):
        monkeypatch.setattr(gpu, "find_spec", lambda _: object())
        monkeypatch.setattr(sysconfig, "get_paths", lambda _: {"include": str(tmp_path)})
        for name in ("CC", "CPATH", "C_INCLUDE_PATH"):
            monkeypatch.delenv(name, raising=False)

    def test_none_on_the_path_is_refused(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(UserError, match="no gcc or clang"):
            gpu.require_triton_compiler()

    def test_a_cc_that_is_no_program_is_refused(self, monkeypatch):
        monkeypatch.setenv("CC", "ccache gcc")
        with pytest.raises(UserError, match="CC is 'ccache gcc'"):
            gpu.require_triton_compiler()

    @pytest.mark.skipif(GCC is None, reason="needs gcc")
    def test_it_is_refused_until_the_headers_compile(self, tmp_path):
        with pytest.raises(UserError, match=r"has no Python\.h.*-dev"):
            gpu.require_triton_compiler()
        (tmp_path / "Python.h").write_text("#include <absent.h>\n")
        with pytest.raises(UserError, match=r"cannot compile Python\.h.*absent\.h"):
            gpu.require_triton_compiler()
        (tmp_path / "Python.h").write_text("int declared;\n")
        gpu.require_triton_compiler()
