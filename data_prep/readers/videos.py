"""A folder of videos: a file for each episode, or a folder for each with a file per camera."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.episode import FloatArray, Wording
from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES, Video
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import OUTCOMES, read_rows
from densejudge.errors import UserError
from densejudge.text import read_json

STAGES_FILE = "annotated_keyframes.json"
INSTRUCTION_FILE = "task_instruction.json"
CURVE_FILE = "step_metrics.csv"  # as PRM-as-a-Judge writes it

_VIEW_WORDS = frozenset(
    {"cam", "camera", "view", "observation", "image", "images", "rgb", "color", "main", "scene"}
    | {"front", "top", "side", "high", "low", "head", "overhead", "exterior", "agentview"}
    | {"wrist", "hand", "gripper", "eye", "in", "left", "right"}
)
_FILLER = r"(?:rollouts?|episodes?|ep|eval|demos?|videos?|vid|img|mov|trial|seed)"
_COUNTER = rf"(?:{_FILLER}\d*|(?:clip|take|run) ?\d+|\d+)"  # `take 2`, but not `take the lid off`
_ROLLOUT_WORDS = frozenset(
    {"rollout", "rollouts", "success", "successes", "successful", "unsuccessful", "succeeded"}
    | {"fail", "fails", "failed", "failure", "failures"}
)
_HEDGE = (
    r"(?:no|not|non|un|never|without|false|partial|partially|partly|half|semi|near|nearly|almost"
    r"|maybe|or)(?: a| quite)?"
)
_HIDDEN = (".", "__MACOSX")  # such as the `._name.mp4` that macOS leaves
_UNREAD_SUFFIXES = frozenset({".gif", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv"})


def read_videos(path: Path) -> Found:
    root = path if path.is_dir() else path.parent
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in video_files(path):
        by_folder[file.parent].append(file)

    recordings = []
    named: list[str] = []
    for folder, files in by_folder.items():
        if _is_one_episode(folder, files):
            episodes = [(folder, {file.stem: file for file in files})]
        else:
            episodes = [(file.with_suffix(""), {"main": file}) for file in files]
        for place, cameras in episodes:
            name = place.resolve().name if place == root else place.relative_to(root).as_posix()
            recording = Recording(
                id=name,
                cameras={camera: partial(Video.open, file) for camera, file in cameras.items()},
            )
            instruction, success = parse_name(Path(name).name)
            if success is not None:
                recording.labels["success"] = success
            if texts := _instructions(folder, root):
                recording.instruction = texts[0]
                recording.wordings = tuple(Wording(texts[0], text) for text in texts[1:])
            elif instruction:
                recording.instruction = instruction
                named.append(instruction)
            if (folder / STAGES_FILE).exists():
                recording.progress = partial(_stage_progress, folder / STAGES_FILE)
            if len(episodes) == 1 and (folder / CURVE_FILE).exists():
                _attach_curve(folder / CURVE_FILE, recording)
            recordings.append(recording)

    ids = [recording.id for recording in recordings]
    if len(set(ids)) < len(ids):
        twice = next(id for id in ids if ids.count(id) > 1)
        raise UserError(f"{root / twice}: two videos have this name. Rename or remove one.")
    notes = [f"Names give the instructions, such as {named[0]!r}."] if named else []
    if unread := [file.name for file in _files(path) if file.suffix.lower() in _UNREAD_SUFFIXES]:
        notes.append(f"{len(unread)} file(s), such as {unread[0]}, are not read. Convert to MP4.")
    # An outcome anywhere but at the end is not taken as a label, but shows that some may fail.
    rollouts = any(_ROLLOUT_WORDS.intersection(words(id)) for id in ids)
    return Found("videos", recordings, notes, holds_rollouts=rollouts)


def parse_name(name: str) -> tuple[str, bool | None]:
    """The instruction and outcome in a name such as `rollout_open_the_drawer_3_success`."""
    text, success = re.sub(r"[\s_.-]+", " ", name).strip(), None
    if end := re.search(rf"(?:^| )({_HEDGE} )?(success|failure)$", text, flags=re.IGNORECASE):
        text = text[: end.start()]
        success = None if end[1] else end[2].lower() == "success"
    counters = rf"^(?:{_COUNTER}(?: |$))+|(?: {_COUNTER})+$"
    return re.sub(counters, "", text, flags=re.IGNORECASE), success


def video_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in _files(path) if file.suffix.lower() in VIDEO_SUFFIXES)


def _files(root: Path) -> Iterator[Path]:
    """Every file below `root`, in linked folders too, which `rglob` would pass over."""
    for folder, inner, names in os.walk(root, followlinks=True):
        here = Path(folder)
        above = [place.resolve() for place in (here, *here.parents) if place.is_relative_to(root)]
        inner[:] = [
            name
            for name in inner
            if not name.startswith(_HIDDEN)
            and not any(place.is_relative_to(os.path.realpath(here / name)) for place in above)
        ]  # without the links that lead back up
        yield from (here / name for name in names if not name.startswith(_HIDDEN))


def _is_one_episode(folder: Path, files: Sequence[Path]) -> bool:
    if (folder / STAGES_FILE).exists():
        return True
    if len(files) == 1 and files[0].stem.lower() in ("episode", "video", "rollout"):
        return True
    names = [[word for word in words(file.stem) if not word.isdigit()] for file in files]
    # `front_1`, `front_2` are takes from one camera; `cam_1`, `cam_2` are two cameras.
    takes = len({tuple(name) for name in names}) < len(names) and not (
        len(files) <= 4 and all(name in (["cam"], ["camera"]) for name in names)
    )
    views = [bool(name) and _VIEW_WORDS.issuperset(name) for name in names]
    # Beside `top`, a `laptop` is a camera too.
    return (
        not takes
        and any(views)
        and all(v or len(n) <= 2 for v, n in zip(views, names, strict=True))
    )


def _instructions(folder: Path, root: Path) -> list[str]:
    """The nearest instruction file's texts: the instruction, then other wordings of it."""
    inside = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    places = [*inside, root.resolve().parent] if folder == root else inside
    path = next((p / INSTRUCTION_FILE for p in places if (p / INSTRUCTION_FILE).exists()), None)
    if path is None:
        return []
    texts = read_json(path)
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise UserError(f'{path}: write it as a list of texts, such as ["clean the table"].')
    return [text.strip() for text in texts if text.strip()]


def _attach_curve(path: Path, recording: Recording) -> None:
    try:
        rows = read_rows(path, "stepprogress")
        recording.curve = np.array([row.number("stepprogress") for row in rows], dtype=float)
        outcome = rows[-1].choice("episodesuccess", OUTCOMES, "1 or 0") if rows else None
    except UserError as error:
        recording.fault = str(error)
        return
    if outcome is not None:
        recording.labels["success"] = outcome


def _stage_progress(path: Path, length: int) -> FloatArray:
    """Each stage is an equal share of the task, and progress is linear inside it."""
    try:
        stages = sorted((int(s["start_frame_id"]), int(s["end_frame_id"])) for s in read_json(path))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UserError(
            f"{path}: write it as a list of stages, each with start_frame_id and end_frame_id."
        ) from None
    bounds = np.ravel(stages)
    if not stages or bounds[0] < 0 or bounds[-1] > length or (np.diff(bounds) < 0).any():
        raise UserError(
            f"{path}: the stages must follow one another within the video's {length} frames. "
            "Correct their boundaries."
        )
    levels = np.repeat(np.linspace(0, 1, len(stages) + 1), 2)[1:-1]
    return np.interp(np.arange(length), np.minimum(bounds, length - 1), levels)
