"""The label table: one row for each episode, every column but `episode` optional."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from densejudge.data_prep.episodes.episode import Episode, LabelOrder, Labels
from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.tables.rows import (
    BOOLEANS,
    OUTCOMES,
    TABLE_SUFFIXES,
    Row,
    column_name,
    plain_number,
    read_rows,
    refuse_misspelt,
)
from densejudge.data_prep.tables.scores import Scale, score_columns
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


_COLUMNS: dict[str, Callable[[Row, str], Any]] = {
    "success": partial(Row.choice, choices=OUTCOMES, expected="true or false"),
    "collision": partial(Row.choice, choices=BOOLEANS, expected="true or false"),
    "source": partial(Row.choice, choices=_SOURCES, expected="policy or teleop"),
    "split": partial(Row.choice, choices=_SPLITS, expected="train, validation or test"),
    "language": partial(Row.choice, choices=_LANGUAGES, expected="en, zh or zh_routed"),
    "label_order": partial(Row.choice, choices=_ORDERS, expected="random, doubtful or chosen"),
    **dict.fromkeys(["done_frame", "steps"], Row.count),
    **dict.fromkeys(["rank", "reward", "seconds"], Row.number),
    **dict.fromkeys(["seed", "batch"], Row.name),
    **dict.fromkeys(["policy", "robot", "cause"], Row.phrase),
    **dict.fromkeys(["task", "instruction"], Row.instruction),
    "reasoning": Row.words,
    "stages": read_stages,
}
_KNOWN = ("episode", "score", "rater", *_COLUMNS)
# If one of these were misspelt and passed over, training would go on and learn the wrong thing.
_CHECKED_FOR_TYPOS = ("success", "score", "source", "done_frame", "split", "instruction")


@dataclass(frozen=True)
class LabelTable:
    values: dict[str, dict[str, Any]]  # episode id -> column -> value, without the blanks
    unused_columns: list[str]
    rater_columns: list[str]
    has_success_column: bool = False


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
    path: Path, ids: Sequence[str], columns: Mapping[str, str], scale: Scale | None = None
) -> LabelTable:
    """The labels of the episodes `ids`."""
    rows = read_label_rows(path, columns)
    if not rows:
        raise UserError(f"{path}: it has no rows. Give a row for each episode, or remove it.")
    present = list(dict.fromkeys(name for row in rows for name in row.cells))
    raters = score_columns(present, columns)
    unused = _unused_columns(path, present, columns, raters)

    find = _episode_finder(ids)
    by_episode: dict[str, dict[str | None, Row]] = {}
    for row in rows:
        earlier = by_episode.setdefault(find(row), {}).setdefault(row.name("rater"), row)
        if earlier is not row:
            remedy = "Keep one of the two, or give them different names in a rater column"
            raise row.refuse("episode", f"{earlier.place} already labels it. {remedy}")
    values = {
        id: _agreed_labels([*by_rater.values()]) | _mean_score(by_rater, raters, scale or Scale())
        for id, by_rater in by_episode.items()
    }
    rater_columns = [column for column, rater in raters.items() if rater]
    return LabelTable(values, unused, rater_columns, "success" in present)


def label_row(episode: Episode) -> dict[str, Any]:
    """The episode's labels as a row of a label table."""
    return row_of(episode.id, episode.task, episode.instruction, episode.labels)


def row_of(id: str, task: str | None, instruction: str, labels: Labels) -> dict[str, Any]:
    known = {**vars(labels), "task": task, "instruction": instruction}
    known["stages"] = labels.stages and write_stages(labels.stages)
    return {"episode": id, "score": known["score"], **{c: known[c] for c in _COLUMNS}}


def _agreed_labels(rows: Sequence[Row]) -> dict[str, Any]:
    """One episode's labels. Its raters may differ in their opinions, but not in the facts."""
    labels = {}
    for column, parse in _COLUMNS.items():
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
        if (score := scale.read(row, column)) is not None
    }
    named = {"ratings": ratings} if any(ratings) else {}
    return {"score": fmean(ratings.values()), **named} if ratings else {}


def _unused_columns(
    path: Path, present: Sequence[str], columns: Mapping[str, str], raters: Mapping[str, str]
) -> list[str]:
    unused = [name for name in present if name not in _KNOWN and name not in raters]
    present = [*present, *(["score"] if raters else [])]
    for ours, theirs in {**columns, **raters}.items():
        if ours not in present:
            raise UserError(f"{path}: there is no column {theirs!r}. Correct --columns.")
    absent = [name for name in _CHECKED_FOR_TYPOS if name not in present]
    refuse_misspelt(path, unused, absent, ", or pass --columns {meant}={name}")
    if {"score", *_COLUMNS}.isdisjoint(present):
        raise UserError(
            f"{path}: no row has a label that is known, such as success or score. Name your "
            "columns with --columns success=YOURS."
        )
    return unused


def _episode_finder(ids: Sequence[str]) -> Callable[[Row], str]:
    exact = set(ids)
    by_key: dict[str, list[str]] = {}
    for id in ids:
        by_key.setdefault(_episode_key(id), []).append(id)

    def find(row: Row) -> str:
        typed = row.text("episode") or ""
        matches = [typed] if typed in exact else by_key.get(_episode_key(typed), [])
        if len(matches) > 1:
            raise row.refuse("episode", f"that could be {' or '.join(matches)}. Write it in full")
        if not matches:
            raise row.refuse("episode", f"the data has no such episode. Its ids are like {ids[0]}")
        return matches[0]

    return find


def _episode_key(id: str) -> str:
    """A key that is equal for all ways of typing one id: 7, 007, 7.0, Episode_000007.mp4."""
    # NFKC, because macOS stores the é of a file's name as two characters, and people type one.
    folder, _, name = unicodedata.normalize("NFKC", id).lower().replace("\\", "/").rpartition("/")
    if Path(name).suffix in VIDEO_SUFFIXES:
        name = Path(name).stem
    name = re.sub(r"^(?:episode|ep)[ _-]?(?=\d)", "", name)
    return f"{folder}/{plain_number(name)}"
