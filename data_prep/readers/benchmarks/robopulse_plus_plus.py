"""RoboPulse++: a JSON Lines file with a row for each episode, which names its folder of images."""

from pathlib import Path

from densejudge.data_prep.readers.files.images import inner_path
from densejudge.data_prep.readers.files.listing import files_in
from densejudge.data_prep.readers.files.sniffing import has_keys
from densejudge.data_prep.readers.folders import image_folders
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import Row, read_rows
from densejudge.errors import UserError

FORMAT = "RoboPulse++"
FOLDER_KEY = "image_dir"


def rows_file(path: Path) -> Path | None:
    """The file of rows that the path is, or that lies directly in it."""
    files = (file for file in files_in(path) or [path] if file.suffix.lower() == ".jsonl")
    return next((file for file in files if has_keys(file, FOLDER_KEY, "task_instruction")), None)


def read_robopulse_plus_plus(path: Path) -> Found:
    found = Found(FORMAT, doubt=f"{path.name} gives them no outcome")
    found.add_note(f"The segments of rising and falling progress in {path.name} are not read.")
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
    frames, listed = len(images) // max(1, len(recording.cameras)), row.count("total_frames")
    if listed is not None and frames != listed and recording.fault is None:
        found.note_episode(name, "have another number of images than their total_frames")
    return recording
