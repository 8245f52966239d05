"""Pictures of a scene. A camera needs a process that is set up to render (`workers.py`)."""

import atexit
from functools import cache

import mujoco
import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.simulation.scenes import build_model
from densejudge.data_prep.simulation.tasks import IMAGE_SIZE, SceneName, Vector

# Each view looks across the line along which the fingers close and the item travels.
_PROP_VIEW = {"lookat": (0.03, 0.67, 0.08), "distance": 0.46, "azimuth": 180, "elevation": -32}
VIEWS = {
    "drawer": {"lookat": (0, 0.635, 0.125), "distance": 0.59, "azimuth": 168, "elevation": -30},
    "mats": {"lookat": (0.03, 0.65, 0.105), "distance": 0.57, "azimuth": 180, "elevation": -32},
    **dict.fromkeys(("buttons", "sponge", "pot"), _PROP_VIEW),
}


class Camera:
    def __init__(self, scene: SceneName, with_carton: bool) -> None:
        self._model = build_model(scene, with_carton)
        self._model.vis.map.znear = 0.1 / self._model.stat.extent
        self._data = mujoco.MjData(self._model)
        self._renderer = mujoco.Renderer(self._model, IMAGE_SIZE, IMAGE_SIZE)
        atexit.register(self._renderer.close)  # any later, its library would be unloaded
        for effect in ("mjRND_SHADOW", "mjRND_REFLECTION", "mjRND_SKYBOX"):
            self._renderer.scene.flags[getattr(mujoco.mjtRndFlag, effect)] = False
        self._view = mujoco.MjvCamera()
        for setting, value in VIEWS[scene].items():
            setattr(self._view, setting, value)
        self._shown = mujoco.MjvOption()
        self._shown.sitegroup[:] = 0  # Meta-World's goal markers are sites

    def render(self, pose: Vector) -> NDArray[np.uint8]:
        self._data.qpos = pose
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        self._renderer.update_scene(self._data, self._view, self._shown)
        return self._renderer.render()


@cache
def shared_camera(scene: SceneName, with_carton: bool = True) -> Camera:
    return Camera(scene, with_carton)
