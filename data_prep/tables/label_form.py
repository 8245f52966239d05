"""A label table for the user to fill in, with a row for each episode."""

from collections.abc import Sequence
from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.tables.labels import label_row
from densejudge.data_prep.tables.rows import write_table

_TO_FILL_IN = ("instruction", "success")


def write_label_form(path: Path, episodes: Sequence[Episode]) -> None:
    """It has the labels that are known, since a table given as --labels replaces any other."""
    rows = [label_row(episode) for episode in episodes]
    for row in rows:
        if row["task"] == row["instruction"]:  # so that it follows a corrected instruction
            row["task"] = None
    for name in _TO_FILL_IN:
        if all(row[name] in (None, "") for row in rows):
            for row in rows:
                row[name] = row.pop(name)  # an empty column goes last, where it is easy to find
    write_table(path, rows, always=_TO_FILL_IN)
