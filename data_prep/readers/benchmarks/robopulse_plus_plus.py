"""RoboPulse++: a JSON Lines file with a row for each episode, which names its folder of images.

People marked the intervals of each episode as rising, flat or falling. An interval includes both of
its ends, so one starts on the frame at which the one before it ends.
"""

from pathlib import Path

from densejudge.data_prep.episodes.episode import Segment
from densejudge.data_prep.readers.files.images import inner_path
from densejudge.data_prep.readers.files.listing import files_in
from densejudge.data_prep.readers.files.sniffing import has_keys
from densejudge.data_prep.readers.folders import image_folders
from densejudge.data_prep.readers.folders.frame_names import NUMBER
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import Row, read_rows
from densejudge.errors import UserError
from densejudge.hub import local_path

FORMAT = "RoboPulse++"
FOLDER_KEY = "image_dir"
PUBLISHED_ID = "lyy0715/RoboPulsePlusPlus"
PUBLISHED_REVISION = "abcb94c1e924282c0005e53cff0b22a073de748a"

_PUBLISHED_FPS = 1


def locate_robopulse_plus_plus(path: str) -> Path:
    revision = PUBLISHED_REVISION if path == PUBLISHED_ID else None
    return local_path(path, "dataset", revision=revision, only=["*.jsonl", "images/*"])


def rows_file(path: Path) -> Path | None:
    """The file of rows that the path is, or that lies directly in it."""
    files = (file for file in files_in(path) or [path] if file.suffix.lower() == ".jsonl")
    return next((file for file in files if has_keys(file, FOLDER_KEY, "task_instruction")), None)


def read_robopulse_plus_plus(path: Path) -> Found:
    found = Found(FORMAT, doubt=f"{path.name} gives them no outcome")
    for row in read_rows(path):
        try:
            found.recordings.append(_recording(found, row, path.parent))
        except UserError as error:
            found.recordings.append(Recording(id=row.place, fault=str(error)))
    return found


def _recording(found: Found, row: Row, root: Path) -> Recording:
    name = inner_path(row.text(FOLDER_KEY), row.where)
    images = [file for file in files_in(root / name) if image_folders.is_frame(file.name)]
    in_folder = image_folders.read_image_folders(images, root / name)
    if len(in_folder.recordings) != 1:
        return Recording(
            id=name, fault=f"{root / name}: it must hold one episode's images. Download it again."
        )
    [recording] = in_folder.recordings
    recording.id, recording.wordings = name, ()
    recording.instruction = row.instruction("task_instruction") or ""
    recording.set_rate(None, _PUBLISHED_FPS)

    numbers = sorted(int(NUMBER.findall(image.name)[0]) for image in images)
    views = max(1, len(recording.cameras))
    frames = row.count("total_frames") or len(numbers) // views
    is_whole = len(numbers) == frames * views and numbers[::views] == list(range(frames))
    if segments := _segments(row, frames):
        recording.labels["segments"] = segments
        if not is_whole:  # its labels would fall on the wrong frames
            recording.fault = recording.fault or (
                f"{root / name}: each view needs the frames 0 to {frames - 1}. Download it again."
            )
    elif not is_whole and recording.fault is None:
        found.note_episode(name, "have another number of images than their total_frames")
    return recording


def _segments(row: Row, frames: int) -> tuple[Segment, ...]:
    listed = row.cells.get("segments") or []
    if not isinstance(listed, list) or not all(isinstance(cells, dict) for cells in listed):
        raise UserError(f"{row.where}: write segments as a list of objects.")
    segments = []
    for number, cells in enumerate(listed, start=1):
        item = Row(f"{row.where}, segment {number}", cells)
        start, end = item.count("start_frame"), item.count("end_frame")
        if (direction := item.number("reward_label")) is None or direction not in (1, 0, -1):
            raise item.refuse("reward_label", "it must be 1, 0 or -1")
        if start is None or start >= frames:
            raise item.refuse("start_frame", f"the frames run from 0 to {frames - 1}")
        if end is None or not start <= end <= frames:
            raise item.refuse("end_frame", f"it must be from {start} to {frames - 1}")
        # An end one past the last frame can only mean the last frame.
        segments.append(Segment(start, min(end, frames - 1), int(direction)))
    return tuple(segments)
