import csv
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from densejudge.eval.audit import main
from tests.support.datasets import write_jsonl


@dataclass
class Output:
    folder: Path

    def table(self, name):
        with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    @property
    def episodes(self):
        return {row["episode"]: row for row in self.table("episodes.csv")}

    @property
    def overall(self):
        return {r["policy"]: r for r in self.table("leaderboard.csv") if r["scope"] == "overall"}

    @property
    def record(self):
        return json.loads((self.folder / "audit.json").read_text())

    @property
    def notes(self):
        return " ".join(self.record["notes"])


@pytest.fixture
def audit(tmp_path):
    """Run the command. A list among the arguments is the rows of a manifest."""

    def run(*arguments, into="out"):
        manifest = tmp_path / "cases.jsonl"
        words = [write_jsonl(manifest, a) if isinstance(a, list) else a for a in arguments]
        main([*map(str, words), "--output_dir", str(tmp_path / into)])
        return Output(tmp_path / into)

    return run
