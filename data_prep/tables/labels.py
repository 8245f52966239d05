"""The label table: one row for each episode, every column but `episode` optional."""

import re
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from densejudge.data_prep.episodes.episode import Episode, LabelOrder, Labels
from densejudge.data_prep.tables.matching import (
    FINGERPRINT_COLUMN,
    Candidate,
    Match,
    Matches,
    fingerprint_cell,
    match_rows,
)
from densejudge.data_prep.tables.model_labels import (
    JUDGE_COLUMN,
    MODEL_COLUMNS,
    model_cells,
    read_model_labels,
)
from densejudge.data_prep.tables.rows import (
    BOOLEANS,
    OUTCOMES,
    TABLE_SUFFIXES,
    Row,
    column_name,
    read_rows,
    refuse_misspelt,
)
from densejudge.data_prep.tables.scores import (
    RATINGS_COLUMN,
    SCALE_COLUMN,
    Scale,
    read_ratings,
    score_columns,
)
from densejudge.data_prep.tables.stages import read_stages, write_stages
from densejudge.errors import UserError

LABEL_FILES = tuple(f"labels{suffix}" for suffix in TABLE_SUFFIXES)

_SOURCES = {
    "policy": "policy",
    **dict.fromkeys(["teleop", "teleoperation", "teleoperated", "human"], "teleop"),
}
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    "test": "test",
}
_ID_COLUMNS = {"episode_index": "episode", "episode_id": "episode"}
_ORDERS = {order: order for order in get_args(LabelOrder)}
_LANGUAGES = {language: language for language in ("en", "zh", "zh_routed")}
_MULTIPLES = {"k": 1000, "m": 1_000_000}


def _training_step(row: Row, column: str) -> int | None:
    """As people type it: 20000, 020000, 20,000, 2e4, 20k or 1.5M."""
    text = unicodedata.normalize("NFKC", row.words(column) or "").lower()
    if re.fullmatch(r"[1-9]\d{0,2}(?:[,.' _]\d{3})+", text):  # a step has no decimals
        return int(re.sub(r"\D", "", text))
    if short := re.fullmatch(r"(\d+(?:\.\d+|,\d{1,2})?) ?([km])", text):
        return round(float(short[1].replace(",", ".")) * _MULTIPLES[short[2]])
    return row.count(column)


COLUMN_READERS: dict[str, Callable[[Row, str], Any]] = {
    "success": partial(Row.choice, choices=OUTCOMES, expected="true or false"),
    **dict.fromkeys(
        ["collision", "assisted"], partial(Row.choice, choices=BOOLEANS, expected="true or false")
    ),
    "source": partial(Row.choice, choices=_SOURCES, expected="policy or teleop"),
    "split": partial(Row.choice, choices=_SPLITS, expected="train, validation or test"),
    "language": partial(Row.choice, choices=_LANGUAGES, expected="en, zh or zh_routed"),
    "label_order": partial(Row.choice, choices=_ORDERS, expected="random, doubtful or chosen"),
    **dict.fromkeys(["done_frame", "steps"], Row.count),
    "step": _training_step,
    **dict.fromkeys(["rank", "reward", "seconds"], Row.number),
    **dict.fromkeys(["seed", "batch"], Row.name),
    **dict.fromkeys(["policy", "robot", "cause"], Row.phrase),
    **dict.fromkeys(["task", "instruction"], Row.instruction),
    "reasoning": Row.words,
    "stages": read_stages,
}
_KNOWN = (
    "episode",
    "score",
    "rater",
    RATINGS_COLUMN,
    SCALE_COLUMN,
    FINGERPRINT_COLUMN,
    *COLUMN_READERS,
)
# These say how an attempt was set up, so they still hold when it has been recorded again.
_OF_THE_SETUP = (
    "instruction",
    "task",
    "language",
    "source",
    "policy",
    "step",
    "robot",
    "seed",
    "split",
)
# If one of these were misspelt and passed over, training would go on and learn the wrong thing.
_CHECKED_FOR_TYPOS = ("success", "score", "source", "done_frame", "split", "instruction")


@dataclass(frozen=True)
class LabelTable:
    values: dict[str, dict[str, Any]]  # episode id -> column -> value, without the blanks
    unused_columns: list[str]
    rater_columns: list[str]
    has_success_column: bool = False
    # By episode id, the cells of the unused columns, under their headers as they were typed.
    other_columns: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def parse_columns(text: str) -> dict[str, str]:
    """`score=Quality,success=OK` as a mapping from our names to the table's."""
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(ours.strip() and theirs.strip() for ours, _, theirs in pairs):
        raise UserError(f"--columns is {text!r}. Write it like score=Quality,success=OK.")
    return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}


