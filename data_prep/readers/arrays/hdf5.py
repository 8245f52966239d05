"""HDF5 in the layouts of robomimic and LIBERO (`data/demo_N`), of ALOHA, and of RoboTwin."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.readers.arrays import common
from densejudge.data_prep.readers.arrays.common import Array, Header
from densejudge.data_prep.readers.arrays.hdf5_file import (
    IMAGE_GROUPS,
    datasets_in,
    errors_named,
    first_array,
    is_encoded,
    location,
    open_camera,
    opened,
    read_whole,
    subgroup,
)
from densejudge.data_prep.readers.files.instructions import (
    InstructionFinder,
    list_of_texts,
    set_instruction,
)
from densejudge.data_prep.readers.naming import conventions
from densejudge.data_prep.readers.naming.names import (
    hints_at_outcome,
    hints_at_policy,
    is_generic,
    is_takeover_flag,
    parse_name,
)
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.text import read_json

if TYPE_CHECKING:
    from h5py import Dataset, File, Group

FORMAT = "HDF5"
SUFFIXES = (".hdf5", ".h5")


@dataclass(frozen=True)
class _Layout:
    name: str
    cameras: str  # the group of an episode that holds its frames
    joints: str  # the group that holds its joints
    usual_fps: float


_ROBOMIMIC = _Layout("robomimic", "obs", "obs", 20)  # a file holds many episodes, in data/
_ALOHA = _Layout("ALOHA", "observations", "observations", 50)
_ROBOTWIN = _Layout("RoboTwin", "observation", "joint_action", 30)

_LIBERO_CAMERA = "agentview_rgb"
_ROBOTWIN_MAIN_CAMERA, _ROBOTWIN_JOINTS = "head_camera", "vector"
_ALOHA_JOINTS = tuple(
    f"{side}_{joint}"
    for side in ("left", "right")
    for joint in (
        "waist",
        "shoulder",
        "elbow",
        "forearm_roll",
        "wrist_angle",
        "wrist_rotate",
        "gripper",
    )
)


def read_hdf5(files: Sequence[Path], root: Path, joints: str | None) -> Found:
    reader = _Reader(root, joints)
    for path in files:
        name = path.relative_to(root).with_suffix("").as_posix()
        try:
            with opened(path) as file:
                reader.found.recordings += reader.read_file(file, name)
        except UserError as error:
            reader.found.recordings.append(Recording(id=name, fault=str(error)))
    common.label_from_rewards(reader.found, reader.rewards)
    return reader.found


def robotwin_file(episode: Path, folder: str, suffix: str) -> Path:
    """What RoboTwin keeps of `data/episode0.hdf5` in a folder beside `data`."""
    return episode.parent.parent / folder / f"{episode.stem}{suffix}"


class _Reader:
    """Reads the files of one dataset."""

    def __init__(self, root: Path, joints: str | None) -> None:
        self.found, self.joints = Found(FORMAT), joints
        self.instructions = InstructionFinder(self.found, root)
        self.rewards: list[tuple[Recording, Array]] = []
        self._robotwin_tasks: dict[Path, str] = {}  # by folder

    def read_file(self, file: File, name: str) -> list[Recording]:
        path, layout = Path(file.filename), _layout_of(file)
        data = subgroup(file, "data") if layout is _ROBOMIMIC else file
        if data is None or not len(data):
            raise UserError(
                f"{path}: it has neither data/demo_N/obs, as robomimic writes, nor observations, "
                "as ALOHA writes, nor observation/CAMERA/rgb, as RoboTwin writes. Convert it to "
                "one of those, or move it away."
            )
        members, masks = {name: "/"}, {}
        if layout is _ROBOMIMIC:
            members = {f"{name}/{demo}": demo for demo in data}
            masks = _outcome_masks(self.found, file)
        file_settings = _settings(file) | _settings(data)
        recordings = []
        for id in sorted(members, key=conventions.natural_key):
            recording = Recording(id=id)
            try:
                with errors_named(path):
                    if (episode := subgroup(data, members[id])) is None:
                        continue
                    settings = file_settings | _settings(episode)
                    self._read_frames_and_joints(recording, episode, layout, settings)
                    self._read_instruction(recording, episode, layout, settings)
                    self._read_outcome(recording, episode, settings)
            except UserError as error:
                recording.fault = str(error)
            if (outcome := masks.get(members[id])) is not None:
                recording.labels["success"] = outcome and recording.labels.get("success", True)
            recordings.append(recording)
        return recordings

    def _read_frames_and_joints(
        self, recording: Recording, episode: Group, layout: _Layout, settings: dict[str, Any]
    ) -> None:
        path, where = Path(episode.file.filename), location(episode)
        datasets = _datasets_of(episode, layout.cameras)
        headers = _headers(datasets)
        encoded = [
            n for n, d in datasets.items() if conventions.is_colour_view(n) and is_encoded(d)
        ]
        cameras = conventions.camera_order([*common.camera_names(headers), *encoded])
        if not cameras:
            raise UserError(
                f"{where}: its observations hold no colour frames. Give a file with images, such "
                "as robomimic's dataset_states_to_obs.py writes with --camera_names."
            )
        if layout is _ROBOTWIN:
            cameras.sort(key=lambda name: _camera_name(name, layout) != _ROBOTWIN_MAIN_CAMERA)
        recording.flipped = self._is_upside_down(settings, cameras)
        swapped = bool(encoded) and self._is_swapped(episode, layout, settings)
        if swapped:
            recording.swapped_cameras = frozenset(_camera_name(name, layout) for name in encoded)
        for name in cameras:
            swap = swapped if name in encoded else None
            opener = partial(open_camera, path, datasets[name].name, recording.flipped, swap)
            recording.cameras[_camera_name(name, layout)] = opener
        frames = min(headers[name].shape[0] for name in cameras)
        common.check_length(frames, where)
        recording.set_rate(
            common.stated_rate(map(settings.get, common.RATE_NAMES)), layout.usual_fps
        )

        if layout.joints != layout.cameras:
            datasets = _datasets_of(episode, layout.joints)
        has_vector = layout is _ROBOTWIN and _ROBOTWIN_JOINTS in datasets
        asked = self.joints or (_ROBOTWIN_JOINTS if has_vector else None)
        chosen = common.joint_arrays(_headers(datasets), asked, where)
        logs = {name: read_whole(datasets[name]) for name in chosen}
        common.set_joints(self.found, recording, logs, frames, where)
        width = 0 if recording.joints is None else recording.joints.shape[1]
        if layout is _ALOHA and chosen == ["qpos"] and width == len(_ALOHA_JOINTS):
            recording.joint_names = _ALOHA_JOINTS

    def _is_upside_down(self, settings: dict[str, Any], cameras: Sequence[str]) -> bool:
        convention = common.as_text(settings.get("macros_image_convention"))
        if convention == "opengl":
            self.found.flip_note = self.found.flip_note or (
                "Frames are stored upside down (opengl), and are turned upright. --flip false "
                "reads them as they are stored."
            )
        elif not convention and _LIBERO_CAMERA in cameras:
            self.found.flip_note = (
                "The cameras are named as LIBERO's, whose frames are usually stored upside down, "
                "but the file does not say. They are read as stored: if the contact sheet of "
                "`densejudge data check` is upside down, give --flip."
            )
        return convention == "opengl"

    def _is_swapped(self, episode: Group, layout: _Layout, settings: dict[str, Any]) -> bool:
        """ALOHA and RoboTwin give RGB frames to OpenCV's encoder, which takes them for BGR."""
        by_aloha = layout is _ALOHA and (settings.get("compress") or "compress_len" in episode)
        if by_aloha or layout is _ROBOTWIN:
            self.found.swap_note = self.found.swap_note or (
                f"Red and blue of the compressed frames are swapped back, as {layout.name}'s "
                "recorder needs. --swap_red_blue false reads them as they are stored."
            )
            return True
        self.found.swap_note = (
            "The compressed frames are read as they are stored, but many recorders swap red and "
            "blue. If the contact sheet of `densejudge data check` shows that, give "
            "--swap_red_blue."
        )
        return False

    def _read_instruction(
        self, recording: Recording, episode: Group, layout: _Layout, settings: dict[str, Any]
    ) -> None:
        path = Path(episode.file.filename)
        texts = (common.as_text(settings.get(name)) for name in common.INSTRUCTION_NAMES)
        recording.instruction = next(filter(None, texts), "") or common.as_text(
            first_array(episode, common.INSTRUCTION_NAMES)
        )
        if layout is _ROBOTWIN and not recording.instruction:
            self._read_robotwin_wordings(recording, path.absolute())
        self.instructions.from_files(recording, path)
        if environment := " ".join(words(common.as_text(settings.get("env_name")))):
            # The file marks this name as its task, so it is taken even if it has no verb.
            self.instructions.from_names(recording, [f"task={environment}"])
        self.instructions.from_names(recording, [path.stem, *self.instructions.folder_names(path)])

    def _read_robotwin_wordings(self, recording: Recording, episode: Path) -> None:
        """Each episode has wordings of its own: `seen` ones to train on, and `unseen` to test."""
        path = robotwin_file(episode, "instructions", ".json")
        if not path.is_file():
            return
        values = read_json(path)
        lists = values if isinstance(values, dict) else {"seen": values}
        seen, unseen = (list_of_texts(lists.get(key, []), path) for key in ("seen", "unseen"))
        if seen or unseen:
            set_instruction(recording, seen or unseen, unseen if seen else ())
            # A folder holds one task. Otherwise its wordings would be each other's negatives.
            recording.task = self._robotwin_tasks.setdefault(path.parent, recording.instruction)

    def _read_outcome(self, recording: Recording, episode: Group, settings: dict[str, Any]) -> None:
        found = self.found
        flags = [
            first_array(episode, common.SUCCESS_NAMES),
            *map(settings.get, common.SUCCESS_NAMES),
        ]
        if (flag := next((one for one in flags if one is not None), None)) is not None:
            common.set_success(found, recording, flag)
        elif (dones := first_array(episode, ["dones"])) is not None and not dones.any():
            found.holds_rollouts = True
            found.add_note("Some episodes are never marked as done, so they may have failed.")
        takeovers = (first_array(episode, [name]) for name in episode if is_takeover_flag(name))
        common.set_assisted(found, recording, takeovers)
        if (rewards := first_array(episode, ("rewards", "reward"))) is not None:
            self.rewards.append((recording, rewards.astype(np.float32)))


