"""Processes that can render. Nothing here imports MuJoCo until it runs inside one.

Even a single worker is a process of its own: once OSMesa is loaded, creating a torch optimiser
in the same process can crash it.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec

from densejudge.errors import UserError


def start_workers(count: int) -> ProcessPoolExecutor:
    """A pool that has been seen to render, or an error that says what to install."""
    if missing := [name for name in ("metaworld", "mujoco") if find_spec(name) is None]:
        raise UserError(
            f"The simulator needs {' and '.join(missing)}. Run pip install 'densejudge[sim]'."
        )
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), initializer=_prepare)
    if reason := pool.submit(_why_rendering_fails).result():
        pool.shutdown()
        raise UserError(
            f"MuJoCo cannot render ({reason}). Without a screen it needs OSMesa: "
            "apt install libosmesa6 on Debian or Ubuntu, dnf install mesa-libOSMesa on Fedora."
        )
    return pool


def _prepare() -> None:
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "osmesa")
    os.environ.setdefault("LP_NUM_THREADS", "1")  # so that a worker is one core


def _why_rendering_fails() -> str | None:
    try:
        import mujoco

        mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8).close()
    except Exception as error:  # each OpenGL binding reports a missing library in its own way
        backend = os.environ.get("MUJOCO_GL", "default")
        return f"backend {backend}, {type(error).__name__}"
    return None