def read_label_rows(path: Path, columns: Mapping[str, str]) -> list[Row]:
    """The table's rows under our column names. `columns` maps ours to the table's."""
    if unknown := [ours for ours in columns if ours not in _KNOWN]:
        raise UserError(f"--columns names {unknown[0]!r}. The labels are {', '.join(_KNOWN)}.")
    renames = {column_name(theirs): ours for ours, theirs in columns.items()}
    return read_rows(path, "episode", renames if "episode" in columns else _ID_COLUMNS | renames)


def read_label_table(
    path: Path,
    episodes: Sequence[str | Candidate],
    columns: Mapping[str, str],
    scale: Scale | None = None,
) -> LabelTable:
    """The labels of these episodes. An episode of which only the id is known is given as that."""
    rows = read_label_rows(path, columns)
    candidates = [Candidate(e) if isinstance(e, str) else e for e in episodes]
    return labels_in_rows(path, rows, candidates, columns, scale or Scale())


def labels_in_rows(
    path: Path,
    rows: Sequence[Row],
    candidates: Sequence[Candidate],
    columns: Mapping[str, str],
    scale: Scale,
    is_likelier: Callable[[Row, str], bool] = lambda row, id: False,
) -> LabelTable:
    """`is_likelier` chooses among ids that fit a row equally well."""
    if not rows:
        raise UserError(f"{path}: it has no rows. Give a row for each episode, or remove it.")
    rows, notes = _without_foreign_columns(rows, columns)
    present = list(dict.fromkeys(name for row in rows for name in row.cells))
    raters = score_columns(present, columns)
    unused = _unused_columns(path, present, columns, raters)
    matches = match_rows(rows, candidates, is_likelier)
    replaced = {match.id for match in matches.found if match.is_replaced}
    notes += _notes_on_lost_recordings(path, matches)
    if moved := matches.moved:
        notes.append(
            f"{len(moved)} row(s) of {path.name} have one episode's id and another's fingerprint. "
            f"The fingerprint decides, so the row of {moved[0].row.text('episode')} labels "
            f"{moved[0].id}. If you changed an id on purpose, clear its fingerprint."
        )

    values, other_columns, disputed = {}, {}, []
    for id, views in _rows_by_episode_and_view(matches.found).items():
        of_views = [_agreed_labels([*v.values()]) | _mean_score(v, raters, scale) for v in views]
        labels = dict(ChainMap(*of_views))  # the main camera's row comes first
        if by_model := read_model_labels(row for view in views for row in view.values()):
            labels["by_model"] = by_model
        if any(view[name] != labels[name] for view in of_views for name in view):
            disputed.append(id)
        if len({view["success"] for view in of_views if "success" in view}) > 1:
            del labels["success"]
        if id in replaced:
            labels = {name: value for name, value in labels.items() if name in _OF_THE_SETUP}
        elif cells := next(iter(views[0].values())).as_typed(unused):
            other_columns[id] = cells
        values[id] = labels
    if disputed:
        notes.append(
            f"{path.name} has a row for each camera, and those of {len(disputed)} episode(s), such "
            f"as {disputed[0]}, differ. The main camera's row is used, but an outcome on which "
            "they differ is left unknown. Keep one row for each episode."
        )
    rater_columns = [column for column, rater in raters.items() if rater]
    return LabelTable(values, unused, rater_columns, "success" in present, other_columns, notes)


def label_row(episode: Episode) -> dict[str, Any]:
    """The episode's labels as a row of a label table."""
    row = row_of(episode.id, episode.task, episode.instruction, episode.labels)
    return row | {FINGERPRINT_COLUMN: fingerprint_cell(episode.fingerprint)}


def row_of(id: str, task: str | None, instruction: str, labels: Labels) -> dict[str, Any]:
    known = {**vars(labels), "task": task, "instruction": instruction}
    known["stages"] = labels.stages and write_stages(labels.stages)
    cells = {column: known[column] for column in COLUMN_READERS} | model_cells(labels.by_model)
    return {"episode": id, "score": known["score"], **cells}


