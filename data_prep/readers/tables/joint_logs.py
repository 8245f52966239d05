"""The joints of a manifest's row: a list in the row itself, or a .npy or .json file."""

from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.tables.rows import Row
from densejudge.errors import UserError
from densejudge.limits import check_array_size, check_episode_length
from densejudge.text import read_json


def read_joints(row: Row, file: Path | None) -> tuple[FloatArray, tuple[str, ...]]:
    """[frames, joints], and the joints' names if the row has them."""
    where = file or row.where
    try:
        joints = np.asarray(row.cells["joints"] if file is None else _load(file))
    except ValueError:  # its rows differ in length
        joints = np.empty(0)
    if joints.ndim != 2 or not joints.size or joints.dtype.kind not in "iuf":
        raise UserError(f"{where}: write the joints as a list of numbers for each frame.")
    check_episode_length(len(joints), where)

    names = row.cells.get("joint_names") or []
    if not isinstance(names, list) or len(names) not in (0, joints.shape[1]):
        raise UserError(
            f"{row.where}: there are {joints.shape[1]} joints. Write joint_names as a list of as "
            "many names."
        )
    return joints.astype(np.float32), tuple(map(str, names))


def _load(file: Path) -> object:
    if file.suffix.lower() == ".json":
        return read_json(file)
    if file.suffix.lower() != ".npy":
        raise UserError(
            f"{file}: joints are read from .npy or .json. examples/convert_to_manifest.py shows "
            "how to convert a log."
        )
    try:
        stored = np.lib.format.open_memmap(file, mode="r")  # so that its size is known first
    except (OSError, ValueError) as error:
        raise UserError(f"{file}: it cannot be read ({error}). Save it with numpy.save.") from None
    check_array_size(stored.nbytes, file)
    return np.array(stored)
