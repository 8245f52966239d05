"""Scores in a label table: on any stated scale, and from any number of raters."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.data_prep.tables.rows import Row, column_name
from densejudge.errors import UserError

LOWEST_SCORE, HIGHEST_SCORE = 1.0, 10.0
RATINGS_COLUMN = "scores_by_rater"  # in a table that densejudge wrote, beside their mean as `score`
# A table that the report saved states its scale, so the --score_scale of the user's first table
# cannot rescale it. The text is not "1-10", which a spreadsheet would turn into a date.
SCALE_COLUMN, OUR_SCALE = "scale_of_scores", "1 to 10"


@dataclass(frozen=True)
class Scale:
    worst: float = LOWEST_SCORE
    best: float = HIGHEST_SCORE

    @classmethod
    def parse(cls, text: str | None) -> "Scale":
        if text is None:
            return cls()
        ends = re.fullmatch(r"\s*(-?\d+(?:\.\d+)?)\s*(?:-|:|to|\.\.)\s*(-?\d+(?:\.\d+)?)\s*", text)
        if ends is None or float(ends[1]) == float(ends[2]):
            raise UserError(f"--score_scale is {text!r}. Write it as WORST-BEST, such as 0-100.")
        return cls(float(ends[1]), float(ends[2]))

    def unless_stated_in(self, row: Row) -> "Scale":
        if (stated := row.words(SCALE_COLUMN)) not in (None, OUR_SCALE):
            raise row.refuse(SCALE_COLUMN, f"it must be {OUR_SCALE}. Clear it to use --score_scale")
        return self if stated is None else Scale()

    def read(self, row: Row, column: str) -> float | None:
        """The cell's score, moved linearly to our scale."""
        value = row.number(column, thousands=max(abs(self.worst), abs(self.best)) >= 1000)
        if value is None:
            return None
        share = (value - self.worst) / (self.best - self.worst)
        if not 0 <= share <= 1:
            hint = ". If yours do not, give --score_scale" if self == Scale() else ""
            raise row.refuse(column, f"scores run from {self.worst:g} to {self.best:g}{hint}")
        return round(LOWEST_SCORE + share * (HIGHEST_SCORE - LOWEST_SCORE), 9)


def score_columns(present: Sequence[str], columns: Mapping[str, str]) -> dict[str, str]:
    """The columns that hold scores, each with its rater's name.

    They are those that --columns names, as in `score=Ann+Bo`. Otherwise they are `score`, or if
    the table lacks that, every `score_NAME`. The plain `score` column has an empty name.
    """
    if "+" in columns.get("score", ""):
        return {column_name(name): name.strip() for name in columns["score"].split("+")}
    if "score" in present:
        return {"score": ""}
    return {
        name: match[1]
        for name in present
        if (match := re.fullmatch(r"score(?:_|(?=\d))(.+)", name))
    }


def write_ratings(ratings: Mapping[str, float] | None) -> str | None:
    return json.dumps(dict(ratings), ensure_ascii=False) if ratings else None


def read_ratings(row: Row) -> dict[str, float]:
    """Each rater's score on our scale, from the cell that `write_ratings` made."""
    try:
        cell = json.loads(row.words(RATINGS_COLUMN) or "{}")
        ratings = {rater: float(score) for rater, score in cell.items()}
        if all(LOWEST_SCORE <= score <= HIGHEST_SCORE for score in ratings.values()):
            return ratings
    except (ValueError, TypeError, AttributeError, RecursionError):
        pass
    raise row.refuse(RATINGS_COLUMN, 'it must be like {"Ann": 7, "Bo": 8}, with scores to 10')