def _without_foreign_columns(
    rows: Sequence[Row], columns: Mapping[str, str]
) -> tuple[Sequence[Row], list[str]]:
    """A user's table may have a column `step` or `assisted` that means something else.

    Such a column is renamed, so that it is kept and not read. One slip in `assisted` is still an
    error, since passing over that column would count a person's successes as the policy's.
    """
    notes = []
    for column in [name for name in ("step", "assisted") if name not in columns]:
        errors, is_any_read = [], False
        for row in rows:
            try:
                is_any_read |= COLUMN_READERS[column](row, column) is not None
            except UserError as error:
                errors.append(error)
        if errors and (column == "step" or not is_any_read):
            notes.append(f"{errors[0]} So that column is not read.")
            rows = [row.renaming(column, f"other_{column}") for row in rows]
    return rows, notes


def _notes_on_lost_recordings(path: Path, matches: Matches) -> list[str]:
    """Count the rows whose recording is not in the data. If that is every row, refuse the table."""
    lost = [*(match.row for match in matches.found if match.is_replaced), *matches.absent]
    if not lost:
        return []
    remedy = f"If the recordings were only converted, delete the column {FINGERPRINT_COLUMN}."
    if all(match.is_replaced for match in matches.found):
        raise UserError(
            f"{path}: it labels other recordings than these, which may have replaced them. Move "
            f"the table away, and label the new ones. {remedy}"
        )
    return [
        f"{len(lost)} row(s) of {path.name}, such as that of {lost[0].text('episode')}, label a "
        f"recording that has been replaced or removed, so their outcomes are not used. {remedy}"
    ]


def _rows_by_episode_and_view(matches: Sequence[Match]) -> dict[str, list[dict[str | None, Row]]]:
    """For each episode, and each camera that the table names, the main one first: rows by rater."""
    grouped: dict[str, dict[int, dict[str | None, Row]]] = {}
    for match in matches:
        by_rater = grouped.setdefault(match.id, {}).setdefault(match.view, {})
        earlier = by_rater.setdefault(match.row.name("rater"), match.row)
        if earlier is not match.row:
            remedy = "Keep one of the two, or give them different names in a rater column"
            raise match.row.refuse("episode", f"{earlier.place} already labels it. {remedy}")
    return {id: [views[view] for view in sorted(views)] for id, views in grouped.items()}


def _agreed_labels(rows: Sequence[Row]) -> dict[str, Any]:
    """One episode's labels. Its raters may differ in their opinions, but not in the facts."""
    labels = {}
    for column, parse in COLUMN_READERS.items():
        given = [(row, value) for row in rows if (value := parse(row, column)) is not None]
        if not given:
            continue
        first, labels[column] = given[0]
        if column == "rank":
            labels[column] = fmean(value for _, value in given)
        elif column not in ("reasoning", "cause", "stages"):
            for row, value in given:
                if value != labels[column]:
                    raise row.refuse(column, f"{first.place} says otherwise. Make the two agree")
    return labels


def _mean_score(
    by_rater: Mapping[str | None, Row], raters: Mapping[str, str], scale: Scale
) -> dict[str, Any]:
    ratings = {
        " ".join(filter(None, [of_row, of_column])): score
        for of_row, row in by_rater.items()
        for column, of_column in raters.items()
        if (score := scale.unless_stated_in(row).read(row, column)) is not None
    }
    by_name = ratings if any(ratings) else read_ratings(next(iter(by_rater.values())))
    named = {"ratings": by_name} if by_name else {}
    return {"score": fmean(ratings.values()), **named} if ratings else {}


def _unused_columns(
    path: Path, present: Sequence[str], columns: Mapping[str, str], raters: Mapping[str, str]
) -> list[str]:
    by_model = MODEL_COLUMNS if JUDGE_COLUMN in present else ()
    unused = [name for name in present if name not in (*_KNOWN, *raters, *by_model)]
    present = [*present, *(["score"] if raters else [])]
    for ours, theirs in {**columns, **raters}.items():
        if ours not in present:
            raise UserError(f"{path}: there is no column {theirs!r}. Correct --columns.")
    absent = [name for name in _CHECKED_FOR_TYPOS if name not in present]
    refuse_misspelt(path, unused, absent, ", or pass --columns {meant}={name}")
    if {"score", *COLUMN_READERS, *by_model}.isdisjoint(present):
        raise UserError(
            f"{path}: no row has a label that is known, such as success or score. Name your "
            "columns with --columns success=YOURS."
        )
    return unused
