"""RoboReward: videos in train/, val/ and test/, each with a task and a final reward of 1 to 5.

A file's name and the field `gpt5_mini_check` give the reward away. The name serves as an id and to
find a clip's original, the field is not read, and a model is shown neither.
"""

import re
from collections import Counter
from functools import partial
from pathlib import Path

from densejudge.data_prep.episodes.episode import Part
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.files.images import inner_path
from densejudge.data_prep.readers.files.sniffing import has_keys
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.rows import Row, read_rows
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.errors import UserError

FORMAT = "RoboReward"
METADATA_FILE = "metadata.jsonl"
PUBLISHED_ID = "teetone/RoboReward"
PUBLISHED_TEST = f"{PUBLISHED_ID}/test"  # RoboRewardBench

SPLIT_FOLDERS: dict[str, Part] = {
    "train": "train",
    "val": "validation",
    "validation": "validation",
    "test": "test",
}
REWARDS = (1, 2, 3, 4, 5)  # none, minimal, partial, near and perfect completion
# What the names of one rollout's videos share: an Open X-Embodiment episode with its clips and
# relabelled copies, or a RoboArena session with its policies and cameras.
_ROLLOUT = re.compile(
    r".*_originalsplit_.*?_index_\d+|robo_arena/[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_CLIP = re.compile(r"_attempt_\d+_score_\d+$")
_NOTE = (
    "A reward r of 1 to 5 is taken as progress (r - 1) / 4 at the last frame, as the same share of "
    "the 1 to 10 score, and as a success if it is 5. This mapping is densejudge's own."
)


def metadata_files(path: Path) -> list[Path]:
    """The metadata of a whole dataset, of one split, or the file itself. Empty for other data."""

    def is_metadata(file: Path) -> bool:
        return file.suffix.lower() == ".jsonl" and has_keys(file, "file_name", "reward")

    if is_metadata(one := path / METADATA_FILE if path.is_dir() else path):
        return [one]
    files = [path / name / METADATA_FILE for name in SPLIT_FOLDERS if (path / name).is_dir()]
    return files if any(map(is_metadata, files)) else []


def path_of_test_split(path: str) -> str:
    """The test split's path, if this is the whole dataset's."""
    test = f"{path.rstrip('/')}/test"
    is_whole = Path(test).expanduser().is_dir() or re.fullmatch(f"{PUBLISHED_ID}(@[^/]+)?/?", path)
    return test if is_whole else path


def read_roboreward(files: list[Path]) -> Found:
    recordings = []
    taken: Counter[str] = Counter()
    for file in files:
        split = file.absolute().parent.name
        for row in read_rows(file):
            try:
                recording = _recording(row, file.parent, split)
            except UserError as error:
                recording = Recording(id=row.place, fault=str(error))
            if split in SPLIT_FOLDERS:
                recording.labels["split"] = SPLIT_FOLDERS[split]
                recording.id = f"{split}/{recording.id}"
            taken[recording.id] += 1
            if taken[recording.id] > 1:  # one video under several instructions
                recording.id += f"#{taken[recording.id]}"
            recordings.append(recording)
    return Found(FORMAT, recordings, [_NOTE], holds_rollouts=True)


def refuse_bare_videos(found: Found, path: Path) -> None:
    """Read as plain videos, these names would become instructions, with the reward in them."""
    for recording in found.recordings:
        if "_originalsplit_" in recording.id or _CLIP.search(recording.id):
            raise UserError(
                f"{path}: {recording.id} is named like a video of RoboReward, whose task and "
                f"reward are in {METADATA_FILE}. Give the folder that holds that file."
            )


def _recording(row: Row, folder: Path, split: str) -> Recording:
    name = inner_path(row.text("file_name"), row.where)
    instruction, reward = row.instruction("task"), row.number("reward")
    if instruction is None:
        raise row.refuse("task", "each row needs one. Fill it in, or remove the row")
    if reward is None or reward not in REWARDS:
        raise row.refuse("reward", "it must be 1, 2, 3, 4 or 5")
    stem = name.rpartition(".")[0] or name
    progress = (reward - 1) / 4
    # A published name is unique across the splits. Any other is unique only within its split.
    published = _ROLLOUT.match(stem)
    return Recording(
        id=stem,
        cameras={"main": partial(Video.open, folder / name)},
        instruction=instruction,
        labels={
            "success": reward == REWARDS[-1],
            "final_progress": progress,
            "score": LOWEST_SCORE + (HIGHEST_SCORE - LOWEST_SCORE) * progress,
            "trajectory": published[0] if published else f"{split}/{_CLIP.sub('', stem)}",
            "dataset": name.partition("/")[0] if "/" in name else None,
        },
    )
