"""`to_label.csv`: a few episodes for the user to label, which check and correct the judge."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from densejudge.data_prep.episodes.episode import LabelOrder
from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.tables.labels import read_label_rows, read_label_table
from densejudge.data_prep.tables.rows import Row, write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics, final_success_score
from densejudge.models.success import is_success

TO_LABEL_FILE = "to_label.csv"
TO_LABEL_ROWS, _RANDOM_ROWS = 30, 20
_ORDER = "label_order"
# This column identifies the file. Any other --labels table replaces the dataset's labels, but this
# one adds to them, since the episodes that it omits still need their policies and instructions.
_ADDS_TO, _OWN_LABELS = "adds_to", "own labels"


@dataclass(frozen=True)
class ToLabelFile:
    path: Path
    adds_to: str | None  # the --labels of the audit that wrote it
    random_ids: frozenset[str] = frozenset()  # of the episodes that it drew at random

    @classmethod
    def from_labels_flag(cls, labels: str | None, output_dir: Path | None) -> "ToLabelFile | None":
        """The file, if --labels names a `to_label.csv` or a table of only its outcomes."""
        if labels is None:
            return None
        path = Path(labels).expanduser()
        if path.name == TO_LABEL_FILE and not path.exists():
            raise UserError(
                f"{path}: there is no such file. An audit writes it only if its episodes have no "
                "outcomes, from labels or from their names. Check the path, or leave out --labels."
            )
        rows = _rows(path)
        if rows and rows[0].cells.keys() == {"episode", "success"}:
            rows = _rows((output_dir or path.parent) / TO_LABEL_FILE)
        elif not rows or _ADDS_TO not in rows[0].cells:
            return cls(path, None) if path.name == TO_LABEL_FILE else None
        if not rows:
            return None
        first = next((row for row in rows if _names_a_table(row)), None)
        if first and not Path(first.text(_ADDS_TO) or "").is_file():
            reason = f"there is no such table. Give its new path, or write {_OWN_LABELS}"
            raise first.refuse(_ADDS_TO, reason)
        random_ids = {row.text("episode") or "" for row in rows if row.text(_ORDER) == "random"}
        return cls(path, first.text(_ADDS_TO) if first else None, frozenset(random_ids))

    def apply(self, rollouts: Rollouts) -> Rollouts:
        ids = [rollout.id for rollout in (*rollouts.kept, *rollouts.left_out)]
        rows = read_label_table(self.path, ids, {}).values
        outcomes = {id: labels["success"] for id, labels in rows.items() if "success" in labels}
        if not outcomes:
            raise UserError(f"{self.path}: no outcome is filled in. Replace each ? with yes or no.")
        name = self.path.name

        def labelled(rollout: Rollout) -> Rollout:
            order: LabelOrder = "random" if rollout.id in self.random_ids else "doubtful"
            labels = replace(
                rollout.labels, success=outcomes[rollout.id], success_reason=name, label_order=order
            )
            return replace(rollout, labels=labels)

        kept = [labelled(r) if r.id in outcomes else r for r in rollouts.kept]
        note = f"{name} gives {len(outcomes)} outcome(s). Its other columns are not read."
        return replace(rollouts, kept=kept).with_notes(note)


def labelling_orders(
    episodes: Sequence[RolloutMetrics], threshold: float | None
) -> dict[LabelOrder, list[Rollout]]:
    """The rollouts that have no outcome: in a fixed random order, and most doubtful first.

    Random labels correct the success rates. Doubtful ones teach a judge the most.
    """
    rollouts = [e.rollout for e in episodes if e.rollout.labels.success is None]

    def certainty(rollout: Rollout) -> tuple[bool, float]:
        score, grade = final_success_score(rollout), rollout.grade
        if score is None:
            return False, 0
        level = 0.5 if threshold is None else threshold
        judges_agree = not grade or grade.success == is_success(score, level)
        return judges_agree, abs(score - level)

    return {
        "random": sorted(rollouts, key=lambda rollout: digest(rollout.id.encode())),
        "doubtful": sorted(rollouts, key=certainty),
    }


def select_for_labelling(
    episodes: Sequence[RolloutMetrics], threshold: float | None
) -> dict[Rollout, LabelOrder]:
    """The head of each order, among the rollouts that no judge has seen."""
    orders = labelling_orders([e for e in episodes if not e.rollout.seen_in], threshold)
    chosen: dict[Rollout, LabelOrder] = dict.fromkeys(orders["random"][:_RANDOM_ROWS], "random")
    doubtful = [rollout for rollout in orders["doubtful"] if rollout not in chosen]
    chosen.update((rollout, "doubtful") for rollout in doubtful[: TO_LABEL_ROWS - len(chosen)])
    return {e.rollout: chosen[e.rollout] for e in episodes if e.rollout in chosen}


def write_to_label_file(
    path: Path, rollouts: Mapping[Rollout, LabelOrder], labels: str | None
) -> set[str]:
    """Write the file, unless it exists and so may hold labels. Returns the ids that it lists."""
    if path.exists():
        return {row.text("episode") or "" for row in read_label_rows(path, {})}
    adds_to = str(Path(labels).expanduser().resolve()) if labels else _OWN_LABELS
    # The judge's verdict is not shown, so that it cannot sway the label.
    rows = [
        {
            "episode": r.id,
            "success": "?",
            "instruction": r.instruction,
            **_video_columns(r),
            _ORDER: order,
            _ADDS_TO: adds_to,
        }
        for r, order in rollouts.items()
    ]
    write_table(path, rows)
    return {rollout.id for rollout in rollouts}


def _video_columns(rollout: Rollout) -> dict[str, object]:
    video = rollout.episode and next(iter(rollout.episode.streams.values()))
    if not isinstance(video, Video):
        return dict.fromkeys(["video", "from_second", "to_second"])
    start, end = video.seconds[[0, -1]].round(1)
    return {"video": str(video.path), "from_second": start, "to_second": end}


def _names_a_table(row: Row) -> bool:
    return (row.text(_ADDS_TO) or _OWN_LABELS).lower() != _OWN_LABELS


def _rows(path: Path) -> list[Row]:
    """The file's rows, or none if it cannot be read: the label reader reports that error later."""
    with suppress(UserError):
        return read_label_rows(path, {})
    return []
