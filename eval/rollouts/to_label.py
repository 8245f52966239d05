"""`to_label.csv`: a few episodes for the user to label, so that the threshold can be fitted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.tables.labels import read_label_rows, read_label_table
from densejudge.data_prep.tables.rows import Row, write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics, peak_success_score

TO_LABEL_FILE = "to_label.csv"
TO_LABEL_ROWS = 30
# This column identifies the file. Any other --labels table replaces the dataset's labels, but this
# one adds to them, since the episodes that it omits still need their policies and instructions.
_ADDS_TO, _OWN_LABELS = "adds_to", "own labels"


@dataclass(frozen=True)
class ToLabelFile:
    path: Path
    adds_to: str | None  # the --labels of the audit that wrote it

    @classmethod
    def from_labels_flag(cls, labels: str | None, output_dir: Path | None) -> "ToLabelFile | None":
        """The file, if --labels names a `to_label.csv` or a table of only its outcomes."""
        if labels is None:
            return None
        path = Path(labels).expanduser()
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
        return cls(path, first.text(_ADDS_TO) if first else None)

    def apply(self, rollouts: Rollouts) -> Rollouts:
        ids = [rollout.id for rollout in (*rollouts.kept, *rollouts.left_out)]
        rows = read_label_table(self.path, ids, {}).values
        outcomes = {id: labels["success"] for id, labels in rows.items() if "success" in labels}
        if not outcomes:
            raise UserError(f"{self.path}: no outcome is filled in. Replace each ? with yes or no.")
        name = self.path.name
        kept = [
            replace(r, labels=replace(r.labels, success=outcomes[r.id], success_reason=name))
            if r.id in outcomes
            else r
            for r in rollouts.kept
        ]
        note = f"{name} gives {len(outcomes)} outcome(s). Its other columns are not read."
        return replace(rollouts, kept=kept).with_notes(note)


def select_for_labelling(episodes: Sequence[RolloutMetrics], sustain: int) -> list[Rollout]:
    """The rollouts to label: half near the threshold, and half spread out in case it is wrong."""
    unseen = [episode for episode in episodes if not episode.rollout.seen_in]
    success_scores = {
        e: v for e in unseen if (v := peak_success_score(e.rollout, sustain)) is not None
    }
    ranked = sorted(success_scores, key=success_scores.__getitem__)
    boundary = sum(not episode.verdict("judged_success") for episode in ranked) - 0.5
    by_distance = sorted(range(len(ranked)), key=lambda at: abs(at - boundary))
    near, rest = by_distance[: TO_LABEL_ROWS // 2], sorted(by_distance[TO_LABEL_ROWS // 2 :])
    spread = np.linspace(0, len(rest) - 1, min(len(rest), TO_LABEL_ROWS - len(near))).round()
    chosen = {ranked[at] for at in (*near, *(rest[int(place)] for place in spread))}
    return [episode.rollout for episode in episodes if episode in chosen]


def write_to_label_file(path: Path, rollouts: Sequence[Rollout], labels: str | None) -> set[str]:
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
            _ADDS_TO: adds_to,
        }
        for r in rollouts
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
