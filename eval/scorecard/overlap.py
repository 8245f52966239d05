"""Which rows of a benchmark a judge may know from its training data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from densejudge.data_prep.episodes.provenance import dataset_key
from densejudge.data_prep.readers.benchmarks.robopulse import Pair
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.errors import UserError
from densejudge.eval.figures.metrics import BoolArray
from densejudge.models.checkpoint import Training


@dataclass(frozen=True)
class Overlap:
    by_cause: dict[str, BoolArray]  # for each row; one may have several causes
    sources: list[str]  # the benchmark's names for the datasets that were trained on

    @classmethod
    def of(cls, pairs: Sequence[Pair], training: Training, seen: Collection[str]) -> "Overlap":
        trained, datasets = set(training.wordings), set(map(dataset_key, training.datasets))
        sources = sorted({p.source for p in pairs if dataset_key(p.source) in datasets})
        by_cause = {
            "trajectory": [bool(seen) and _fingerprint(pair) in seen for pair in pairs],
            "instruction": [text_hash(pair.before.instruction) in trained for pair in pairs],
            "source": [pair.source in sources for pair in pairs],
        }
        return cls({cause: np.array(rows, bool) for cause, rows in by_cause.items()}, sources)

    @property
    def rows(self) -> BoolArray:
        return np.logical_or.reduce(list(self.by_cause.values()))

    def summary(self) -> dict[str, Any]:
        counts = {cause: int(rows.sum()) for cause, rows in self.by_cause.items()}
        return {"rows": int(self.rows.sum()), "by_cause": counts, "sources": self.sources}

    def notes(self) -> list[str]:
        if not self.rows.any():
            return []
        causes = ", ".join(f"{r.sum()} by {cause}" for cause, r in self.by_cause.items() if r.any())
        sources = f" ({', '.join(self.sources)})" if self.sources else ""
        rest = (
            "No row is left, so these figures say nothing about new data."
            if self.rows.all()
            else f"The figures without overlap are on the other {(~self.rows).sum()}."
        )
        return [
            f"{self.rows.sum()} of the {len(self.rows)} rows overlap the training data: "
            f"{causes}{sources}. {rest}"
        ]


def _fingerprint(pair: Pair) -> str | None:
    try:
        return pair.fingerprint()
    except UserError:
        return None  # the reference end is missing, and this judge did not need it
