"""Check an audit's output folder, and write its tables there."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import CACHE_FOLDER
from densejudge.eval.rollouts.leaderboard import FIGURES, VERDICTS
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.folders import require_writable
from densejudge.processes import all_gather, is_first_process
from densejudge.staging import staged
from densejudge.text import read_json

FORMAT_VERSION = 1
RECORD_FILE, REPORT_FILE = "audit.json", "report.html"
TABLES = ("episodes.csv", "leaderboard.csv", "differences.csv")

Row = dict[str, Any]


@dataclass(frozen=True)
class AuditInputs:
    """The data and the judges of an audit, as `audit.json` records them."""

    data: list[str]
    judges: dict[str, str]  # the digest of each checkpoint, and its name


def check_output_dir(output_dir: Path, inputs: AuditInputs) -> None:
    """Refuse a folder that holds another audit's results.

    The same audit may be repeated there with other settings, more data or one more judge.
    """
    require_writable(output_dir)
    if (output_dir / RECORD_FILE).exists():
        record = read_json(output_dir / RECORD_FILE)
        before = record if isinstance(record, dict) else {}
        if before.get("format_version") != FORMAT_VERSION:
            taken = f"an {RECORD_FILE} that this densejudge did not write"
        elif other := {*before["data"]} - {*inputs.data}:
            taken = f"an audit of other data, {min(other)}"
        elif other := {name for key, name in before["judges"].items() if key not in inputs.judges}:
            taken = f"an audit by another judge, {min(other)} as it was then"
        else:
            return
    elif files := [name for name in (*TABLES, REPORT_FILE) if (output_dir / name).exists()]:
        taken = f"a file {files[0]}"
    else:
        return
    raise UserError(f"{output_dir}: it already holds {taken}. Choose another --output_dir.")


@contextmanager
def sole_use_of(output_dir: Path) -> Iterator[None]:
    """Refuse a folder that another audit is running in. A killed audit's lock ends with it."""
    with ExitStack() as stack:
        is_taken = False
        if is_first_process():
            (output_dir / CACHE_FOLDER).mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(output_dir / CACHE_FOLDER / ".lock", timeout=0))
            except Timeout:
                is_taken = True
        if any(all_gather(is_taken)):
            raise UserError(
                f"{output_dir}: another audit is running there. Wait for it, or choose another "
                "--output_dir."
            )
        yield


@contextmanager
def replacing_results(output_dir: Path) -> Iterator[Path]:
    """A scratch folder to write in. The earlier results stay until all the new ones are whole."""
    with staged(output_dir, last=REPORT_FILE) as scratch:
        yield scratch
        outdated = [name for name in TABLES if not (scratch / name).exists()]
    for name in outdated:
        (output_dir / name).unlink(missing_ok=True)


def write_tables(results: AuditResults, inputs: AuditInputs, output_dir: Path) -> None:
    columns = results.metric_settings.columns()
    record = {
        "format_version": FORMAT_VERSION,
        **asdict(inputs),
        "verdicts": {judge.name: judge.verdict for judge in results.judges},
        "method": columns,
        "episodes": len(results.episodes),
        "left_out": {rollout.id: cause for rollout, cause in results.left_out.items()},
        "agreement": {
            who: asdict(agreement) | {"share": agreement.share._asdict()}
            for who, agreement in results.agreements.items()
        },
        "notes": results.notes,
    }
    text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)
    (output_dir / RECORD_FILE).write_text(text, encoding="utf-8")
    for name, rows in zip(TABLES, (_episodes, _leaderboard_rows, _differences), strict=True):
        _write(output_dir / name, list(rows(results)), columns | {"format_version": FORMAT_VERSION})


def _write(path: Path, rows: Sequence[Row], on_every_row: Mapping[str, object]) -> None:
    if rows:
        blank = dict.fromkeys(name for row in rows for name in row)
        write_table(path, [_rounded(blank | row) | dict(on_every_row) for row in rows])


def _rounded(row: Row) -> Row:
    return {name: round(v, 6) if isinstance(v, float) else v for name, v in row.items()}


def _episodes(results: AuditResults) -> Iterator[Row]:
    for episode in results.episodes:
        grade, unfamiliar = episode.rollout.grade, episode.rollout.unfamiliar
        yield {
            **_id_columns(episode.rollout),
            **{name: episode.figures.get(name) for name in FIGURES},
            **{name: episode.verdict(name) for name in VERDICTS},
            "diagnosis": episode.diagnosis,
            "lost_in": episode.lost_in,
            "cause": grade and grade.cause,
            "source": grade and grade.source,
            "reasoning": grade and grade.reasoning,
            "grade_notes": grade and "; ".join(grade.notes),
            "grade_error": grade and grade.error,
            "familiar": None if unfamiliar is None else not unfamiliar,
            "seen_in": episode.rollout.seen_in,
        }
    for rollout, cause in results.left_out.items():
        yield _id_columns(rollout) | {"left_out": cause}


def _id_columns(rollout: Rollout) -> Row:
    return {
        "episode": rollout.id,
        "policy": rollout.policy,
        "task": rollout.task,
        "instruction": rollout.instruction,
        "seed": rollout.labels.seed,
        "language": rollout.labels.language,
    }


def _leaderboard_rows(results: AuditResults) -> Iterator[Row]:
    ranked_by = results.leaderboard.ranked_by
    for ranking in results.leaderboard.rankings:
        for row in ranking.rows:
            yield {
                "scope": "overall" if ranking.task is None else "task",
                "task": ranking.task,
                "rank": row.rank,
                "policy": row.policy,
                "episodes": row.episodes,
                "left_out": row.left_out,
                "ranked_by": ranked_by,
                "random_labels": row.random_labels or None,
                "within_noise_of": ", ".join(ranking.within_noise_of(row.policy, ranked_by)),
                **{
                    name + suffix: part
                    for name, mean in row.means.items()
                    for suffix, part in zip(("", "_low", "_high", "_n"), mean, strict=True)
                },
            }


def _differences(results: AuditResults) -> Iterable[Row]:
    return (
        {
            "scope": "overall" if ranking.task is None else "task",
            "task": ranking.task,
            "figure": figure,
            "policy": policy,
            "other": other,
            "difference": gap.value,
            "p": gap.p,
            "paired_scenes": gap.pairs,
            "within_noise": gap.within_noise,
            "more_rollouts": gap.more_rollouts,
            "more_labels": gap.more_labels,
        }
        for ranking in results.leaderboard.rankings
        for figure, gaps in ranking.differences.items()
        for (policy, other), gap in gaps.items()
    )
