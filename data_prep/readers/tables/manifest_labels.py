"""The keys of a manifest's row that mean what the label table's columns do."""

from statistics import fmean
from typing import Any

from densejudge.data_prep.readers.recording import Found
from densejudge.data_prep.tables.labels import COLUMN_READERS
from densejudge.data_prep.tables.rows import Row
from densejudge.data_prep.tables.scores import Scale
from densejudge.errors import UserError

_SCORE_KEYS = ("score", "scores")
LABEL_KEYS = (
    *_SCORE_KEYS,
    *("source", "reasoning", "cause", "collision", "done_frame"),
    *("robot", "split", "rank", "batch"),
)


def apply_label_keys(found: Found, scale: Scale) -> None:
    """A key of which no value can be read, such as `"source": "libero"`, means something else.

    It is passed over with a note. One bad value among good ones is an error.
    """
    recordings = {recording.id: recording for recording in found.recordings}
    for key in LABEL_KEYS:
        labels, errors = {}, []
        for id, row in found.label_rows.items():
            try:
                labels[id] = _labels(row, key, scale)
            except UserError as error:
                errors.append(error)
        if errors and any(labels.values()):
            raise errors[0]
        if errors:
            found.notes.append(f"{errors[0]} So that key is not read.")
        for id, values in labels.items():
            recordings[id].labels |= values


def _labels(row: Row, key: str, scale: Scale) -> dict[str, Any]:
    if key not in _SCORE_KEYS:
        value = COLUMN_READERS[key](row, key)
        return {} if value is None else {key: value}
    cell = row.cells.get(key)
    if isinstance(cell, list):
        cell = dict(enumerate(cell, start=1))
    if not isinstance(cell, dict):
        score = scale.read(row, key)
        return {} if score is None else {"score": score}
    ratings = {
        str(rater): score
        for rater, value in cell.items()
        if (score := scale.read(Row(row.where, {key: value}), key)) is not None
    }
    return {"score": fmean(ratings.values()), "ratings": ratings} if ratings else {}
