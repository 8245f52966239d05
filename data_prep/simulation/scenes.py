"""The MuJoCo scenes: Meta-World's model files, with our props and a retuned gripper."""

from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np

from densejudge.data_prep.simulation.tasks import (
    BLOCK_WIDTH,
    BLUE_MAT,
    HANDLE_CLOSED,
    HANDLE_WIDTH,
    MAT_RADIUS,
    YELLOW_MAT,
    SceneName,
)

Triple = tuple[float, float, float]

CARTON_HALF_SIZE = (0.023, 0.023, 0.075)
BUTTON_TOP, BUTTON_TRAVEL, RESET_BUTTON = 0.05, 0.02, (0, 0.1, 0)
WIPE_LENGTH = 0.13
HIDDEN_GROUP = 4
RED, BLUE, YELLOW = (0.9, 0.08, 0.08), (0.1, 0.3, 0.95), (1, 0.85, 0.05)
FIRM_CONTACT = {"solref": [0.01, 1], "solimp": [0.95, 0.99, 0.001, 0.5, 2]}


def build_model(scene: SceneName, with_carton: bool) -> mujoco.MjModel:
    """The carton's joint comes last, so the two forms of a scene share all other coordinates."""
    file = "sawyer_drawer.xml" if scene == "drawer" else "sawyer_pick_place_v3.xml"
    spec = mujoco.MjSpec.from_file(str(_metaworld_models() / file))
    spec.option.timestep = 0.005
    spec.option.tolerance = 1e-6
    spec.option.cone = mujoco.mjtCone.mjCONE_PYRAMIDAL
    _retune_arm(spec)
    _plain_backdrop(spec)
    if scene == "drawer":
        _customise_drawer(spec)
    elif scene == "mats":
        _add_block_and_mats(spec)
    else:
        {"buttons": _add_buttons, "sponge": _add_sponge, "pot": _add_pot}[scene](spec, _prop(spec))
    if with_carton:
        _add_carton(spec)
    return spec.compile()


def _metaworld_models() -> Path:
    # Importing Meta-World would register all its environments, and only its files are needed.
    package = find_spec("metaworld")
    assert package is not None
    assert package.origin is not None
    return Path(package.origin).parent / "assets" / "sawyer_xyz"


