"""`to_label.csv`: a few episodes for the user to label, which check and correct the judge."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.episode import LabelOrder
from densejudge.data_prep.episodes.streams import Corrected, digest
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.tables.labels import LabelTable, labels_in_rows, read_label_rows, row_of
from densejudge.data_prep.tables.matching import (
    FINGERPRINT_COLUMN,
    Candidate,
    curve_fingerprint,
    episode_key,
    fingerprint_cell,
)
from densejudge.data_prep.tables.rows import Row, table_as_csv, write_table
from densejudge.data_prep.tables.scores import (
    OUR_SCALE,
    RATINGS_COLUMN,
    SCALE_COLUMN,
    Scale,
    write_ratings,
)
from densejudge.errors import UserError
from densejudge.eval.rollouts.correction import MIN_RANDOM_LABELS
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics
from densejudge.models.judge import UNNAMED_TASK

log = logging.getLogger(__name__)

TO_LABEL_FILE = "to_label.csv"
_FEWEST_RANDOM_ROWS, _DOUBTFUL_ROWS = 20, 10
_ROWS_TO_LEARN_A_TASK = 8  # a judge needs 3 successes, and some rows will be failures
_ORDER = "label_order"
# This column identifies the file. Any other --labels table replaces the dataset's labels, but this
# one adds to them, since the episodes that it omits still need their policies and instructions.
_ADDS_TO, _OWN_LABELS = "adds_to", "own labels"
_COLUMNS_READ = {"episode", "success", _ORDER, FINGERPRINT_COLUMN, "data", "video", "rater"}


@dataclass(frozen=True)
class ToLabelFile:
    path: Path
    adds_to: str | None  # the --labels of the audit that wrote it
    rows: Sequence[Row]

    @classmethod
    def from_labels_flag(cls, labels: str | None, output_dir: Path | None) -> "ToLabelFile | None":
        """The file, if --labels names a `to_label.csv` or a table of only its outcomes."""
        if labels is None:
            return None
        path = Path(labels).expanduser()
        if path.name != TO_LABEL_FILE:
            rows = _rows_if_readable(path)
        elif path.exists():
            rows = read_label_rows(path, {})
        else:
            raise UserError(
                f"{path}: there is no such file. An audit writes it only if its episodes have no "
                "outcomes, from labels or from their names. Check the path, or leave out --labels."
            )
        columns = rows[0].cells.keys() if rows else set()
        if path.name != TO_LABEL_FILE and _ADDS_TO not in columns:
            sheet = _rows_if_readable((output_dir or path.parent) / TO_LABEL_FILE)
            if columns != {"episode", "success"} or not sheet:
                return None
            rows = _with_columns_of(sheet, rows)
        else:
            sheet = rows
        first = next((row for row in sheet if _names_a_table(row)), None)
        if first and not Path(first.text(_ADDS_TO) or "").is_file():
            reason = f"there is no such table. Give its new path, or write {_OWN_LABELS}"
            raise first.refuse(_ADDS_TO, reason)
        return cls(path, first.text(_ADDS_TO) if first else None, rows)

    def apply(self, rollouts: Rollouts) -> Rollouts:
        """The rollouts, with the outcomes that the file gives them and how each was picked."""
        table = _read_sheet(self.path, self.rows, [*rollouts.kept, *rollouts.left_out])
        outcomes = {id: row["success"] for id, row in table.values.items() if "success" in row}
        if not outcomes:
            remedy = " ".join(["Replace each ? with yes or no.", *table.notes])
            raise UserError(f"{self.path}: no outcome is filled in. {remedy}")
        name, orders = self.path.name, _orders(table, [*rollouts.kept, *rollouts.left_out])

        def labelled(rollout: Rollout) -> Rollout:
            labels = replace(
                rollout.labels,
                success=outcomes[rollout.id],
                success_reason=name,
                label_order=orders[rollout.id],
            )
            return replace(rollout, labels=labels)

        kept = [labelled(r) if r.id in outcomes else r for r in rollouts.kept]
        at_random = sum(orders[id] == "random" for id in outcomes)
        note = (
            f"{name} gives {len(outcomes)} outcome(s), {at_random} of them picked at random. Its "
            "other columns are not read."
        )
        return replace(rollouts, kept=kept).with_notes(note, *table.notes)


def labelling_orders(episodes: Sequence[RolloutMetrics]) -> dict[LabelOrder, list[Rollout]]:
    """The rollouts that have no outcome: in a fixed random order, and most doubtful first.

    Random labels correct the success rates. Doubtful ones teach a judge the most. An episode in
    which a person took over is not offered, since the policy is known not to have done it alone.
    """
    unlabelled = [
        episode
        for episode in episodes
        if episode.rollout.labels.success is None and not episode.rollout.labels.assisted
    ]

    def certainty(episode: RolloutMetrics) -> tuple[bool, bool, float]:
        verdict, grade = episode.verdict("judged_success"), episode.rollout.grade
        judges_agree = grade is None or grade.success in (None, verdict)
        if episode.p_success is None or episode.threshold is None:
            return verdict is not None, judges_agree, 0
        return verdict is not None, judges_agree, abs(episode.p_success - episode.threshold)

    rollouts = [episode.rollout for episode in unlabelled]
    sample = set(_random_sample(rollouts))
    return {
        "random": sorted(_shuffled(rollouts), key=lambda rollout: rollout not in sample),
        "doubtful": [episode.rollout for episode in sorted(unlabelled, key=certainty)],
    }


def select_for_labelling(episodes: Sequence[RolloutMetrics]) -> dict[Rollout, LabelOrder]:
    """A random sample and some doubtful ones, among the rollouts that no judge has seen.

    The doubtful ones go first to any task that has too few rows for a judge to learn it.
    """
    orders = labelling_orders([e for e in episodes if not e.rollout.seen_in])
    chosen: dict[Rollout, LabelOrder] = dict.fromkeys(_random_sample(orders["random"]), "random")
    for _ in range(_DOUBTFUL_ROWS):
        rows = Counter(rollout.task for rollout in chosen)
        if others := [rollout for rollout in orders["doubtful"] if rollout not in chosen]:
            neediest = min(others, key=lambda r: min(rows[r.task], _ROWS_TO_LEARN_A_TASK))
            chosen[neediest] = "doubtful"
    return {e.rollout: chosen[e.rollout] for e in episodes if e.rollout in chosen}


def write_to_label_file(
    path: Path,
    picks: Mapping[Rollout, LabelOrder],
    labels: str | None,
    audited: Sequence[Rollout],
) -> set[str]:
    """Write the file, unless it exists and so may hold labels. Returns the ids that it lists."""
    adds_to = str(Path(labels).expanduser().resolve()) if labels else _OWN_LABELS
    # The judge's verdict is not shown, so that it cannot sway the label.
    rows = [
        {
            "episode": rollout.id,
            "success": "?",
            "instruction": rollout.instruction,
            **_video_columns(rollout),
            _ORDER: order,
            _ADDS_TO: adds_to,
            "data": _dataset_path(rollout),
            FINGERPRINT_COLUMN: fingerprint_cell(rollout_fingerprint(rollout)),
        }
        for rollout, order in picks.items()
    ]
    # A file that is empty, or only the start of this one, was cut short and holds no labels.
    if not path.exists() or table_as_csv(rows).startswith(path.read_bytes()):
        write_table(path, rows)
        return {rollout.id for rollout in picks}
    try:
        return set(_read_sheet(path, read_label_rows(path, {}), audited).values)
    except UserError as error:
        log.warning(f"{error} The file is left as it is. To get a new one, move it away.")
        return set()


def saved_row(rollout: Rollout) -> dict[str, Any]:
    """The rollout's row in the table that the report saves. It reads back as the same labels."""
    labels = rollout.labels
    task = rollout.task if rollout.task not in (rollout.instruction, UNNAMED_TASK) else None
    row = row_of(rollout.id, task, rollout.instruction, labels)
    if labels.success_assumed:
        row["success"] = None
    row[RATINGS_COLUMN] = write_ratings(labels.ratings)
    row[SCALE_COLUMN] = OUR_SCALE
    row |= labels.other_columns or {}
    row[FINGERPRINT_COLUMN] = fingerprint_cell(rollout_fingerprint(rollout))
    return {name: value for name, value in row.items() if value not in (None, "")}