def _layout_of(file: File) -> _Layout:
    for layout in (_ALOHA, _ROBOTWIN):
        if subgroup(file, layout.cameras) is not None:
            return layout
    return _ROBOMIMIC


def _datasets_of(episode: Group, group_name: str) -> dict[str, Dataset]:
    group = subgroup(episode, group_name)
    return {} if group is None else dict(datasets_in(group))


def _headers(datasets: dict[str, Dataset]) -> dict[str, Header]:
    return {name: Header(dataset.shape or (), dataset.dtype) for name, dataset in datasets.items()}


def _camera_name(dataset_name: str, layout: _Layout) -> str:
    if layout is _ROBOTWIN:
        return dataset_name.removesuffix("/rgb")
    return dataset_name.partition("/")[2] if dataset_name.startswith(IMAGE_GROUPS) else dataset_name


def _settings(group: Group) -> dict[str, Any]:
    """The attributes that are used, with those that robomimic and its forks keep in JSON."""
    wanted = [*common.INSTRUCTION_NAMES, *common.SUCCESS_NAMES, *common.RATE_NAMES]
    wanted += ["env_name", "macros_image_convention", "compress"]
    values: dict[str, Any] = {}
    for name in ("env_args", "problem_info", "ep_meta"):
        try:
            inner = json.loads(common.as_text(group.attrs[name]))
            values |= inner.get("env_kwargs") or {}
            values |= inner
        except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
            continue  # notes say what is assumed in its place
    return values | {name: group.attrs[name] for name in wanted if name in group.attrs}


def _outcome_masks(found: Found, file: File) -> dict[str, bool]:
    """Each demo's outcome, from the lists of demos in `mask/` that are named for one."""
    outcomes: dict[str, bool] = {}
    masks = subgroup(file, "mask")
    for name, mask in () if masks is None else datasets_in(masks):
        found.holds_rollouts |= hints_at_outcome(name) or hints_at_policy(name)
        text = " ".join(word for word in words(name) if word not in ("train", "valid"))
        if is_generic(text) and (success := parse_name(text)[1]) is not None:
            for demo in map(common.as_text, np.ravel(read_whole(mask))):
                outcomes[demo] = success and outcomes.get(demo, True)
    return outcomes
