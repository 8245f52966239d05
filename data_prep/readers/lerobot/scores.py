"""Read LeRobot's score files, `scores/NAME.parquet`, as version 0.7.1 writes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.readers.lerobot.meta import INFO_FILE
from densejudge.data_prep.readers.lerobot.parquet import read_columns, read_metadata, whole_numbers
from densejudge.data_prep.readers.lerobot.rows import read_frame_numbers
from densejudge.errors import UserError
from densejudge.text import parse_json

SCORES_FOLDER = "scores"
_KEYS = ("index", "episode_index", "frame_index")
METADATA_PREFIX = "lerobot.scores."
SCHEMA_VERSION = "1"


@dataclass(frozen=True)
class ScoreFile:
    """One progress signal of some other judge."""

    path: Path
    signal: str
    by_episode: Mapping[int, tuple[FloatArray, FloatArray]]  # the scored frames, and their values
    totals: Mapping[str, Any]  # `total_episodes` and `total_frames` of the dataset that was scored
    numbering: pa.Table  # `index`, `episode_index` and `frame_index` of each row

    def curve(self, episode: Episode) -> FloatArray:
        """A value for every frame, linear between those that were scored."""
        if not episode.id.isdigit() or int(episode.id) not in self.by_episode:
            raise UserError(f"{self.path} has no score for it.")
        frames, values = self.by_episode[int(episode.id)]
        if frames[-1] >= len(episode):
            raise UserError(
                f"{self.path} scores its frame {frames[-1]}, and it has {len(episode)}. Score the "
                "dataset again."
            )
        return np.interp(np.arange(len(episode)), frames, values)


def read_score_file(name: str, datasets: Iterable[Path]) -> ScoreFile:
    """The scores in `FILE` or `FILE:SIGNAL`, if they are of these datasets as they are now."""
    scores = _read(name)
    for root in datasets:
        _require_scores_of(scores, root)
    return scores


def is_score_file(name: str) -> bool:
    return name.endswith(".parquet") or ".parquet:" in name


def _read(name: str) -> ScoreFile:
    """`name` is the file, or `FILE:SIGNAL` if it holds several of progress."""
    file, colon, signal = name.rpartition(".parquet:")
    path = Path(f"{file}.parquet" if colon else name).expanduser()
    metadata, table = read_metadata(path), read_columns(path, lambda _: True)
    if (
        version := metadata.get(f"{METADATA_PREFIX}schema_version", SCHEMA_VERSION)
    ) != SCHEMA_VERSION:
        raise UserError(f"{path}: its scores have version {version}. Upgrade densejudge.")
    if absent := [key for key in _KEYS if key not in table.column_names]:
        raise UserError(f"{path}: it has no column {absent[0]}, so it is no score file.")
    signals = [column for column in table.column_names if column not in _KEYS]
    chosen = [s for s in signals if (s == signal if colon else "progress" in s.lower())]
    if len(chosen) != 1:
        raise UserError(
            f"{path}: its signals are {', '.join(signals) or 'none'}. Name the one that is "
            f"progress, as {path}:SIGNAL."
        )
    column = table[chosen[0]]
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    values = column.to_numpy().astype(float) if is_number else np.array([-1.0])
    if ((values < 0) | (values > 1)).any():
        raise UserError(f"{path}: {chosen[0]} is not from 0 to 1, so it is not progress.")

    episodes, frames = (np.asarray(whole_numbers(table, key, path)) for key in _KEYS[1:])
    rows = np.lexsort([frames, episodes])
    rows = rows[np.isfinite(values[rows])]
    parts = np.split(rows, np.flatnonzero(np.diff(episodes[rows])) + 1) if len(rows) else []
    by_episode = {int(episodes[part[0]]): (frames[part], values[part]) for part in parts}
    totals = parse_json(metadata.get(f"{METADATA_PREFIX}dataset", "{}"), path)
    numbering = pa.table({key: whole_numbers(table, key, path) for key in _KEYS})
    return ScoreFile(
        path, chosen[0], by_episode, totals if isinstance(totals, dict) else {}, numbering
    )


def _require_scores_of(scores: ScoreFile, root: Path) -> None:
    """Episodes are matched by number, so another dataset's scores would be misread."""
    folders = scores.path.absolute().parents[:2]  # in the Hub's cache the file itself is a link
    if root.resolve() not in [folder.resolve() for folder in folders]:
        raise UserError(
            f"{scores.path}: these scores lie outside {root}, and may be another dataset's. Put "
            f"them in {root / SCORES_FOLDER}."
        )
    if (root / INFO_FILE).is_file() and (difference := _difference_from(scores, root)):
        raise UserError(
            f"{scores.path}: {difference}. The dataset has changed since it was scored, so the "
            "curves may be other episodes'. Score it again."
        )


def _difference_from(scores: ScoreFile, root: Path) -> str | None:
    """How the dataset that was scored differs from the one at `root`, if that can be seen."""
    frames = read_frame_numbers(root, required=["episode_index"])
    episodes = set(frames["episode_index"].to_pylist())
    for unit, count in (("episodes", len(episodes)), ("frames", len(frames))):
        if (scored := scores.totals.get(f"total_{unit}", count)) != count:
            return f"it scores a dataset of {scored} {unit}, and {root} has {count}"
    if absent := sorted(scores.by_episode.keys() - episodes):
        return f"it scores episode {absent[0]}, which {root} does not have"
    # Deleting an episode of another length moves the `index` of every later frame.
    has_index = len(scores.numbering["index"].unique()) == len(scores.numbering)
    if has_index and frames.column_names == list(_KEYS):
        moved = scores.numbering.join(frames, list(_KEYS), join_type="left anti", use_threads=False)
        if len(moved):
            episode = pc.min(moved["episode_index"]).as_py()
            return f"it numbers the frames of episode {episode} otherwise than {root} does"
    return None