def rollout_fingerprint(rollout: Rollout) -> str | None:
    """Identifies its video, or else its curve. None if it is only a row of a table."""
    if rollout.episode is None:
        return curve_fingerprint(rollout.input_curve)
    return rollout.episode.fingerprint


def _read_sheet(path: Path, rows: Sequence[Row], rollouts: Sequence[Rollout]) -> LabelTable:
    """Each listed episode's outcome and order."""
    by_id = {rollout.id: rollout for rollout in rollouts}

    def is_from(row: Row, id: str) -> bool:
        """Whether the row names this rollout's dataset or video. Two paths may hold the same id."""
        video = _video(by_id[id])
        places = [_dataset_path(by_id[id]), *([str(video.path)] if video else [])]
        return row.text("data") in places or row.text("video") in places

    candidates = [Candidate(r.id, (), partial(rollout_fingerprint, r)) for r in rollouts]
    if rows and "success" not in rows[0].cells:
        raise UserError(f"{path}: it has no column success. Give the outcomes that header.")
    unread = {name for row in rows for name in row.cells} - _COLUMNS_READ
    rows = [replace(r, cells={n: v for n, v in r.cells.items() if n not in unread}) for r in rows]
    return labels_in_rows(path, rows, candidates, {}, Scale(), is_from)


