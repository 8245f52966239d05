"""A label table for the user to fill in, with a row for each episode."""

import csv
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
    write_table(path, rows)
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *cells = csv.reader(file)
    empty = [name for name in _TO_FILL_IN if name not in header]  # `write_table` leaves them out
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header + empty, *(row + [""] * len(empty) for row in cells)])
