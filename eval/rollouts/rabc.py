"""Progress at every frame of a LeRobot dataset, as its reward-weighted cloning (RA-BC) reads it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from densejudge.data_prep.readers import locate, short_names
from densejudge.data_prep.readers.lerobot import INFO_FILE, read_frame_numbers
from densejudge.data_prep.readers.lerobot.scores import SCORES_FOLDER
from densejudge.errors import UserError
from densejudge.eval.rollouts.output import FORMAT_VERSION
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.score_writer import write_scores
from densejudge.staging import staged

RABC_FOLDER = "rabc"
SCORE_NAME, SIGNAL = "densejudge", "densejudge.progress"


def read_frame_tables(paths: Sequence[str]) -> dict[str, pa.Table]:
    """Each dataset's frame index columns. They are read before judging, so errors come early."""
    for path in paths:
        if not (locate(path) / INFO_FILE).is_file():
            raise UserError(f"{path}: --rabc is for LeRobot datasets, and this is not one.")
    return {path: read_frame_numbers(locate(path)) for path in paths}


def write_rabc(
    results: AuditResults, numbers: dict[str, pa.Table], repo_id: str | None, output_dir: Path
) -> list[str]:
    """Write each dataset's progress for LeRobot up to 0.6 and from 0.7, and say how to use it.

    The curves are whole and unsmoothed, and linear between their points. An episode with no curve
    is NaN, for which LeRobot uses its fallback weight.
    """
    if not numbers:
        return []
    metric_settings = results.metric_settings
    if metric_settings.curves is None:
        raise UserError("--rabc needs progress curves. Give a PRM as --judge.")
    about = {
        "format_version": FORMAT_VERSION,
        "curves_from": metric_settings.curves,
        "rate": metric_settings.rate,
    }
    summaries = []
    for dataset, name in short_names(list(numbers)).items():
        table = numbers[dataset]
        episodes, frames = (table[column].to_numpy() for column in ("episode_index", "frame_index"))
        progress = np.full(len(table), np.nan, np.float32)
        for rollout in results.everything_read:
            if rollout.dataset == dataset and (curve := rollout.curve) and curve.frames is not None:
                rows = np.flatnonzero(episodes == int(rollout.id.rpartition("/")[2]))
                progress[rows[np.argsort(frames[rows])]] = np.interp(
                    np.arange(len(rows)), [0, *curve.frames], [0, *curve.progress]
                )
        path = output_dir / RABC_FOLDER / f"{name.replace('/', '-')}.parquet"
        dataset_id = repo_id or "/".join(Path(dataset).absolute().parts[-2:])
        scores = path.with_name(path.stem) / SCORES_FOLDER / f"{SCORE_NAME}.parquet"
        with staged(scores.parent) as scratch:
            signal = table.append_column(SIGNAL, pa.array(progress))
            write_scores(scratch / scores.name, signal, SIGNAL, dataset_id, about)
        with staged(path.parent) as scratch:
            sparse = table.append_column("progress_sparse", pa.array(progress))
            metadata = {"densejudge": json.dumps(about | {"smoothing": 0})}
            pq.write_table(sparse.replace_schema_metadata(metadata), scratch / path.name)
        summaries.append(
            f"Wrote {path}: {len(table)} frames, {np.isnan(progress).sum()} of them NaN. For "
            f"LeRobot 0.7, copy {scores.parent} into the dataset, which it must open as "
            f"{dataset_id} (--repo_id), and train with score_name={SCORE_NAME} and "
            f"signal_name={SIGNAL}."
        )
    return summaries
