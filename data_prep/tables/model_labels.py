"""The columns of a label table that a model wrote.

They have names of their own, and are read into `Labels.by_model`. So no code that reads
`labels.success` or `labels.score` can take a model's opinion for the truth.
"""

from collections.abc import Iterable
from typing import Any

from densejudge.data_prep.episodes.episode import ModelLabels
from densejudge.data_prep.tables.rows import OUTCOMES, Row
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE

JUDGE_COLUMN = "labelled_by_model"  # a table without it may use the other names in its own way
MODEL_COLUMNS = (JUDGE_COLUMN, "model_success", "model_score", "model_cause", "model_reasoning")


def read_model_labels(rows: Iterable[Row]) -> ModelLabels | None:
    """From the first of an episode's rows that has any. --score_scale does not apply to them."""
    for row in rows:
        if JUDGE_COLUMN not in row.cells:
            continue
        score = row.number("model_score", thousands=False)
        if score is not None and not LOWEST_SCORE <= score <= HIGHEST_SCORE:
            raise row.refuse("model_score", "a model's scores run from 1 to 10")
        values = (
            row.choice("model_success", OUTCOMES, "true or false"),
            score,
            row.phrase("model_cause"),
            row.words("model_reasoning"),
        )
        if any(value is not None for value in values):
            return ModelLabels(row.phrase(JUDGE_COLUMN) or "a model", *values)
    return None


def model_cells(labels: ModelLabels | None) -> dict[str, Any]:
    if labels is None:
        return dict.fromkeys(MODEL_COLUMNS)
    return dict(zip(MODEL_COLUMNS, labels, strict=True))
