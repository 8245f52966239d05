"""`densejudge.audit`: the audit from Python, with its tables as DataFrames."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.rollouts.output import REPORT_FILE
from densejudge.eval.rollouts.policy_figures import FIGURES, VERDICTS
from densejudge.eval.rollouts.run import AuditRun
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.tables import DIFFERENCE_COLUMNS, Row, audit_tables
from densejudge.models.judge import Judge

PathLike = str | Path

# Types that can hold a missing value. Otherwise one blank turns a column into floats or objects.
_COUNTS = dict.fromkeys(["step", "other_step", "rank", "random_labels"], "Int64")
_COUNTS |= dict.fromkeys(["more_rollouts", "more_labels"], "Int64")
_EPISODE_TYPES = dict.fromkeys(FIGURES, "float64")
_EPISODE_TYPES |= dict.fromkeys([*VERDICTS, "assisted", "familiar"], "boolean")


@dataclass(frozen=True, eq=False)
class Audit:
    """The tables have the columns of the command's CSV files of the same names."""

    episodes: pd.DataFrame
    leaderboard: pd.DataFrame
    differences: pd.DataFrame
    findings: list[str]  # who leads, which differences are real, and why each policy fails
    notes: list[str]
    report: Path | None  # None without an output_dir
    learned_judge: Judge | None  # None unless one was learned from the labels

    def __repr__(self) -> str:
        return "\n".join([*self.findings, *(f"Note: {note}" for note in self.notes)])


def audit(
    paths: PathLike | Sequence[PathLike],
    judge: PathLike | Judge | Sequence[PathLike | Judge] | None = None,
    labels: PathLike | None = None,
    *,
    output_dir: PathLike | None = None,
    **options: Any,
) -> Audit:
    """Rank policies by their rollouts, as `densejudge eval audit` does.

    Args:
        paths: Rollouts or a label table: one path, or several.
        judge: A checkpoint, a score file, `"general"`, `"none"` or a `Judge`. Give a list of two
            for curves and grades. By default the input's own curves are used, or else `general`.
        labels: A label table, in place of each folder's own, or a filled-in `to_label.csv`.
        output_dir: Where to write the report and the tables, and to cache judgements. By default
            nothing is written.
        options: The command's other flags, such as `rate=5` or `held_out=False`.
    """
    _require_known(options)
    folder = None if output_dir is None else Path(output_dir).expanduser()
    if options.get("rabc") and folder is None:
        raise UserError("rabc writes files. Give an output_dir.")
    if not isinstance(labels, str | Path | None):
        raise UserError(f"labels is a {type(labels).__name__}. Save the table, and give its path.")
    flags = options if labels is None else options | {"labels": str(labels)}
    judges = [one if isinstance(one, Judge) else _path(one, "judge") for one in _as_list(judge)]
    run = AuditRun.prepare([_path(one, "paths") for one in _as_list(paths)], judges, flags, folder)
    results = run.compute() if folder is None else run.write(folder).results

    tables, method = audit_tables(results), results.metric_settings.columns()
    learning = results.learning
    return Audit(
        episodes=_frame(tables["episodes"]).astype(_EPISODE_TYPES),
        leaderboard=_frame(tables["leaderboard"]).astype({"success": "float64"}),
        differences=_frame(tables["differences"], [*DIFFERENCE_COLUMNS, *method]),
        findings=[finding.text for finding in results.findings],
        notes=results.notes,
        report=None if folder is None else folder / REPORT_FILE,
        learned_judge=learning.learned.cross_validated.whole if learning else None,
    )


def _require_known(options: dict[str, Any]) -> None:
    known = [*AuditSettings.model_fields, *ReadSettings.model_fields]
    for name in options.keys() - set(known):
        close = get_close_matches(name, [*known, "judge", "output_dir"], n=1)
        remedy = f"Did you mean {close[0]}?" if close else "See `densejudge eval audit --help`."
        raise UserError(f"audit has no option {name}. {remedy}")


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _path(given: Any, argument: str) -> str:
    if not isinstance(given, str | Path):
        wanted = "a path, or an instance of Judge" if argument == "judge" else "a path"
        raise UserError(f"{argument} has an object of type {type(given).__name__}. Give {wanted}.")
    return str(given)


def _frame(rows: Sequence[Row], columns_if_empty: Sequence[str] = ()) -> pd.DataFrame:
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(columns_if_empty))
    return frame.astype({name: kind for name, kind in _COUNTS.items() if name in frame})