def _retune_arm(spec: mujoco.MjSpec) -> None:
    """Make the hand follow its target closely, so that a frame shows nearly the whole state."""
    weld = spec.equalities[0]
    weld.data = [0, 0, 0, 0, 0, 0, -1, 0, 0, 0, 5]  # as Meta-World sets it when it loads a model
    weld.solref = [0.01, 1]
    weld.solimp = [0.99, 0.999, 0.001, 0.5, 2]
    for body in spec.body("base").find_all("body"):
        body.gravcomp = 1  # or the elbow sags, and the joints tell the time
    for joint in spec.joints:
        if joint.name in ("r_close", "l_close"):
            joint.range = [0, 0.04] if joint.name == "r_close" else [-0.04, 0]
            joint.armature, joint.damping = 1, 125
            joint.solref_limit = [0.01, 1]
    for finger in spec.actuators:
        finger.gainprm[0], finger.biasprm[1] = 40, 0  # a constant force, in newtons
    spec.add_equality(
        type=mujoco.mjtEq.mjEQ_JOINT,
        name1="r_close",
        name2="l_close",
        data=[0, -1, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        solref=[0.01, 1],
    )
    for geom in spec.body("base").find_all("geom"):
        if geom.type == mujoco.mjtGeom.mjGEOM_MESH and geom.rgba[0] > 2 * geom.rgba[1]:
            geom.rgba = [0.95, 0.95, 0.95, 1]  # red is kept for the thing to take hold of
        elif geom.name in ("leftpad_geom", "rightpad_geom"):
            geom.rgba = [0.05, 0.05, 0.05, 1]
        elif geom.name in ("leftclaw_it", "rightclaw_it"):
            geom.contype = geom.conaffinity = 0  # the pads cover them


def _plain_backdrop(spec: mujoco.MjSpec) -> None:
    """Flat colours render several times faster than textures, and compress better."""
    for geom in spec.body("RetainingWall").geoms:
        geom.group, geom.conaffinity = HIDDEN_GROUP, 0
    for geom in [*spec.worldbody.geoms, *spec.body("tablelink").geoms]:
        geom.group = HIDDEN_GROUP
    _add_box(spec.worldbody, (0, 0.6, -0.01), (3, 3, 0.01), (0.46, 0.45, 0.43), solid=False)


def _customise_drawer(spec: mujoco.MjSpec) -> None:
    """Give the drawer a colour of its own, and a handle that the fingers can close around."""
    spec.body("drawercase_link").geoms[0].rgba = [0.12, 0.3, 0.16, 1]
    drawer = spec.body("drawer_link")
    rails = drawer.joints[0]
    rails.armature, rails.damping, rails.frictionloss = 2, 40, 6  # or a flick would shut it
    rails.solref_limit = [0.01, 1]
    drawer.geoms[0].rgba = [1, 0.75, 0.35, 1]
    for geom in drawer.geoms:
        if geom.name == "objGeom" or geom.type == mujoco.mjtGeom.mjGEOM_CAPSULE:
            geom.group, geom.contype, geom.conaffinity = HIDDEN_GROUP, 0, 0
    bar, half = HANDLE_CLOSED[1] - 0.89, HANDLE_WIDTH / 2
    _add_box(drawer, (0, bar, 0), (0.065, half, half), RED)
    for x in (-0.06, 0.06):
        _add_box(drawer, (x, (bar - 0.09) / 2, 0), (0.005, -(bar + 0.09) / 2, 0.005), RED)
    drawer.add_site(name="item", pos=[0, bar, 0])


def _add_block_and_mats(spec: mujoco.MjSpec) -> None:
    block, half = spec.body("obj"), BLOCK_WIDTH / 2
    block.geoms[0].group = HIDDEN_GROUP
    block.geoms[0].contype = block.geoms[0].conaffinity = 0
    block.mass, block.inertia = 0.2, [1e-4] * 3
    _add_box(block, (0, 0, 0), (half, half, half), RED)
    block.add_site(name="item")
    for (x, y, _), colour in ((BLUE_MAT, BLUE), (YELLOW_MAT, YELLOW)):
        _add_disc(spec.worldbody, (x, y, 0), MAT_RADIUS, 0.001, colour)


def _prop(spec: mujoco.MjSpec) -> mujoco.MjsBody:
    """In place of the block: a body that is put anywhere on the table, and cannot be pushed."""
    prop = spec.body("obj")
    prop.pos, prop.geoms[0].group = [0, 0, 0], HIDDEN_GROUP
    prop.geoms[0].contype = prop.geoms[0].conaffinity = 0
    for joint, axis in zip((prop.joints[0], prop.add_joint()), np.eye(3), strict=False):
        joint.type, joint.axis, joint.armature = mujoco.mjtJoint.mjJNT_SLIDE, axis, 10
        joint.limited, joint.frictionloss = False, 500
    prop.add_site(name="item")
    return prop


def _add_buttons(_: mujoco.MjSpec, prop: mujoco.MjsBody) -> None:
    _add_box(prop, (0, 0.05, 0.012), (0.05, 0.1, 0.012), (0.8, 0.8, 0.85), solid=False)
    for place, colour in (((0, 0, 0), RED), (RESET_BUTTON, (0.05, 0.05, 0.05))):
        button = prop.add_body(pos=place, mass=0.05, inertia=[1e-4] * 3, explicitinertial=True)
        button.gravcomp = 1
        spring = {"stiffness": 60, "damping": 3, "armature": 0.01, "range": [0, BUTTON_TRAVEL]}
        button.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 0, -1), limited=True, **spring)
        _add_box(button, (0, 0, BUTTON_TOP - 0.013), (0.03, 0.03, 0.013), colour)


def _add_sponge(spec: mujoco.MjSpec, prop: mujoco.MjsBody) -> None:
    _add_box(spec.body("hand"), (0.062, 0, 0), (0.016, 0.025, 0.035), BLUE, solid=False)
    _add_box(prop, (0, WIPE_LENGTH / 2, 0), (0.12, 0.008, 0.001), YELLOW, solid=False)


def _add_pot(spec: mujoco.MjSpec, prop: mujoco.MjsBody) -> None:
    _add_box(spec.body("hand"), (0.07, 0, 0), (0.035, 0.011, 0.011), RED, solid=False)
    _add_disc(prop, (0, 0, 0.015), 0.075, 0.015, (0.12, 0.3, 0.16))
    _add_disc(prop, (0, 0, 0.03), 0.066, 0.001, (1, 0.75, 0.35))


def _add_carton(spec: mujoco.MjSpec) -> None:
    """An obstacle, so light that knocking it over leaves no trace in the arm's joints."""
    carton = spec.worldbody.add_body(
        name="carton", pos=[0.5, 0.6, CARTON_HALF_SIZE[2]], mass=0.03, inertia=[6e-5, 6e-5, 1e-5]
    )
    carton.ipos, carton.explicitinertial = [0, 0, 0], True
    carton.add_freejoint(name="carton")
    _add_box(carton, (0, 0, 0), CARTON_HALF_SIZE, (0.65, 0.15, 0.85))


def _add_box(
    body: mujoco.MjsBody, centre: Triple, half_size: Triple, colour: Triple, solid: bool = True
) -> None:
    geom = body.add_geom(pos=centre, size=half_size, rgba=[*colour, 1], **FIRM_CONTACT)
    geom.type, geom.group = mujoco.mjtGeom.mjGEOM_BOX, 0
    geom.contype = geom.conaffinity = int(solid)


def _add_disc(
    body: mujoco.MjsBody, centre: Triple, radius: float, half_height: float, colour: Triple
) -> None:
    geom = body.add_geom(pos=centre, size=[radius, half_height, 0], rgba=[*colour, 1])
    geom.type, geom.group = mujoco.mjtGeom.mjGEOM_CYLINDER, 0
    geom.contype = geom.conaffinity = 0
