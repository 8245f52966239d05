"""Check an audit's output folder, and write its tables there."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import CACHE_FOLDER
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.tables import Row, audit_tables
from densejudge.folders import require_writable
from densejudge.processes import all_gather, is_first_process
from densejudge.staging import staged
from densejudge.text import read_json

FORMAT_VERSION = 1
RECORD_FILE, REPORT_FILE = "audit.json", "report.html"
LEARNED_FOLDER = "learned_judge"
TABLES = ("episodes.csv", "leaderboard.csv", "differences.csv")
_RESULTS = (*TABLES, REPORT_FILE, LEARNED_FOLDER)
# An audit that ranks nobody still has these columns, so that a program can read them as blank.
_EVEN_IF_BLANK = ("rank", "success", "judged_success")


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
    elif files := [name for name in _RESULTS if (output_dir / name).exists()]:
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
    record = {
        "format_version": FORMAT_VERSION,
        **asdict(inputs),
        "verdicts": {judge.name: judge.verdict for judge in results.judges},
        "method": results.metric_settings.columns(),
        "episodes": len(results.episodes),
        "left_out": {rollout.id: cause for rollout, cause in results.left_out.items()},
        "seen_by_judge": [rollout.id for rollout in results.seen_by_judge],
        "not_judged": sum(results.not_judged.values()),
        "agreement": {
            who: asdict(agreement) | {"share": agreement.share._asdict()}
            for who, agreement in results.agreements.items()
        },
        "findings": [finding.text for finding in results.findings],
        "notes": results.notes,
    }
    text = json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)
    (output_dir / RECORD_FILE).write_text(text, encoding="utf-8")
    for name, rows in audit_tables(results).items():
        if rows:
            versioned = [_rounded(row) | {"format_version": FORMAT_VERSION} for row in rows]
            write_table(output_dir / f"{name}.csv", versioned, always=_EVEN_IF_BLANK)


def _rounded(row: Row) -> Row:
    return {name: round(v, 6) if isinstance(v, float) else v for name, v in row.items()}
