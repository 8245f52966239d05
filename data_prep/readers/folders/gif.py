"""GIFs: a file for each episode, or a folder for each with a file for each camera."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from densejudge.data_prep.episodes.streams import LazyStream, Pixels, Stream
from densejudge.data_prep.readers.files.images import same_size
from densejudge.data_prep.readers.files.instructions import InstructionFinder
from densejudge.data_prep.readers.naming import conventions
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.errors import UserError
from densejudge.limits import check_episode_length, check_frame_size
from densejudge.text import refuse_lfs_pointer

FORMAT = "GIFs"
SUFFIX = ".gif"

_USUAL_FPS = 10  # the rate at which browsers play a GIF that gives no delays
_TRAILER = b";"


def read_gifs(files: Sequence[Path], root: Path) -> Found:
    episodes: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        if not conventions.is_camera_name(file.stem):
            episodes[file.with_suffix("")]["main"] = file
        elif conventions.is_colour_view(file.stem):
            episodes[file.parent][file.stem] = file
    found = Found(FORMAT)
    instructions = InstructionFinder(found, root)
    for place, cameras in episodes.items():
        recording = Recording(id=conventions.relative_name(place, root))
        order = conventions.camera_order(cameras)
        recording.cameras = {name: partial(_open_camera, cameras[name]) for name in order}
        main = cameras[order[0]]
        try:
            _set_times(recording, main)
        except UserError as error:
            recording.fault = str(error)
        names = [Path(recording.id).name, *instructions.folder_names(main)]
        instructions.fill_in(recording, main, names)
        found.recordings.append(recording)
    return found


def _set_times(recording: Recording, path: Path) -> None:
    delays = []  # how many milliseconds each frame is shown for
    with _opened(path) as image:
        for frame in range(_length(image, path)):
            _seek(image, frame, path)
            delays.append(image.info.get("duration", 0))
    recording.set_rate(1000 * len(delays) / sum(delays) if any(delays) else None, _USUAL_FPS)
    recording.seconds = np.cumsum([0, *delays[:-1]]) / 1000


def _open_camera(path: Path) -> Stream:
    with _opened(path) as image:
        length = _length(image, path)
    return same_size(LazyStream(length, partial(_read_frames, path)))


def _length(image: GifImagePlugin.GifImageFile, path: Path) -> int:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1024))
        if not file.read().rstrip(b"\0\r\n").endswith(_TRAILER):  # Pillow would count what is left
            raise UserError(f"{path}: the file is cut short. Copy it again.")
    check_episode_length(image.n_frames, path)
    if image.n_frames < 2:
        raise UserError(f"{path}: it is a still picture, and not an episode. Move it away.")
    return int(image.n_frames)


def _read_frames(path: Path, indices: Sequence[int]) -> list[Pixels]:
    """A frame is drawn over those before it, so each read decodes from the start."""
    frames, wanted = {}, set(indices)
    with _opened(path) as image:
        for frame in range(max(wanted, default=-1) + 1):
            _seek(image, frame, path)
            if frame in wanted:
                frames[frame] = np.array(image.convert("RGB"))
    return [frames[index] for index in indices]


def _seek(image: Image.Image, frame: int, path: Path) -> None:
    image.seek(frame)
    check_frame_size(*image.size, path)  # a later frame can enlarge the picture


@contextmanager
def _opened(path: Path) -> Iterator[GifImagePlugin.GifImageFile]:
    errors = (OSError, EOFError, ValueError, IndexError, SyntaxError, struct.error)
    try:
        with GifImagePlugin.GifImageFile(path) as image:
            check_frame_size(*image.size, path)
            yield image
    except (*errors, Image.DecompressionBombError) as error:
        refuse_lfs_pointer(path)
        raise UserError(f"{path}: it cannot be read as a GIF ({error}). Copy it again.") from None
