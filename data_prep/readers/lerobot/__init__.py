"""The reader of LeRobot datasets, v2.0, v2.1 and v3.0, and of their score files."""

from densejudge.data_prep.readers.lerobot.dataset import dataset_root, read_lerobot
from densejudge.data_prep.readers.lerobot.meta import INFO_FILE
from densejudge.data_prep.readers.lerobot.rows import read_frame_numbers

__all__ = ["INFO_FILE", "dataset_root", "read_frame_numbers", "read_lerobot"]
