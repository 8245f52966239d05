"""The label table that the page saves, before the user's marks are laid over it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.readers import locate, short_names
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.to_label import saved_row

_MARKED_COLUMNS = ("success", "done_frame", "score", "cause", "label_order")


def table_to_save(rollouts: Sequence[Rollout], labels: str | None) -> list[dict[str, Any]]:
    """Each episode's `row`, with the `key` of its marks and the `version` of its labels' table.

    The key stays the same when more paths are audited, and changes when the video is replaced.
    A mark that has been saved gives way to a table of another version.
    """
    by_dataset: dict[str, list[Rollout]] = defaultdict(list)
    for rollout in rollouts:
        by_dataset[rollout.dataset].append(rollout)
    # A file that is saved again is a newer table, even if a correction gave it its old content.
    modified = None if labels is None else Path(labels).expanduser().stat().st_mtime_ns
    entries = {}
    for dataset, name in short_names(list(by_dataset)).items():
        place = str(locate(dataset).resolve())
        prefix = f"{name}/" if len(by_dataset) > 1 else ""
        rows = {rollout: saved_row(rollout) for rollout in by_dataset[dataset]}
        keys = {
            rollout: _digest(place, rollout.id.removeprefix(prefix), row.get("fingerprint"))
            for rollout, row in rows.items()
        }
        labelled = {
            keys[rollout]: [row.get(column) for column in _MARKED_COLUMNS]
            for rollout, row in rows.items()
            if any(column in row for column in _MARKED_COLUMNS)
        }
        version = _digest(modified, sorted(labelled.items()))
        for rollout, row in rows.items():
            entries[rollout] = {"key": keys[rollout], "version": version, "row": row}
    return [entries[rollout] for rollout in rollouts]


def _digest(*values: object) -> str:
    return digest(json.dumps(values).encode())
