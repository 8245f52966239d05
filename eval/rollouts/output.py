"""An audit's folder: whether it may be written to, and the tables that go in it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.findings import Findings
from densejudge.eval.rollouts.leaderboard import FIGURES, VERDICTS
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.folders import require_writable
from densejudge.text import read_json

FORMAT_VERSION = 1
RECORD_FILE, REPORT_FILE = "audit.json", "report.html"
TABLES = ("episodes.csv", "leaderboard.csv", "differences.csv")

Row = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """What an audit is of."""

    data: list[str]
    judges: dict[str, str]  # the digest of each checkpoint, and its name


def claim(output_dir: Path, subject: Subject) -> None:
    """An audit may be repeated with other settings, more data or one more judge, but not lost."""
    require_writable(output_dir)
    if (output_dir / RECORD_FILE).exists():
        record = read_json(output_dir / RECORD_FILE)
        before = record if isinstance(record, dict) else {}
        if before.get("format_version") != FORMAT_VERSION:
            taken = f"an {RECORD_FILE} that this densejudge did not write"
        elif other := {*before["data"]} - {*subject.data}:
            taken = f"an audit of other data, {min(other)}"
        elif other := {name for key, name in before["judges"].items() if key not in subject.judges}:
            taken = f"an audit by another judge, {min(other)} as it was then"
        else:
            return
    elif files := [name for name in (*TABLES, REPORT_FILE) if (output_dir / name).exists()]:
        taken = f"a file {files[0]}"
    else:
        return
    raise UserError(f"{output_dir}: it already holds {taken}. Choose another --output_dir.")


def write_tables(findings: Findings, subject: Subject, output_dir: Path) -> None:
    output_dir.mkdir(parents=True, exist_ok=True)
    method = findings.method.columns()
    record = {
        "format_version": FORMAT_VERSION,
        **asdict(subject),
        "method": method,
        "episodes": len(findings.episodes),
        "left_out": {rollout.id: cause for rollout, cause in findings.left_out.items()},
        "agreement": {
            who: asdict(agreement) | {"share": agreement.share._asdict()}
            for who, agreement in findings.agreements.items()
        },
        "notes": findings.notes,
    }
    text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)
    (output_dir / RECORD_FILE).write_text(text, encoding="utf-8")
    for name, rows in zip(TABLES, (_episodes, _standings, _differences), strict=True):
        _write(output_dir / name, list(rows(findings)), method | {"format_version": FORMAT_VERSION})


def _write(path: Path, rows: Sequence[Row], on_every_row: Mapping[str, object]) -> None:
    path.unlink(missing_ok=True)
    if rows:
        blank = dict.fromkeys(name for row in rows for name in row)
        write_table(path, [_rounded(blank | row) | dict(on_every_row) for row in rows])


def _rounded(row: Row) -> Row:
    return {name: round(v, 6) if isinstance(v, float) else v for name, v in row.items()}


def _episodes(findings: Findings) -> Iterator[Row]:
    for episode in findings.episodes:
        grade = episode.rollout.grade
        yield {
            **_identity(episode.rollout),
            **{name: episode.figures.get(name) for name in FIGURES},
            **{name: episode.verdict(name) for name in VERDICTS},
            "diagnosis": episode.diagnosis,
            "source": grade and grade.source,
            "reasoning": grade and grade.reasoning,
            "grade_notes": grade and "; ".join(grade.notes),
            "grade_error": grade and grade.error,
            "seen_in": episode.rollout.seen,
        }
    for rollout, cause in findings.left_out.items():
        yield _identity(rollout) | {"left_out": cause}


def _identity(rollout: Rollout) -> Row:
    return {
        "episode": rollout.id,
        "policy": rollout.policy,
        "task": rollout.task,
        "instruction": rollout.instruction,
        "seed": rollout.labels.seed,
        "language": rollout.labels.language,
    }


def _standings(findings: Findings) -> Iterator[Row]:
    ranked_by = findings.leaderboard.ranked_by
    for board in findings.leaderboard.boards:
        for standing in board.standings:
            yield {
                "scope": "overall" if board.task is None else "task",
                "task": board.task,
                "rank": standing.rank,
                "policy": standing.policy,
                "episodes": standing.episodes,
                "left_out": standing.left_out,
                "ranked_by": ranked_by,
                "within_noise_of": ", ".join(board.within_noise_of(standing.policy, ranked_by)),
                **{
                    name + suffix: part
                    for name, mean in standing.means.items()
                    for suffix, part in zip(("", "_low", "_high", "_n"), mean, strict=True)
                },
            }


def _differences(findings: Findings) -> Iterable[Row]:
    return (
        {
            "scope": "overall" if board.task is None else "task",
            "task": board.task,
            "figure": figure,
            "policy": policy,
            "other": other,
            "difference": gap.value,
            "p": gap.p,
            "paired_scenes": gap.pairs,
            "within_noise": gap.within_noise,
        }
        for board in findings.leaderboard.boards
        for figure, gaps in board.differences.items()
        for (policy, other), gap in gaps.items()
    )