def _orders(table: LabelTable, rollouts: Sequence[Rollout]) -> dict[str, LabelOrder]:
    """How each row was picked. A blank is random, as in any label table.

    If the whole column was cleared, the order is worked out again: the same sample is drawn from
    the sheet's episodes as was drawn from all of them.
    """
    given = {id: row.get(_ORDER) for id, row in table.values.items()}
    sample = _random_sample(rollout for rollout in rollouts if rollout.id in given)
    others = given.keys() - {rollout.id for rollout in sample}
    if not any(given.values()) and len(others) <= _DOUBTFUL_ROWS:
        given |= dict.fromkeys(others, "doubtful")
    return {id: order or "random" for id, order in given.items()}


def _random_sample(rollouts: Iterable[Rollout]) -> list[Rollout]:
    """The head of the random order, and enough more for every policy's rate to be corrected."""
    sample = []
    drawn: Counter[str] = Counter()
    for place, rollout in enumerate(_shuffled(rollouts)):
        if place < _FEWEST_RANDOM_ROWS or drawn[rollout.policy] < MIN_RANDOM_LABELS:
            sample.append(rollout)
            drawn[rollout.policy] += 1
    return sample


def _shuffled(rollouts: Iterable[Rollout]) -> list[Rollout]:
    return sorted(rollouts, key=lambda rollout: digest(rollout.id.encode()))


def _with_columns_of(sheet: Sequence[Row], outcomes: Sequence[Row]) -> list[Row]:
    """Outcomes that came back in a table of their own, each joined with its row of the sheet."""
    by_key = {episode_key(row.text("episode") or ""): row.cells for row in sheet}
    by_id = {row.text("episode"): row.cells for row in sheet}

    def joined(row: Row) -> Row:
        id = row.text("episode") or ""
        listed = by_id.get(id) or by_key.get(episode_key(id)) or {_ORDER: "chosen"}
        return replace(row, cells={_ORDER: "", **listed, **row.cells})

    return list(map(joined, outcomes))


def _dataset_path(rollout: Rollout) -> str:
    path = Path(rollout.dataset).expanduser()
    return str(path.resolve()) if path.exists() else rollout.dataset


def _video(rollout: Rollout) -> Video | None:
    stream = None if rollout.episode is None else next(iter(rollout.episode.streams.values()))
    if isinstance(stream, Corrected):
        stream = stream.stream
    return stream if isinstance(stream, Video) else None


def _video_columns(rollout: Rollout) -> dict[str, object]:
    if (video := _video(rollout)) is None:
        return dict.fromkeys(["video", "from_second", "to_second"])
    start, end = video.seconds[[0, -1]].round(1)
    return {"video": str(video.path), "from_second": start, "to_second": end}


def _names_a_table(row: Row) -> bool:
    return (row.phrase(_ADDS_TO) or _OWN_LABELS).lower() != _OWN_LABELS


def _rows_if_readable(path: Path) -> list[Row]:
    """The file's rows, or none if it cannot be read: the label reader reports that error later."""
    with suppress(UserError):
        return read_label_rows(path, {})
    return []
