"""Find out early why a GPU cannot be used, where torch would fall back to the CPU or fail later."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import torch

from densejudge.errors import UserError

log = logging.getLogger(__name__)

_ON_THE_CPU = 'To run on the CPU instead, set CUDA_VISIBLE_DEVICES="".'
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_TIMEOUT_SECONDS = 60
# The oldest driver for each major version of CUDA. It also runs the later minor versions.
_OLDEST_DRIVER = {12: 525, 13: 580}


@dataclass(frozen=True)
class _Gpu:
    name: str
    uuid: str
    driver: int
    capability: int | None  # 86 for 8.6. Old drivers do not report it.


@dataclass(frozen=True)
class _TorchBuild:
    tag: str
    oldest_driver: int
    capabilities: range
    # Of torch and torchvision, if later releases lack this build.
    last_releases: tuple[str, str] | None = None


_BUILDS = (
    _TorchBuild("cu130", _OLDEST_DRIVER[13], range(75, 130)),
    _TorchBuild("cu126", _OLDEST_DRIVER[12], range(50, 100)),
    _TorchBuild("cu128", 570, range(100, 130), ("2.11.0", "0.26.0")),
)


@cache
def require_usable_gpu() -> None:
    """Refuse an NVIDIA GPU that torch cannot use. Having none, or hiding them all, is no fault."""
    named = _named_gpus()
    if named == [] or torch.version.hip:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of the same faults, and then goes on
        if torch.cuda.is_available():
            if named and len(named) > torch.cuda.device_count():
                _require_existing(named, _listed_gpus())
            _require_kernels()
            return
    if not (gpus := _listed_gpus()):
        if named:
            log.warning("CUDA_VISIBLE_DEVICES is set, but no GPU was found. This runs on the CPU.")
        return
    _require_existing(named or [], gpus)
    gpu = (_find(named[0], gpus) if named else None) or gpus[0]
    raise UserError(f"torch cannot use the {gpu.name}: {_cause_and_remedy(gpu)} {_ON_THE_CPU}")


@cache
def require_triton_compiler() -> None:
    """Triton compiles a Python extension when it first launches a kernel. For CUDA only."""
    if find_spec("triton") is None:  # torch and TRL then use other kernels
        return
    # The same compiler and headers as triton.runtime.build takes.
    compiler = os.environ.get("CC", shutil.which("gcc") or shutil.which("clang"))
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    headers = sysconfig.get_paths(scheme)["include"]
    need = "Triton compiles GPU kernels while the program runs"
    if compiler is None:
        raise UserError(
            f"{need}, and there is no gcc or clang on the PATH. Install one (`apt install "
            "build-essential`, or `module load gcc` on a cluster), or set CC to a C compiler."
        )
    if shutil.which(compiler) is None:
        raise UserError(
            f"{need}, and CC is {compiler!r}, which is not a program. Set CC to the path of a C "
            "compiler, with no flags, or unset it."
        )
    # The compiler is asked, because it may also find the headers through CPATH.
    result = subprocess.run(
        [compiler, "-fsyntax-only", f"-I{headers}", "-x", "c", "-"],
        input="#include <Python.h>\n",
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode == 0:
        return
    if not Path(headers, "Python.h").exists():
        python = f"python{sysconfig.get_python_version()}"
        raise UserError(
            f"{need}, and {headers} has no Python.h. Install Python's headers (`apt install "
            f"{python}-dev` or `dnf install {python}-devel`), or use a Python from conda or uv."
        )
    cause = next((line for line in result.stderr.splitlines() if "error" in line), "it failed")
    raise UserError(
        f"{need}, and {compiler} cannot compile Python.h ({cause.strip()}). Run `apt install "
        "build-essential`, or set CC to another C compiler."
    )


def _named_gpus() -> list[str] | None:
    """The entries of CUDA_VISIBLE_DEVICES, or None if it is not set."""
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return None
    # CUDA reads no further than -1. Slurm writes NoDevFiles for a job without GPUs.
    names = map(str.strip, value.split(","))
    return list(takewhile(lambda name: name not in ("", "-1", "NoDevFiles"), names))


def _find(name: str, gpus: list[_Gpu]) -> _Gpu | None:
    if name.isdecimal():
        return gpus[int(name)] if int(name) < len(gpus) else None
    return next((gpu for gpu in gpus if gpu.uuid.startswith(name)), None)


def _require_existing(named: list[str], gpus: list[_Gpu]) -> None:
    # A MIG instance has an id of its own, which the list of GPUs does not show.
    absent = [name for name in named if not name.startswith("MIG-") and not _find(name, gpus)]
    if gpus and absent:
        choices = ", ".join(f"{number} ({gpu.name})" for number, gpu in enumerate(gpus))
        raise UserError(
            f"CUDA_VISIBLE_DEVICES names GPU {absent[0]}, but this machine has only {choices}. "
            f"Name one of those, or unset it. {_ON_THE_CPU}"
        )


def _require_kernels() -> None:
    """Only this process's GPU counts: an old card beside it may just drive the screen."""
    index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
    major, minor = torch.cuda.get_device_capability(index)
    capability = 10 * major + minor
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    # A binary (sm) runs on later cards of its major version, and PTX (compute) on all later ones.
    if not built or any(
        int(number) <= capability and (kind == "compute" or int(number) // 10 == major)
        for kind, number in built
    ):
        return
    driver = next((gpu.driver for gpu in _listed_gpus()), _oldest_driver())
    has_others = torch.cuda.device_count() > 1
    other = ", or choose another GPU with CUDA_VISIBLE_DEVICES" if has_others else ""
    raise UserError(
        f"torch cannot use the {torch.cuda.get_device_name(index)}: torch {torch.__version__} has "
        f"no kernels for compute capability {major}.{minor}. "
        f"{_installation(driver, capability)}{other}. {_ON_THE_CPU}"
    )


def _cause_and_remedy(gpu: _Gpu) -> str:
    remedy = _installation(gpu.driver, gpu.capability)
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA. {remedy}."
    if gpu.driver < _oldest_driver():
        return (
            f"torch {torch.__version__} is built for CUDA {torch.version.cuda}, which needs driver "
            f"{_oldest_driver()} or newer, and this machine has {gpu.driver}. {remedy}."
        )
    return (
        f"CUDA does not start, though driver {gpu.driver} is new enough. "
        f"`{shlex.quote(sys.executable)} -c 'import torch; torch.cuda.init()'` prints the cause."
    )


def _oldest_driver() -> int:
    """The oldest driver that the installed torch runs on."""
    return _OLDEST_DRIVER.get(int((torch.version.cuda or "0").partition(".")[0]), 0)


def _installation(driver: int, capability: int | None) -> str:
    """How to get a torch that suits this driver and card, as a sentence without its full stop."""
    suitable = [b for b in _BUILDS if capability is None or capability in b.capabilities]
    if not suitable:
        return "No build of torch that densejudge supports has kernels for it: use another GPU"
    build = next((build for build in suitable if driver >= build.oldest_driver), None)
    if build is None:
        oldest = min(build.oldest_driver for build in suitable)
        return f"Update the NVIDIA driver to {_OLDEST_DRIVER[13]} or newer ({oldest} at the least)"
    packages = ("torch", "torchvision")
    releases = build.last_releases or [version(name).partition("+")[0] for name in packages]
    # Without the tag, pip would take the installed build as good enough.
    pins = " ".join(
        f"{name}=={at}+{build.tag}" for name, at in zip(packages, releases, strict=True)
    )
    return (
        f"Run `{shlex.quote(sys.executable)} -m pip install {pins} "
        f"--index-url https://download.pytorch.org/whl/{build.tag}`"
    )


def _listed_gpus() -> list[_Gpu]:
    """The GPUs that the driver knows, whatever torch and CUDA_VISIBLE_DEVICES make of them."""
    if shutil.which("nvidia-smi") is None:
        return []
    for fields in ("name,uuid,driver_version,compute_cap", "name,uuid,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            result = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise UserError(
                f"nvidia-smi does not answer. Restart the machine, or use another. {_ON_THE_CPU}"
            ) from None
        except OSError:  # a container without GPUs may have an empty file in its place
            return []
        rows = re.findall(r"^(.+), (GPU-\S+), (\d+)[\d.]*(?:, (\d+)\.(\d))?", result.stdout, re.M)
        if rows:
            return [
                _Gpu(name, uuid, int(driver), int(major + minor) if major else None)
                for name, uuid, driver, major, minor in rows
            ]
    said = (result.stdout + result.stderr).strip().partition("\n")[0].partition(". ")[0]
    # A login node has the program and no card. A job that was given no GPU finds no devices.
    if re.search("mismatch|communicate", said) and _has_nvidia_card():
        raise UserError(
            f"this machine has an NVIDIA GPU, but its driver does not work ({said}). Restart the "
            f"machine, and install the driver again if nvidia-smi still fails. {_ON_THE_CPU}"
        )
    return []


def _has_nvidia_card() -> bool:
    """By PCI's codes for NVIDIA and for display controllers, which need no driver to be read."""
    return any(
        vendor.read_text().startswith("0x10de")
        and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )
