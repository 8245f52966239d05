"""Write a LeRobot score file, `scores/NAME.parquet`, as version 0.7.1 reads it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from densejudge.data_prep.readers.lerobot.scores import METADATA_PREFIX, SCHEMA_VERSION


def write_scores(
    path: Path, table: pa.Table, signal: str, repo_id: str, provenance: Mapping[str, Any]
) -> None:
    """`table` has the three index columns and `signal` for every frame, NaN if it is unscored."""
    episodes = table["episode_index"].to_numpy()
    descriptor = {
        "description": "Task progress, by densejudge.",
        "greater_is_better": True,
        "bounds": [0.0, 1.0],
    }
    metadata = {
        "format": "lerobot.scores",
        "schema_version": SCHEMA_VERSION,
        "dataset": json.dumps(
            {"repo_id": repo_id, "total_episodes": len({*episodes}), "total_frames": len(table)}
        ),
        "info": json.dumps({"provenance": dict(provenance), "signals": {signal: descriptor}}),
    }
    table = table.filter(pc.is_finite(table[signal]))  # an unscored episode is left out
    schema = table.schema.with_metadata(
        {METADATA_PREFIX + key: text for key, text in metadata.items()}
    )
    starts = np.flatnonzero(np.diff(table["episode_index"].to_numpy(), prepend=-1)).tolist()
    with pq.ParquetWriter(path, schema) as writer:  # LeRobot merges by one row group an episode
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
            writer.write_table(table[start:stop])
