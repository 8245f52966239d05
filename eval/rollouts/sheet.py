"""`to_label.csv`: the few episodes whose true outcomes would say most about the threshold."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.tables.labels import read_label_rows, read_label_table
from densejudge.data_prep.tables.rows import Row, write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.measuring import Measured, evidence_of
from densejudge.eval.rollouts.rollout import Rollout, Rollouts

SHEET_FILE = "to_label.csv"
SHEET_ROWS = 30
# The column by which a sheet is known. Unlike another table it adds to the labels, since the
# episodes that it does not list still need their policies and instructions.
_ADDS_TO, _OWN_LABELS = "adds_to", "own labels"


@dataclass(frozen=True)
class Sheet:
    path: Path
    adds_to: str | None  # the --labels of the audit that wrote it

    @classmethod
    def given_as(cls, labels: str | None, output_dir: Path | None) -> "Sheet | None":
        """The sheet, if --labels names one, or its outcomes alone in a table of their own."""
        if labels is None:
            return None
        path = Path(labels).expanduser()
        rows = _rows(path)
        if rows and rows[0].cells.keys() == {"episode", "success"}:
            rows = _rows((output_dir or path.parent) / SHEET_FILE)
        elif not rows or _ADDS_TO not in rows[0].cells:
            return cls(path, None) if path.name == SHEET_FILE else None
        if not rows:
            return None
        first = next((row for row in rows if _names_a_table(row)), None)
        if first and not Path(first.text(_ADDS_TO) or "").is_file():
            reason = f"there is no such table. Give its new path, or write {_OWN_LABELS}"
            raise first.refuse(_ADDS_TO, reason)
        return cls(path, first.text(_ADDS_TO) if first else None)

    def label(self, rollouts: Rollouts) -> Rollouts:
        ids = [rollout.id for rollout in (*rollouts.kept, *rollouts.left_out)]
        rows = read_label_table(self.path, ids, {}).values
        outcomes = {id: labels["success"] for id, labels in rows.items() if "success" in labels}
        if not outcomes:
            raise UserError(f"{self.path}: no outcome is filled in. Replace each ? with yes or no.")
        kept = [
            replace(r, labels=replace(r.labels, success=outcomes.get(r.id, r.labels.success)))
            for r in rollouts.kept
        ]
        note = f"{self.path.name} gives {len(outcomes)} outcome(s). Its other columns are not read."
        return replace(rollouts, kept=kept).noting(note)


def worth_labelling(episodes: Sequence[Measured], sustain: int) -> list[Rollout]:
    """Half from around the threshold, and half from everywhere, in case it is far off."""
    unseen = [episode for episode in episodes if not episode.rollout.seen]
    evidence = {e: v for e in unseen if (v := evidence_of(e.rollout, sustain)) is not None}
    ranked = sorted(evidence, key=evidence.__getitem__)
    boundary = sum(not episode.verdict("judged_success") for episode in ranked) - 0.5
    by_doubt = sorted(range(len(ranked)), key=lambda at: abs(at - boundary))
    near, rest = by_doubt[: SHEET_ROWS // 2], sorted(by_doubt[SHEET_ROWS // 2 :])
    spread = np.linspace(0, len(rest) - 1, min(len(rest), SHEET_ROWS - len(near))).round()
    chosen = {ranked[at] for at in (*near, *(rest[int(place)] for place in spread))}
    return [episode.rollout for episode in episodes if episode in chosen]


def offer_sheet(path: Path, rollouts: Sequence[Rollout], labels: str | None) -> set[str]:
    """Write the sheet unless there is one, which may be filled in. Returns the ids it lists."""
    if path.exists():
        return {row.text("episode") or "" for row in read_label_rows(path, {})}
    adds_to = str(Path(labels).expanduser().resolve()) if labels else _OWN_LABELS
    # The judge's verdict is not shown, so that it cannot sway the label.
    rows = [
        {
            "episode": r.id,
            "success": "?",
            "instruction": r.instruction,
            **_where(r),
            _ADDS_TO: adds_to,
        }
        for r in rollouts
    ]
    write_table(path, rows)
    return {rollout.id for rollout in rollouts}


def _where(rollout: Rollout) -> dict[str, object]:
    video = rollout.episode and next(iter(rollout.episode.streams.values()))
    if not isinstance(video, Video):
        return dict.fromkeys(["video", "from_second", "to_second"])
    start, end = video.seconds[[0, -1]].round(1)
    return {"video": str(video.path), "from_second": start, "to_second": end}


def _names_a_table(row: Row) -> bool:
    return (row.text(_ADDS_TO) or _OWN_LABELS).lower() != _OWN_LABELS


def _rows(path: Path) -> list[Row]:
    """None of a file that cannot be a sheet. The label reader says what is wrong with it."""
    with suppress(UserError):
        return read_label_rows(path, {})
    return []
